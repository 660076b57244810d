"""Finding the run that a folder, a pattern or a results folder names."""

import logging
from collections.abc import Sequence
from glob import glob
from os import PathLike, fspath
from pathlib import Path

from tabbench.errors import InputError
from tabbench.store.runs import refit_advice
from tabbench.store.verdict import latest_race
from tabbench.wording import listing

logger = logging.getLogger(__name__)

Folders = str | PathLike[str] | Sequence[str | PathLike[str]]


def as_list(names: Folders) -> list[str]:
    return [fspath(name) for name in ([names] if isinstance(names, str | PathLike) else names)]


def matching_folders(location: str | PathLike[str]) -> list[Path]:
    """Expand a pattern such as `runs/iris-*`. No shell does that in Python or on Windows."""
    path = Path(location).expanduser()
    matches = [] if path.exists() else sorted(glob(str(path)))  # noqa: PTH207  may be absolute
    return list(map(Path, matches)) or [path]


def several_runs(folders: Sequence[str | Path]) -> InputError:
    names = listing((Path(folder).name for folder in folders), most=4)
    return InputError(
        f"That matches {len(folders)} runs: {names}. Name one, or name the results folder to use "
        "its winner."
    )


def find_run(location: str | PathLike[str], advise: bool = True) -> Path:
    """Find a run's folder. For a results folder, return its winner's and log a notice."""
    folders = matching_folders(location)
    if len(folders) > 1:
        raise several_runs(folders)
    if not (folders[0] / "runs").is_dir():
        return folders[0]
    if race := latest_race(folders[0]):
        logger.warning("Using the latest race's model, in %s.", race)
        return race
    # Imported here so that predicting from a run loads no statistics.
    from tabbench.reporting.ranking.leaderboard import build_leaderboard
    from tabbench.reporting.scores.selection import Selection
    from tabbench.reporting.scores.sources import read_sources

    board = build_leaderboard(read_sources(folders), Selection())
    if len(datasets := board.grid.datasets) > 1:
        raise InputError(
            f"{folders[0]} holds runs on {listing(datasets)}. Name one folder under runs/: "
            "`tabbench leaderboard --dataset NAME` shows the winner's."
        )
    winners = board.winning_runs() or [run for run in board.runs if run.result.status == "done"]
    if len({run.model for run in winners}) > 1:
        raise InputError(f"The runs in {folders[0]} have no winner. Name one folder under runs/.")
    run = winners[0]
    advice = f" {refit_advice(run.folder, run.result)}" if advise else ""
    logger.warning("Using the winner, %s, in %s.%s", run.model, run.folder, advice)
    return run.folder
