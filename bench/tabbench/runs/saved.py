"""Loading a run's saved model, and saying why there is none."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from tabbench import upgrades
from tabbench.errors import DamagedError, InputError, StoreError, TabbenchError
from tabbench.fitting.intervals import INTERVALS_FOLDER, Intervals
from tabbench.fitting.predictor import Predictor, holds_predictor, load_predictor
from tabbench.fitting.scoring import positive_of
from tabbench.models.loading.trust import admit_model
from tabbench.store.checksums import verify
from tabbench.store.origin import REFIT_FILE, read_origin
from tabbench.store.predictions import UNIT_COLUMN, read_predictions, scorer_arrays
from tabbench.store.result import read_result
from tabbench.store.rows import ROWS_FOLDER, read_rows
from tabbench.store.runs import (
    CONFIG_FILE,
    MODEL_FOLDER,
    VALIDATED_FOLDER,
    read_settings,
)


def intervals_from(features: pd.DataFrame, predictions: pd.DataFrame) -> Intervals:
    """Fit intervals on a run's stored predictions. `features` are indexed by row number."""
    held_out = predictions[(predictions["part"] == "val") & predictions["row"].isin(features.index)]
    units = held_out[UNIT_COLUMN].to_numpy() if UNIT_COLUMN in held_out else None
    return Intervals.fit(features.loc[held_out["row"]], *scorer_arrays(held_out, "val"), units)


def load_intervals(folder: Path) -> Intervals:
    """Load a model's intervals or, if it was saved without any, fit them from its run's files."""
    for place in (folder / MODEL_FOLDER / INTERVALS_FOLDER, folder / INTERVALS_FOLDER):
        if place.is_dir():
            with _loading(place):
                return Intervals.load(place)
    if not (folder / ROWS_FOLDER).is_dir():
        raise InputError(f"The model in {folder} has no intervals. Repeat its run with force=true.")
    return intervals_from(read_rows(folder)[0], read_predictions(folder))


def unstated_positive(folder: Path) -> str:
    """Find the positive class of a model that was saved without one, from its run."""
    result = read_result(folder)
    if positive := result and positive_of([(folder, result)]):
        return positive
    raise InputError(
        f"The model in {folder} does not say which class is positive. Name its run's folder, or "
        "apply the threshold to its probabilities yourself."
    )


def validated_folder(folder: Path) -> Path:
    """Where a run keeps the models that made its held-out predictions."""
    return folder / (VALIDATED_FOLDER if (folder / VALIDATED_FOLDER).is_dir() else MODEL_FOLDER)


def judged_folder(folder: Path) -> Path:
    """The run with held-out rows for the model in `folder`: its own, or the one it came from."""
    if origin := read_origin(folder):
        run = origin.run
    elif (folder / REFIT_FILE).is_file():
        run = folder / upgrades.PARENT_FOLDER
    else:
        return folder
    if not (run and (run / MODEL_FOLDER).is_dir()):
        raise InputError(
            f"{folder} holds no rows of your data, and the results folder with its run's saved "
            "model was not found. Name a file of labelled rows with --data."
        )
    return run


def load_fitted(folder: Path, device: str, trust: Sequence[str]) -> Predictor:
    """The model in a run's folder, or in a model/ folder taken out of one."""
    place = next(filter(holds_predictor, (folder / MODEL_FOLDER, folder)), None)
    if place is None:
        raise InputError(why_no_model(folder))
    if trust and (origin := read_origin(folder)):
        for settings, _ in origin.recipe:
            admit_model(settings.model_class, trust, origin.config_dirs)
    with _loading(place):
        return load_predictor(place, device, trust)


@contextmanager
def _loading(place: Path) -> Iterator[None]:
    try:
        verify(place)
        yield
    except DamagedError as error:
        advice = "Repeat the command that made it."
        raise DamagedError(f"Could not load the model in {place}: {error} {advice}") from None
    except TabbenchError:
        raise
    except Exception as error:  # each library has its own for a damaged file
        raise StoreError(f"Could not load the model in {place}: {error}") from error


def saving_command(folder: Path) -> str:
    try:
        settings = read_settings(folder / CONFIG_FILE)
    except InputError:
        return f"(repeat the command that made {folder.name}, with save_model=true)"
    if settings.dataset.source == "frame":
        return f"(repeat the call of tabbench.run that made {folder.name}, with save_model=True)"
    folders = [word for path in settings.derived.config_dirs for word in ("--config-dir", path)]
    return shlex.join(["tabbench", "run", "--from", str(folder), *folders, "save_model=true"])


def why_no_model(folder: Path) -> str:
    result = read_result(folder)
    if result is None:
        problem = "holds no finished run" if folder.exists() else "does not exist"
        return (
            f"{folder} {problem}. Name one folder under results/runs/, or a results folder with "
            "one dataset to use its winner."
        )
    if result.status != "done":
        return f"The run in {folder} has no model. It is {result.status}: {result.error}"
    if "members" not in result.details:
        return (
            f"The run in {folder} did not save its model. To save it:\n  {saving_command(folder)}"
        )
    members = [folder.parent / member["run"] for member in result.details["members"]]
    commands = [saving_command(m) for m in members if not (m / MODEL_FOLDER).is_dir()]
    words = ["tabbench", "ensemble", str(folder.parent.parent), *result.details.get("options", ())]
    commands.append(shlex.join(words))
    return "\n  ".join([f"The ensemble in {folder} lacks its members' models. Run:", *commands])
