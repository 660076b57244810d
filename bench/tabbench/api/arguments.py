"""Turning Python arguments into the settings that the command line would compose."""

from collections.abc import Hashable, Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
from numpy.typing import ArrayLike

from tabbench.api.locating import Folders, as_list
from tabbench.config.catalog import Catalog, catalog_of
from tabbench.config.compose import compose_settings
from tabbench.config.overrides import Override, literal
from tabbench.data.loading import load_table, table_from_frame
from tabbench.data.table import Table
from tabbench.errors import InputError
from tabbench.specs import Settings
from tabbench.specs.base import flatten
from tabbench.sweeps.plan import refuse_cluster

Data: TypeAlias = str | PathLike[str] | pd.DataFrame
Target = Hashable | ArrayLike | None

_IN_MEMORY: dict[str, Any] = {"dataset.source": "frame", "dataset.path": None}


def catalog_with(config_dir: Folders) -> Catalog:
    return catalog_of(as_list(config_dir) if config_dir else ())


def as_overrides(keys: Mapping[str, Any]) -> list[Override]:
    """Turn dotted or nested keys, such as `{"trainer": {"lr": 0.01}}`, into overrides."""
    # The keys of these are labels and columns, which may hold dots, so they are not flattened.
    whole = {key: keys[key] for key in ("class_weight", "monotone") if keys.get(key) is not None}
    flat = flatten({key: value for key, value in keys.items() if key not in whole})
    for key, given in whole.items():
        flat[key] = {str(k): v for k, v in given.items()} if isinstance(given, Mapping) else given
    return [Override(key, (literal(value),)) for key, value in flat.items()]


def compose(keys: Mapping[str, Any], config_dir: Folders) -> Settings:
    composed = compose_settings(as_overrides(keys), catalog_with(config_dir))
    if len(composed) != 1:
        raise InputError(
            f"These settings make {len(composed)} combinations. Loop over them, or use "
            "`tabbench sweep`."
        )
    refuse_cluster(composed)
    return composed[0]


def compose_for_frame(keys: Mapping[str, Any], config_dir: Folders) -> Settings:
    """Compose settings for a DataFrame, which takes the same `dataset` keys as a file."""
    return compose({**keys, **_IN_MEMORY}, config_dir)


def data_keys(dataset: Data, target: Target, config_dir: Folders) -> dict[str, Any]:
    """Return the config keys for a dataset's name, a file or a DataFrame, and its target."""
    if isinstance(dataset, pd.DataFrame):
        return _IN_MEMORY | ({"dataset.target": target} if isinstance(target, str) else {})
    if not isinstance(dataset, str | PathLike):
        raise InputError(
            f"`dataset` cannot be a {type(dataset).__name__}. Give a name, a file or a DataFrame."
        )
    if not isinstance(target, Hashable):
        raise InputError(f"With {fspath(dataset)}, `target` must be the name of a column.")
    names = catalog_with(config_dir).options("dataset")
    is_name = dataset in names or not (Path(dataset).suffix or Path(dataset).exists())
    keys = {"dataset" if is_name else "dataset.path": fspath(dataset)}
    return keys | ({} if target is None else {"dataset.target": target})


def table_of(settings: Settings, dataset: Data | None, target: Target) -> Table:
    """Load the table of settings that were composed with `data_keys`."""
    if not isinstance(dataset, pd.DataFrame):
        return load_table(settings.dataset, settings.split)
    target = settings.dataset.target if target is None else target
    if target is None:
        raise InputError("Name the column to predict, or give its values, with `target`.")
    return table_from_frame(dataset, target, settings.dataset, settings.split)
