"""Flags that several commands have. Nothing here imports Hydra."""

import argparse


def add_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--force", action="store_true", help="let an output overwrite inputs, data or stored runs"
    )


def add_config_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config-dir",
        "-cd",
        action="append",
        default=[],
        metavar="DIR",
        help="a folder with your own model/, dataset/, suite/, space/ or metric/ files and code",
    )
