"""Write the leaderboard, its figures and its caveats as one HTML file that works offline.

For a race's model, or a results folder of races on one table, the page is that model's card.

examples:
  tabbench report
  tabbench report houses-model
  tabbench report results --out report.html --figures figures --figure-format pdf
"""

import argparse
from pathlib import Path

from tabbench.cli import flags, selecting
from tabbench.cli.console import paragraph, progress_line, say
from tabbench.errors import InputError
from tabbench.reporting.scores.sources import DEFAULT_SOURCE
from tabbench.store.origin import RACE_FILE, read_origin
from tabbench.store.outputs import check_files, require_writable
from tabbench.store.result import read_result
from tabbench.store.runs import MODEL_FOLDER
from tabbench.store.verdict import latest_race, read_verdict

_SECONDS_TO_EXPLAIN = 30
_FOR_COMPARING = (
    *("metric", "model", "dataset", "task", "datasets_of", "against"),
    *("complete_only", "current_only"),
)


def configure(parser: argparse.ArgumentParser) -> None:
    selecting.add_sources(parser)
    parser.add_argument("--out", default="report.html", help="the page (default: %(default)s)")
    parser.add_argument("--title", help="the page's heading")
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
    where = out, arguments.title, folder, arguments.figure_format or "pdf"
    race = _race_in(arguments)
    files = _write_card(race, arguments, *where) if race else _write_comparison(arguments, *where)
    for file in files:
        say(f"Wrote {file}")
    return 0


def _race_in(arguments: argparse.Namespace) -> Path | None:
    """The folder of the race's model that the arguments name, unless they ask for a comparison."""
    source, *others = (Path(name).expanduser() for name in arguments.sources or [DEFAULT_SOURCE])
    if others or any(getattr(arguments, key) for key in _FOR_COMPARING) or not source.is_dir():
        return None
    race = source if (source / RACE_FILE).is_file() else latest_race(source)
    return race if race and (race / MODEL_FOLDER).is_dir() else None


# Both import what they need, so that help and wrong input do not wait for Matplotlib.
def _write_comparison(
    arguments: argparse.Namespace, out: Path, title: str | None, figures: Path | None, kind: str
) -> list[Path]:
    board = selecting.read_leaderboard(arguments)
    from tabbench.reporting.render.page import write_report

    files = write_report(board, out, title or "Model comparison", figures, kind)
    paragraph(board.verdict, "bold")
    return files


def _write_card(
    race: Path,
    arguments: argparse.Namespace,
    out: Path,
    title: str | None,
    figures: Path | None,
    kind: str,
) -> list[Path]:
    from tabbench.api.loading import load
    from tabbench.reporting.render.card import Card, write_card

    result, verdict, origin = read_result(race), read_verdict(race), read_origin(race)
    if not (result and verdict):
        raise InputError(f"{race} has lost its result.json. Repeat the race that made it.")
    model = load(race, trust=arguments.trust, config_dir=arguments.config_dir)
    board = explanation = None
    if run := origin.run if origin else race:
        board = selecting.read_leaderboard(
            argparse.Namespace(**vars(arguments) | {"sources": [run]})
        )
        with progress_line() as show:
            explanation = model.explain(
                time_limit=_SECONDS_TO_EXPLAIN,
                progress=lambda share: show(f"Shuffling the columns: {share:.0%} done"),
            )
    card = Card(
        race, result, verdict, model.fitted.layout, model.fitted.classes, board, explanation
    )
    return write_card(card, out, title, figures, kind)
