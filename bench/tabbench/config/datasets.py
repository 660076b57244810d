"""The data's side of the config: datasets, suites and splits."""

from collections.abc import Sequence
from typing import Any

from tabbench.config.catalog import Catalog
from tabbench.config.overrides import Override, combinations, override_of
from tabbench.errors import InputError

DATA_BLOCKS = ("dataset", "split", "suite")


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
        for chosen in combinations(overrides)
        for member in _suite_members(chosen, catalog)
    ]
    return [{key: config[key] for key in ("dataset", "split", "metric")} for config in configs]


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
