"""The model's side of the config: all but the data."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tabbench.config.catalog import Catalog
from tabbench.config.datasets import DATA_BLOCKS
from tabbench.config.model_sets import expand_model_sets
from tabbench.config.overrides import Override, combinations
from tabbench.specs.base import flatten
from tabbench.store.code import code_fingerprint

logger = logging.getLogger(__name__)

_METHOD_BLOCKS = ("model", "trainer", "preprocess")


def compose_methods(overrides: Sequence[Override], catalog: Catalog) -> list[dict[str, Any]]:
    """The config without its data blocks, for each combination."""
    overrides = expand_model_sets(overrides, catalog)
    methods = [_compose_method(chosen, catalog) for chosen in combinations(overrides)]
    for override in overrides:
        block, _, key = override.key.partition(".")
        if block == "trainer" and not any(key in method["trainer"] for method in methods):
            names = ", ".join(dict.fromkeys(method["about"]["name"] for method in methods))
            logger.warning("%s has no effect on %s.", override.key, names)
    return methods


def _compose_method(overrides: Sequence[Override], catalog: Catalog) -> dict[str, Any]:
    name = next(override.values[0] for override in overrides if override.key == "model")
    config = _without_unused_trainer_keys(catalog.compose(overrides))
    defaults = catalog.defaults(overrides)
    before, after = (flatten({b: c[b] for b in _METHOD_BLOCKS}) for c in (defaults, config))
    changed = {key: value for key, value in after.items() if before.get(key, ...) != value}
    # 1 typed for a default of 1.0 is no change, and must not give the run another identity.
    same = {k: v for k, v in defaults["model"].items() if config["model"].get(k, ...) == v}
    return {key: value for key, value in config.items() if key not in DATA_BLOCKS} | {
        "about": config["about"] | {"name": name},
        "model": config["model"] | same,
        "changed": changed,
        "code": code_fingerprint(str(config["model"].get("_target_"))),
        "results_dir": str(Path(str(config["results_dir"])).expanduser()),
        "config_dirs": [str(folder) for folder in catalog.user_dirs],
    }


def _without_unused_trainer_keys(config: dict[str, Any]) -> dict[str, Any]:
    """So that `trainer.max_epochs=5` in a sweep neither renames nor redoes `linear`."""
    used = config["about"]["trainer_keys"]
    if used is None:
        return config
    return config | {"trainer": {key: config["trainer"][key] for key in used}}
