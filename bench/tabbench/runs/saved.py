"""Keeping a run's fitted model, and getting it back."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from tabbench.data.splits import Split
from tabbench.data.table import Table
from tabbench.errors import InputError, StoreError, TabbenchError
from tabbench.fitting.blend import BLEND_FILE, Blend
from tabbench.fitting.pipeline import PIPELINE_FILE, Pipeline
from tabbench.store.files import atomic
from tabbench.store.predictions import PREDICTIONS_FILE
from tabbench.store.result import read_result
from tabbench.store.rows import ROWS_FOLDER, write_rows
from tabbench.store.runs import CONFIG_FILE, HISTORY_FILE, MODEL_FOLDER, read_settings


def save_fitted(folder: Path, pipeline: Pipeline, table: Table, split: Split) -> None:
    """Write model/ and rows/ into a run's folder."""
    labels = np.array(table.classes)[table.target] if table.classes else table.target
    validation = table.features.iloc[split.val].set_axis(table.rows[split.val])
    write_rows(folder, validation, pd.Series(labels, table.rows).iloc[split.train])
    with atomic(folder / MODEL_FOLDER) as draft:
        pipeline.save(draft)


def stored_tables(folder: Path) -> list[Path]:
    """The files of a run that a command's output could be named after, and must not replace."""
    return [folder / PREDICTIONS_FILE, folder / HISTORY_FILE, *(folder / ROWS_FOLDER).glob("*")]


def load_fitted(folder: Path, device: str, trust: Sequence[str]) -> Pipeline | Blend:
    """The model in a run's folder, or in a model/ folder taken out of one."""
    for place in (folder / MODEL_FOLDER, folder):
        for manifest, kind in ((PIPELINE_FILE, Pipeline), (BLEND_FILE, Blend)):
            if (place / manifest).is_file():
                try:
                    return kind.load(place, device, trust)
                except TabbenchError:
                    raise
                except Exception as error:  # each library has its own for a damaged file
                    raise StoreError(f"Could not load the model in {place}: {error}") from error
    raise InputError(_why_no_model(folder))


def saving_command(folder: Path) -> str:
    try:
        settings = read_settings(folder / CONFIG_FILE)
    except InputError:
        return f"(repeat the command that made {folder.name}, with save_model=true)"
    if settings.dataset.source == "frame":
        return f"(repeat the call of tabbench.run that made {folder.name}, with save_model=True)"
    folders = [word for path in settings.derived.config_dirs for word in ("--config-dir", path)]
    return shlex.join(["tabbench", "run", "--from", str(folder), *folders, "save_model=true"])


def _why_no_model(folder: Path) -> str:
    result = read_result(folder)
    if result is None:
        problem = "holds no finished run" if folder.exists() else "does not exist"
        return (
            f"{folder} {problem}. Name one folder under results/runs/: "
            "`tabbench leaderboard` shows the winner's."
        )
    if result.status != "done":
        return f"The run in {folder} has no model. It is {result.status}: {result.error}"
    if "members" not in result.details:
        return (
            f"The run in {folder} did not save its model. To save it:\n  {saving_command(folder)}"
        )
    members = [folder.parent / member["run"] for member in result.details["members"]]
    commands = [saving_command(m) for m in members if not (m / MODEL_FOLDER).is_dir()]
    commands.append(f"tabbench ensemble {shlex.quote(str(folder.parent.parent))}")
    return "\n  ".join([f"The ensemble in {folder} lacks its members' models. Run:", *commands])
