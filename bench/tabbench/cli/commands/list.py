"""List the models, datasets or suites that can be named, your own included."""

import argparse
from collections.abc import Iterator

from rich.table import Column, Table

from tabbench.cli import flags
from tabbench.cli.console import console, plain_table, say
from tabbench.config.catalog import Catalog
from tabbench.models.loading.factory import is_installed, missing_package
from tabbench.specs import AboutSpec

_HEADINGS = {
    "baseline": "Baselines",
    "trees": "Forests and boosting",
    "mlp": "MLPs and their kin",
    "attention": "Networks that attend to columns",
    "neural_trees": "Trees and boosting as networks",
    "neighbours": "Neighbours and kernels",
    "pretrained": "Pretrained, with weights to download",
    "other": "Others",
    "paper": "With their authors' settings, at many times the cost",
    "own": "Your own",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "what",
        nargs="?",
        type=lambda word: word.removesuffix("s") + "s",
        choices=["models", "datasets", "suites"],
        default="models",
    )
    flags.add_config_dir(parser)


def main(arguments: argparse.Namespace) -> int:
    group, catalog = arguments.what.removesuffix("s"), Catalog(arguments.config_dir)
    if group == "model":
        _show_models(catalog)
        return 0
    table = plain_table(Column(group, no_wrap=True, style="bold"), "")
    for name in catalog.options(group):
        table.add_row(name, catalog.summary(group, name))
    console.print(table)
    return 0


def _show_models(catalog: Catalog) -> None:
    models = catalog.models()
    sections = {name: _section_of(about, catalog) for name, about in models.items()}
    width = max(map(len, models))
    for section, heading in _HEADINGS.items():
        table = Table(box=None, show_header=False, pad_edge=False)
        table.add_column(width=width, no_wrap=True, style="bold")
        table.add_column(width=len("a minute"))
        table.add_column()
        for name in (name for name in models if sections[name] == section):
            # Hide a cost that is only inherited from another model.
            cost = "" if section in ("paper", "own") else models[name].cost
            remarks = " ".join([catalog.summary("model", name), *_remarks_on(models[name])])
            table.add_row(name, cost, remarks)
        if table.row_count:
            say(heading, "underline")
            console.print(table, "")
    first = [n for n in models if models[n].try_first and sections[n] not in ("paper", "own")]
    say("Times are rough, for the 48,842 rows of Adult on one core.")
    say(f"Try first: model={','.join(first)}")


def _section_of(about: AboutSpec, catalog: Catalog) -> str:
    if not catalog.is_shipped("model", about.name):
        return "own"
    return "paper" if about.name.endswith("_paper") else about.family or "other"


def _remarks_on(about: AboutSpec) -> Iterator[str]:
    if len(about.tasks) < 3:
        yield f"Tasks: {', '.join(about.tasks)}."
    if not is_installed(about):
        yield f"Needs {missing_package(about)}."
    elif about.extra:
        yield f"Uses the extra {about.extra}."
