"""List the models, datasets or suites that can be named, your own included."""

import argparse
from collections.abc import Iterator

from rich.table import Column

from tabbench.cli import options
from tabbench.cli.console import console, plain_table
from tabbench.config.catalog import Catalog
from tabbench.models.factory import is_installed, missing_package
from tabbench.specs import AboutSpec


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "what",
        nargs="?",
        type=lambda word: word.removesuffix("s") + "s",
        choices=["models", "datasets", "suites"],
        default="models",
    )
    options.add_config_dir(parser)


def main(arguments: argparse.Namespace) -> int:
    group, catalog = arguments.what.removesuffix("s"), Catalog(arguments.config_dir)
    table = plain_table(Column(group, no_wrap=True, style="bold"), "")
    models = catalog.models() if group == "model" else {}
    for name in catalog.options(group):
        remarks = _remarks_on(models[name]) if models else []
        table.add_row(name, " ".join([catalog.summary(group, name), *remarks]))
    console.print(table)
    return 0


def _remarks_on(about: AboutSpec) -> Iterator[str]:
    if len(about.tasks) < 3:
        yield f"Tasks: {', '.join(about.tasks)}."
    if not is_installed(about):
        yield f"Needs {missing_package(about)}."
