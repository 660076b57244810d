"""The argument shared by the commands that write a file or a folder."""

import argparse


def add_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--force", action="store_true", help="let an output replace what is otherwise protected"
    )
