"""`tabbench.refit`: the `refit` command as a function."""

import logging
from collections.abc import Hashable, Sequence
from os import PathLike, fspath
from pathlib import Path

import pandas as pd
from numpy.typing import ArrayLike

from tabbench import upgrades
from tabbench.api.arguments import table_of
from tabbench.api.loading import SavedModel
from tabbench.api.locating import Folders, as_list, find_run, matching_folders, several_runs
from tabbench.data.loading import load_table
from tabbench.data.table import Table
from tabbench.errors import InputError
from tabbench.fitting.progress import Listener
from tabbench.models.loading.trust import admit_model
from tabbench.runs.recipes import origin_of_run
from tabbench.runs.refit import refit as refit_run
from tabbench.specs import Settings
from tabbench.specs.dataset import FILE_SOURCES
from tabbench.store.code import importable_folders
from tabbench.store.origin import REFIT_FILE, Origin, read_origin
from tabbench.store.outputs import check_folder
from tabbench.wording import listing

logger = logging.getLogger(__name__)

Location = str | PathLike[str]


def refit(
    run: Location | Sequence[Location],
    out: Location | None = None,
    *,
    data: pd.DataFrame | Location | None = None,
    target: Hashable | ArrayLike | None = None,
    device: str = "auto",
    threads: int | None = None,
    jobs: int = 1,
    trust: str | Sequence[str] = (),
    config_dir: Folders = (),
    force: bool = False,
    listener: Listener | None = None,
) -> SavedModel:
    """Train a finished run's model again on every row, test rows included, and save it in `out`.

    `run` is what `load` takes. Naming any fold of a cross-validation uses all its folds. `data` is
    the run's DataFrame, or its file if that has moved. Give `target` too if the run got it as
    values. Without `out` the model goes under refits/ in the results folder. `force` allows an
    `out` that holds other files.
    """
    importable_folders(as_list(config_dir or ()))
    named, *others = (folder for one in as_list(run) for folder in matching_folders(one))
    parent = find_run(named, advise=False)
    handed_on = read_origin(parent)
    origin = handed_on or origin_of_run(parent)
    if {folder.resolve().name for folder in others} - set(origin.runs):
        raise several_runs([named, *others])
    results = Path(*origin.results or ["results"])
    folder = results / "refits" / origin.runs[0] if out is None else Path(out).expanduser()
    check_folder(folder, REFIT_FILE, results if (results / "runs").is_dir() else None, force)
    trusted = as_list(trust)
    for settings, _ in origin.recipe:
        admit_model(settings.model_class, trusted, origin.config_dirs)
    _check_kept_rows(origin, is_chosen=parent == named or not (named / "races").is_dir())
    settings = _data_settings(handed_on, parent, data) if handed_on else origin.recipe[0][0]
    table = _table_of(settings, data, target)
    if table.text and table.fingerprint != origin.data_fingerprint:
        as_then = upgrades.text_as_categories(settings.dataset, table.text)
        table = _table_of(settings.updated(as_then), data, target)
    resources = {"device": device, "threads": threads, "jobs": jobs}
    predictor = refit_run(parent, origin, table, folder, resources, listener or Listener())
    return SavedModel(folder, predictor, device, trusted)


def _check_kept_rows(origin: Origin, is_chosen: bool) -> None:
    """Refuse a model that keeps training rows unless the user chose it, and warn if they did."""
    keepers = listing(s.about.name for s, _ in origin.recipe if s.about.keeps_rows)
    if keepers and not is_chosen:
        raise InputError(
            f"The winner, {origin.label}, keeps training rows in its saved model. To ship it all "
            f"the same, name its run: {origin.run}. The race's own blend keeps none."
        )
    if keepers:
        logger.warning("This model will hold rows of your data, as %s predicts from them.", keepers)


def _data_settings(origin: Origin, folder: Path, data: pd.DataFrame | Location | None) -> Settings:
    """Return the settings that read the table of a model to hand on, which stores no paths."""
    settings = origin.recipe[0][0]
    if settings.dataset.source not in FILE_SOURCES or isinstance(data, pd.DataFrame):
        return settings
    if data is not None:
        test_file = settings.dataset.test_path
        beside = test_file and str(Path(data).expanduser().with_name(test_file))
        return settings.updated({"dataset.test_path": beside})
    if not origin.run:
        raise InputError(
            f"{folder} holds no rows of your data, and its results folder cannot be found. Name "
            f"the file that it was trained on, {settings.dataset.path}, with --data."
        )
    return origin_of_run(origin.run).recipe[0][0]


def _table_of(
    settings: Settings, data: pd.DataFrame | Location | None, target: Hashable | ArrayLike | None
) -> Table:
    dataset = settings.dataset
    if isinstance(data, pd.DataFrame):
        return table_of(settings, data, target)
    if dataset.source == "frame":
        raise InputError(
            "This run was made from a DataFrame, so it has no file to read again. In Python, "
            "call tabbench.refit(run, data=frame)."
        )
    if data is not None:
        if dataset.source not in FILE_SOURCES:
            raise InputError(f"This run did not read a file, so leave out {fspath(data)}.")
        dataset = dataset.updated({"path": str(Path(data).expanduser().absolute())})
    return load_table(dataset, settings.split)
