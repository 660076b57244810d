"""The arguments shared by the commands that load a saved model."""

import argparse

from tabbench.api.loading import SavedModel, load
from tabbench.cli.options import add_config_dir


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN_DIR", help="a folder under results/runs/")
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
    return load(
        arguments.run,
        device=arguments.device,
        trust=arguments.trust,
        config_dir=arguments.config_dir,
    )
