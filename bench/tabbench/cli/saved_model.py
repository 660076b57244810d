"""The arguments shared by the commands that load a saved model."""

import argparse
from collections.abc import Sequence
from typing import Any

from tabbench.api.loading import SavedModel, load
from tabbench.api.locating import several_runs
from tabbench.cli.flags import add_config_dir
from tabbench.errors import InputError


def add_arguments(parser: argparse.ArgumentParser, nargs: int | str = "+") -> None:
    """Add the arguments. Several runs are accepted, so that `load_from` can explain the mistake."""
    summary = "a run, the --out folder of a race or a refit, or a results folder for its best model"
    parser.add_argument("run", nargs=nargs, metavar="RUN_DIR", help=summary)
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda, cuda:N or mps (auto)")
    parser.add_argument(
        "--trust",
        action="append",
        default=[],
        metavar="MODULE",
        help="let the model use classes from this module or package outside tabbench",
    )
    add_config_dir(parser)


def load_from(arguments: argparse.Namespace) -> SavedModel:
    if len(arguments.run) > 1:
        raise several_runs(arguments.run)
    return load(
        arguments.run[0],
        device=arguments.device,
        trust=arguments.trust,
        config_dir=arguments.config_dir,
    )


def dataset_keys(words: Sequence[str]) -> dict[str, Any]:
    """Parse the `dataset.KEY=VALUE` words that say how to read a new file."""
    if not words:
        return {}
    from tabbench.config.overrides import parse_override, value_of  # Hydra is slow to import

    keys = {}
    for override in map(parse_override, words):
        if override.block != "dataset" or len(override.values) != 1:
            raise InputError(f"{override}: this command takes only `dataset` keys, with one value.")
        keys[override.key.removeprefix("dataset.")] = value_of(override)
    return keys
