"""Composing the config's datasets, suites and splits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os.path import exists, expanduser
from pathlib import Path
from typing import Any

from tabbench.config.catalog import Catalog
from tabbench.config.overrides import Override, combinations
from tabbench.errors import InputError, suggest
from tabbench.specs import DatasetSpec
from tabbench.specs.dataset import OPENML_SOURCES

DATA_BLOCKS = ("dataset", "split", "suite")

# These keys describe one table. Among several datasets, they go to those with no path or id yet.
_OF_ONE_TABLE = {"path", "test_path", "id", "target", "numeric", "categorical", "dates", "drop"}
_OF_ONE_TABLE |= {"text", "positive", "weight", "exposure"}
_PATH_KEYS = ("path", "test_path", "cache_dir")


@dataclass(frozen=True)
class _DatasetChoice:
    """A choice of `dataset=`, with what a suite's entry adds to it and that suite's folder."""

    choice: Override
    entry: Mapping[str, Any] = field(default_factory=dict)
    folder: Path | None = None

    def block(self, catalog: Catalog) -> dict[str, Any]:
        """Return the `dataset` block without the command line's overrides."""
        own = {key: value for key, value in self.entry.items() if key not in ("split", "metric")}
        return {"source": "file"} | catalog.defaults([self.choice])["dataset"] | own


def compose_datasets(overrides: Sequence[Override], catalog: Catalog) -> list[dict[str, Any]]:
    """Compose the `dataset` and `split` blocks, and any metric, for each combination."""
    latest = {override.key: override for override in overrides}
    named = latest.pop("dataset", None)
    if named is None and latest.keys() & {"dataset.path", "dataset.source"}:
        named = Override("dataset", ("file",))
    if named is None and "suite" not in latest:
        raise InputError(
            "Name the data: dataset=adult, suite=quick, dataset=openml with dataset.id=N, or "
            "dataset.path=FILE with dataset.target=COLUMN. `tabbench list datasets` shows more."
        )
    members = [_DatasetChoice(choice) for choice in named.alternatives()] if named else []
    settings = [override for override in latest.values() if override.block != "suite"]
    for suite in combinations([o for o in latest.values() if o.block == "suite"]):
        members += _suite_members(suite, settings, catalog) if suite else []

    blocks = [member.block(catalog) for member in members]
    applies_to = {override.key: _positions_for(override, blocks) for override in settings}
    configs = []
    for position, member in enumerate(members):
        for chosen in combinations([o for o in settings if position in applies_to[o.key]]):
            if (config := _compose(member, chosen, catalog)) not in configs:
                configs.append(config)
    return configs


def _positions_for(override: Override, blocks: Sequence[Mapping[str, Any]]) -> list[int]:
    """Return the positions of the datasets that an override applies to."""
    if override.block != "dataset":
        return list(range(len(blocks)))
    key = override.key.removeprefix("dataset.")
    if key not in DatasetSpec.model_fields:
        keys = {f"dataset.{k}" for block in blocks for k in DatasetSpec.keys_of(block["source"])}
        raise InputError(
            f"There is no setting {override.key}. {suggest(override.key, sorted(keys))}"
        )
    able = [i for i, block in enumerate(blocks) if key in DatasetSpec.keys_of(block["source"])]
    if not able:
        is_for_openml = key in DatasetSpec.keys_of("openml")
        owner = "dataset=openml or dataset=openml_task" if is_for_openml else "dataset=file"
        raise InputError(f"{override}: none of these datasets takes it. It goes with {owner}.")
    if key not in _OF_ONE_TABLE:
        return able
    undescribed = [i for i in able if not (blocks[i].get("path") or blocks[i].get("id"))]
    files = [i for i in undescribed if blocks[i]["source"] not in OPENML_SOURCES]
    return files or undescribed or able


def _compose(
    member: _DatasetChoice, overrides: Sequence[Override], catalog: Catalog
) -> dict[str, Any]:
    """Compose one dataset from its YAML files, then the suite's entry, then the command line."""
    # A user's file need not list a key for it to be set.
    forced = [replace(o, prefix=o.prefix or "++") if o.block == "dataset" else o for o in overrides]
    config = catalog.compose([member.choice, *forced])
    typed = {override.key for override in overrides}
    from_files = member.block(catalog)
    dataset = config["dataset"] | {
        k: v for k, v in from_files.items() if f"dataset.{k}" not in typed
    }
    own_split = {} if "split" in typed else member.entry.get("split", {})
    own_split = own_split if isinstance(own_split, dict) else {"kind": own_split}
    split = config["split"] | {k: v for k, v in own_split.items() if f"split.{k}" not in typed}
    yaml_folder = catalog.options("dataset")[member.choice.text].parent
    for key in _PATH_KEYS:
        if dataset.get(key):
            folder = member.folder if key in member.entry else yaml_folder
            dataset[key] = _absolute(dataset[key], None if f"dataset.{key}" in typed else folder)
    metric = member.entry.get("metric") or config["metric"]
    return {"dataset": dataset, "split": split, "metric": metric}


def _absolute(location: Any, yaml_folder: Path | None) -> str:
    """Make a path absolute: from the working folder, else the YAML file's or the config folder."""
    path = Path(expanduser(str(location)))  # noqa: PTH111  pathlib's fails on Excel's ~$name
    places = [path, *((yaml_folder / path, yaml_folder.parent / path) if yaml_folder else ())]
    return str(next(filter(exists, places), path).absolute())


def _suite_members(
    suite: Sequence[Override], settings: Sequence[Override], catalog: Catalog
) -> Iterator[_DatasetChoice]:
    name = next((o.text for o in suite if o.key == "suite"), None)
    if name is None:
        raise InputError(f"{suite[0]} needs a suite, such as suite=openml.")
    if name.isdecimal() and name not in catalog.options("suite"):
        suite, name = [Override("suite", ("openml",)), Override("suite.id", (int(name),))], "openml"
    block = catalog.compose(suite)["suite"]
    entries = block["datasets"]
    if not isinstance(entries, list) or not (entries or block.get("id")):
        raise InputError(
            f"suite={name} needs suite.id=N for an OpenML suite, or a list `datasets`."
        )
    if block.get("id"):
        entries = [*entries, *_openml_tasks(block["id"], settings, catalog)]
    for entry in entries:
        if isinstance(entry, int):
            entry = {"dataset": "openml_task", "id": entry}
        keys = dict(entry) if isinstance(entry, dict) else {"dataset": entry}
        choice = Override("dataset", (str(keys.pop("dataset", "file")),))
        yield _DatasetChoice(choice, keys, catalog.options("suite")[name].parent)


def _openml_tasks(suite: int | str, settings: Sequence[Override], catalog: Catalog) -> list[int]:
    from tabbench.data.readers.openml_cache import suite_tasks  # loads pandas

    keys = ("dataset.server", "dataset.cache_dir", "dataset.timeout")
    connection = next(combinations([override for override in settings if override.key in keys]))
    config = _compose(_DatasetChoice(Override("dataset", ("openml_task",))), connection, catalog)
    return suite_tasks(suite, DatasetSpec.parse(config["dataset"]))
