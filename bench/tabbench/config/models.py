"""The model's side of the config: all but the data."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tabbench.config.catalog import Catalog
from tabbench.config.datasets import DATA_BLOCKS
from tabbench.config.model_sets import expand_model_sets
from tabbench.config.overrides import Override, combinations
from tabbench.config.spaces import edited_space, edits_space
from tabbench.specs.base import flatten
from tabbench.specs.space import SEARCHABLE_BLOCKS
from tabbench.store.code import code_fingerprint

logger = logging.getLogger(__name__)


def compose_methods(overrides: Sequence[Override], catalog: Catalog) -> list[dict[str, Any]]:
    """The config without its data blocks, for each combination."""
    overrides = expand_model_sets(overrides, catalog)
    methods = [_compose_method(chosen, catalog) for chosen in combinations(overrides)]
    for override in overrides:
        block, _, key = override.key.partition(".")
        if block == "trainer" and not any(key in method["trainer"] for method in methods):
            names = ", ".join(dict.fromkeys(method["about"]["name"] for method in methods))
            logger.warning("%s has no effect on %s.", override.key, names)
    _note_idle_tuning(overrides, methods)
    return methods


def _note_idle_tuning(overrides: Sequence[Override], methods: Sequence[dict[str, Any]]) -> None:
    tuned = [method for method in methods if method["tune"]["trials"] != 0]
    for name in dict.fromkeys(method["about"]["name"] for method in tuned if not method["space"]):
        logger.warning("%s has nothing to search, so it runs untuned.", name)
    keys = [override.key for override in overrides if override.block in ("tune", "space")]
    if keys and not tuned and "tune.trials" not in keys:
        logger.warning(
            "%s has no effect while tuning is off. Use `tabbench tune`, or set tune.trials "
            "to a number, or to null for a budget in time alone.",
            keys[0],
        )


def _compose_method(overrides: Sequence[Override], catalog: Catalog) -> dict[str, Any]:
    name = next(override.values[0] for override in overrides if override.key == "model")
    for_hydra = [override for override in overrides if not edits_space(override)]
    chosen_space = next((o.values[0] for o in for_hydra if o.key == "space" and o.values), None)
    has_none = not chosen_space and not catalog.defaults(for_hydra)["space"]
    if has_none and name in catalog.options("space"):
        for_hydra.append(Override("space", (name,)))
    config = _without_unused_trainer_keys(catalog.compose(for_hydra))
    defaults = catalog.defaults(for_hydra)
    space, space_changes = edited_space(config["space"], overrides)
    if chosen_space not in (None, name):
        space_changes = {"space": chosen_space} | space_changes
    before, after = (flatten({b: c[b] for b in SEARCHABLE_BLOCKS}) for c in (defaults, config))
    changed = {key: value for key, value in after.items() if before.get(key, ...) != value}
    # 1 typed for a default of 1.0 is no change, and must not give the run another identity.
    same = {k: v for k, v in defaults["model"].items() if config["model"].get(k, ...) == v}
    return {key: value for key, value in config.items() if key not in DATA_BLOCKS} | {
        "about": config["about"] | {"name": name},
        "model": config["model"] | same,
        "space": space,
        "results_dir": str(Path(str(config["results_dir"])).expanduser()),
        "derived": {
            "changed": changed,
            "space_changed": space_changes,
            "code": code_fingerprint(str(config["model"].get("_target_"))),
            "config_dirs": [str(folder) for folder in catalog.user_dirs],
        },
    }


def _without_unused_trainer_keys(config: dict[str, Any]) -> dict[str, Any]:
    """So that `trainer.max_epochs=5` in a sweep neither renames nor redoes `linear`."""
    used = config["about"]["trainer_keys"]
    if used is None:
        return config
    return config | {"trainer": {key: config["trainer"][key] for key in used}}
