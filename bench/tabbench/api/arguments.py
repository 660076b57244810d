"""From Python arguments to the settings that the command line would compose."""

from collections.abc import Mapping, Sequence
from os import PathLike, fspath
from typing import Any

from tabbench.config.catalog import Catalog, catalog_of
from tabbench.config.compose import compose_settings
from tabbench.config.overrides import Override, literal
from tabbench.errors import InputError
from tabbench.specs import Settings
from tabbench.specs.base import flatten
from tabbench.sweeps.plan import refuse_cluster

Folders = str | PathLike[str] | Sequence[str | PathLike[str]]


def as_list(names: Folders) -> list[str]:
    return [fspath(name) for name in ([names] if isinstance(names, str | PathLike) else names)]


def catalog_with(config_dir: Folders) -> Catalog:
    return catalog_of(as_list(config_dir) if config_dir else ())


def compose(keys: Mapping[str, Any], config_dir: Folders) -> Settings:
    """`keys` are dotted or nested, as in `{"trainer.lr": 0.01}` or `{"trainer": {"lr": 0.01}}`."""
    flat = flatten({key: value for key, value in keys.items() if key != "class_weight"})
    if (
        weights := keys.get("class_weight")
    ) is not None:  # its keys are labels, which may hold dots
        is_named = isinstance(weights, Mapping)
        flat["class_weight"] = {str(k): w for k, w in weights.items()} if is_named else weights
    overrides = [Override(key, (literal(value),)) for key, value in flat.items()]
    composed = compose_settings(overrides, catalog_with(config_dir))
    if len(composed) != 1:
        raise InputError(
            f"These settings make {len(composed)} combinations. Loop over them, or use "
            "`tabbench sweep`."
        )
    refuse_cluster(composed)
    return composed[0]


def compose_for_frame(keys: Mapping[str, Any], config_dir: Folders) -> Settings:
    """Settings for rows in memory, which take the `dataset` keys that files do."""
    return compose({**keys, "dataset.source": "frame", "dataset.path": None}, config_dir)
