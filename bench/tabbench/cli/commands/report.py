"""Write the leaderboard, its figures and its caveats as one HTML file that works offline.

examples:
  tabbench report
  tabbench report results --out report.html --figures figures --figure-format pdf
"""

import argparse
from pathlib import Path

from tabbench.cli import flags, selecting
from tabbench.cli.console import paragraph, say
from tabbench.errors import InputError
from tabbench.store.outputs import check_files, require_writable


def configure(parser: argparse.ArgumentParser) -> None:
    selecting.add_sources(parser)
    parser.add_argument("--out", default="report.html", help="the page (default: %(default)s)")
    parser.add_argument("--title", default="Model comparison", help="the page's heading")
    parser.add_argument("--figures", metavar="DIR", help="also save each figure in this folder")
    parser.add_argument(
        "--figure-format", choices=["pdf", "svg", "png"], help="for --figures (default: pdf)"
    )
    flags.add_force(parser)


def main(arguments: argparse.Namespace) -> int:
    (out,) = check_files([arguments.out], selecting.inputs_of(arguments), arguments.force)
    assert out
    folder = Path(arguments.figures).expanduser() if arguments.figures else None
    if folder and folder.is_file():
        raise InputError(f"--figures {folder} is a file. Name a folder.")
    if arguments.figure_format and not folder:
        raise InputError("--figure-format needs a folder to save in. Add --figures DIR.")
    if folder:
        require_writable(folder)
    board = selecting.read_leaderboard(arguments)
    # Imported here so that help and wrong input do not wait for Matplotlib.
    from tabbench.reporting.render.page import write_report

    files = write_report(board, out, arguments.title, folder, arguments.figure_format or "pdf")
    paragraph(board.verdict, "bold")
    for file in files:
        say(f"Wrote {file}")
    return 0
