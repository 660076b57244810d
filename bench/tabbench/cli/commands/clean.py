"""List the runs whose model's code has changed since they ran. With --yes, remove them.

The list includes their tuning studies, the ensembles that blend them, and the fits that races keep
only to resume from.

examples:
  tabbench clean
  tabbench clean results --yes
"""

import argparse
from collections import Counter
from pathlib import Path

from tabbench.cli.console import paragraph, say
from tabbench.errors import InputError
from tabbench.reporting.scores.outdated import with_outdated_marked
from tabbench.reporting.scores.sources import DEFAULT_SOURCE, read_sources
from tabbench.reporting.scores.table import Scores
from tabbench.store.files import remove, writing
from tabbench.store.locks import is_locked
from tabbench.store.runs import MEMBERS_FOLDER
from tabbench.wording import counted


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", default=DEFAULT_SOURCE, metavar="DIR", help="(default: results)"
    )
    parser.add_argument("--yes", action="store_true", help="remove what is listed")
    parser.add_argument(
        "--config-dir",
        action="append",
        default=[],
        metavar="DIR",
        help="the folder with the current source, if it is not where the runs found it",
    )


def main(arguments: argparse.Namespace) -> int:
    root = Path(arguments.folder).expanduser()
    if not (root / "runs").is_dir():
        raise InputError(f"{root} is not a results folder: it has no runs/.")
    scores = with_outdated_marked(read_sources([root]), arguments.config_dir)
    for note in scores.notes:
        paragraph(note, "yellow")
    runs = sorted(set(scores.rows["folder"][scores.rows["outdated"] != ""]))
    fits = sorted(root.glob(f"races/*/{MEMBERS_FOLDER}"))
    folders = [*map(Path, runs), *_studies_of(runs, scores, root), *fits]
    for folder in folders:
        say(str(folder))
    labels = Counter(scores.results[run].label for run in runs)
    tally = ", ".join(f"{counted(count, 'run')} of {label}" for label, count in labels.items())
    paragraph(f"Outdated: {tally}." if runs else "No run is known to be outdated.", "bold")
    if fits:
        say(f"Kept only to resume from: the fits of {counted(len(fits), 'race')}.")
    if not folders:
        return 0
    if not arguments.yes:
        say("Nothing was removed. To remove these folders, add --yes.")
        return 0
    if busy := next(filter(is_locked, [*folders, *(folder.parent for folder in fits)]), None):
        raise InputError(f"A process is working on {busy}. Nothing was removed.")
    for folder in folders:
        with writing(folder):
            remove(folder)
    say(f"Removed {counted(len(folders), 'folder')}.")
    return 0


def _studies_of(runs: list[str], scores: Scores, root: Path) -> list[Path]:
    names = {scores.results[run].details.get("study") for run in runs}
    return sorted(study for study in root.glob("studies/*") if study.name in names)
