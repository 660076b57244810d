"""The arguments shared by the commands that take Hydra overrides."""

import argparse
from collections.abc import Sequence

import yaml

from tabbench.cli.flags import add_config_dir
from tabbench.config.catalog import Catalog, catalog_of
from tabbench.config.overrides import Override, parse_override
from tabbench.specs import Spec


def add_overrides(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="settings")
    parser.add_argument("--cfg", "-c", choices=["job"], help="print the settings and stop")
    add_config_dir(parser)


def read_overrides(arguments: argparse.Namespace) -> tuple[list[Override], Catalog]:
    return [parse_override(text) for text in arguments.overrides], catalog_of(arguments.config_dir)


def print_configs(specs: Sequence[Spec]) -> int:
    configs = [spec.model_dump(mode="json") for spec in specs]
    print(yaml.safe_dump_all(configs, sort_keys=False, allow_unicode=True), end="")
    return 0
