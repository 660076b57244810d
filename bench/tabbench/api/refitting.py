"""`tabbench.refit`: the `refit` command as a function."""

from collections.abc import Hashable, Sequence
from os import PathLike, fspath
from pathlib import Path

import pandas as pd
from numpy.typing import ArrayLike

from tabbench.api.arguments import Folders, as_list, catalog_with, table_of
from tabbench.api.loading import SavedModel
from tabbench.api.locating import find_run, matching_folders, several_runs
from tabbench.data.loading import load_table
from tabbench.data.table import Table
from tabbench.errors import InputError
from tabbench.fitting.progress import Listener
from tabbench.models.trust import is_trusted, make_importable
from tabbench.runs import refit as shipping
from tabbench.runs.saved import REFIT_FILE
from tabbench.specs import Settings
from tabbench.specs.dataset import FILE_SOURCES
from tabbench.store.files import check_replaceable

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
    listener: Listener | None = None,
) -> SavedModel:
    """Fit a finished run's recipe on every row, test rows included, and save it in `out`.

    `run` is what `load` takes. Any fold of a cross-validation stands for all of them. `data` is
    the DataFrame that the run was given, with `target` if that was not a column's name, or the
    file if it has moved. Without `out` the model goes under refits/ in the results folder.
    """
    catalog_with(config_dir)  # puts the folders on the import path
    named, *others = (folder for one in as_list(run) for folder in matching_folders(one))
    parent = shipping.read_parent(find_run(named, advise=False))
    if {folder.resolve() for folder in others} - {folder.resolve() for folder in parent.folds}:
        raise several_runs([named, *others])
    default = parent.folder.resolve().parents[1] / "refits" / parent.folder.resolve().name
    folder = default if out is None else Path(out).expanduser()
    check_replaceable(folder, REFIT_FILE, "refit")
    trusted = as_list(trust)
    for settings, _ in parent.recipe:
        may_search = is_trusted(settings.model_class, trusted)
        make_importable(settings.model_class, settings.derived.config_dirs if may_search else ())
    table = _table_of(parent.settings, data, target)
    if table.text and table.fingerprint != parent.result.fingerprints.data:
        # Release 0.1 read free text as categories.
        as_then = {"dataset.categorical": [*parent.settings.dataset.categorical, *table.text]}
        table = _table_of(parent.settings.updated(as_then | {"dataset.text": []}), data, target)
    resources = {"device": device, "threads": threads, "jobs": jobs}
    predictor = shipping.refit(parent, table, folder, resources, listener or Listener())
    own = [settings.model_package for settings, _ in parent.recipe]
    return SavedModel(folder, predictor, device, [*trusted, *own])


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
