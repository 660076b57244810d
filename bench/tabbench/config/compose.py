"""From overrides to the settings of every model on every dataset.

The model's side and the data's side of the config are composed apart and then paired, so
20 models on 50 datasets take 70 compositions and not 1,000.
"""

import logging
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from tabbench.config.catalog import Catalog
from tabbench.config.overrides import Override, override_of
from tabbench.errors import InputError
from tabbench.specs import Settings
from tabbench.specs.base import flatten

logger = logging.getLogger(__name__)

DEFAULT_MODEL = "mlp"
_DATA_BLOCKS = ("dataset", "split", "suite")
_METHOD_BLOCKS = ("model", "trainer", "preprocess")


def compose_settings(overrides: Sequence[Override], catalog: Catalog) -> list[Settings]:
    """Settings for each combination of the overrides' values, dataset by dataset."""
    methods = compose_methods([o for o in overrides if o.block not in _DATA_BLOCKS], catalog)
    datasets = compose_datasets([o for o in overrides if o.block in _DATA_BLOCKS], catalog)
    return [
        Settings.parse(method | data | {"metric": method["metric"] or data["metric"]})
        for data, method in product(datasets, methods)
    ]


def compose_methods(overrides: Sequence[Override], catalog: Catalog) -> list[dict[str, Any]]:
    """The config without its data blocks, for each combination."""
    if not any(override.key == "model" for override in overrides):
        overrides = [Override("model", (DEFAULT_MODEL,)), *overrides]
    methods = [_compose_method(chosen, catalog) for chosen in _combinations(overrides)]
    for override in overrides:
        block, _, key = override.key.partition(".")
        if block == "trainer" and not any(key in method["trainer"] for method in methods):
            names = ", ".join(dict.fromkeys(method["about"]["name"] for method in methods))
            logger.warning("%s has no effect on %s.", override.key, names)
    return methods


def compose_datasets(overrides: Sequence[Override], catalog: Catalog) -> list[dict[str, Any]]:
    """The `dataset` and `split` blocks, and any metric that they set, for each combination."""
    keys = {override.key for override in overrides}
    if not keys & {"dataset", "suite"}:
        if "dataset.path" not in keys:
            raise InputError(
                "Name the data: dataset=adult, suite=quick, or dataset.path=FILE with "
                "dataset.target=COLUMN. `tabbench list datasets` shows the choices."
            )
        overrides = [Override("dataset", ("file",)), *overrides]
    configs = [
        catalog.compose(member)
        for chosen in _combinations(overrides)
        for member in _suite_members(chosen, catalog)
    ]
    return [{key: config[key] for key in ("dataset", "split", "metric")} for config in configs]


def _combinations(overrides: Sequence[Override]) -> Iterator[tuple[Override, ...]]:
    last_of_each = {override.key: override for override in overrides}
    return product(*(override.alternatives() for override in last_of_each.values()))


def _compose_method(overrides: Sequence[Override], catalog: Catalog) -> dict[str, Any]:
    name = next(override.values[0] for override in overrides if override.key == "model")
    config = _without_unused_trainer_keys(catalog.compose(overrides))
    defaults = catalog.defaults(overrides)
    before, after = (flatten({b: c[b] for b in _METHOD_BLOCKS}) for c in (defaults, config))
    changed = {key: value for key, value in after.items() if before.get(key, ...) != value}
    # 1 typed for a default of 1.0 is no change, and must not give the run another identity.
    same = {k: v for k, v in defaults["model"].items() if config["model"].get(k, ...) == v}
    return {key: value for key, value in config.items() if key not in _DATA_BLOCKS} | {
        "about": config["about"] | {"name": name},
        "model": config["model"] | same,
        "changed": changed,
        "results_dir": str(Path(str(config["results_dir"])).expanduser()),
        "config_dirs": [str(folder) for folder in catalog.user_dirs],
    }


def _without_unused_trainer_keys(config: dict[str, Any]) -> dict[str, Any]:
    """So that `trainer.max_epochs=5` in a sweep neither renames nor redoes `linear`."""
    used = config["about"]["trainer_keys"]
    if used is None:
        return config
    return config | {"trainer": {key: config["trainer"][key] for key in used}}


def _suite_members(overrides: Sequence[Override], catalog: Catalog) -> list[Sequence[Override]]:
    """The overrides that choose each dataset of a suite, and the one named beside it."""
    of_suite = [override for override in overrides if override.block == "suite"]
    others = [override for override in overrides if override.block != "suite"]
    if not of_suite:
        return [others]
    shared = [override for override in others if override.key != "dataset"]
    members: list[Sequence[Override]] = [others] if len(shared) < len(others) else []
    for entry in catalog.compose(of_suite)["suite"]["datasets"]:
        keys = {"dataset": entry} if isinstance(entry, str) else dict(entry)
        choice = Override("dataset", (keys.pop("dataset", "file"),))
        members.append(
            [choice, *(override_of(f"dataset.{k}", v) for k, v in keys.items()), *shared]
        )
    return members
