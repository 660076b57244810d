"""One spelling for each method, so that it has one identity and one label.

The command line, `run --from` and the winner of a search all come through `normalised`.
"""

from collections.abc import Mapping
from typing import Any

from tabbench.specs.base import flatten, set_keys
from tabbench.specs.settings import Settings
from tabbench.specs.space import SEARCHABLE_BLOCKS


def normalised(config: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """`config`, with what differs from `defaults`, by dotted key, noted in `derived.changed`.

    A trainer key that the model does not read is dropped, and 1 for a default of 1.0 is 1.0.
    """
    method = _spelt_as({block: config[block] for block in SEARCHABLE_BLOCKS}, defaults)
    if (used := config["about"]["trainer_keys"]) is not None:
        method["trainer"] = {key: value for key, value in method["trainer"].items() if key in used}
    changed = {k: value for k, value in flatten(method).items() if defaults.get(k, ...) != value}
    return {**config, **method, "derived": config["derived"] | {"changed": changed}}


def reopened(settings: Settings) -> tuple[dict[str, Any], dict[str, Any]]:
    """The config and the defaults that `normalised` was given, as far as settings show them."""
    changed = flatten(settings.derived.changed)
    config = _spelt_as(settings.model_dump(), changed)
    return config, {key: value for key, value in flatten(config).items() if key not in changed}


def varied(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """`Settings.updated`, for changes that are to be stored or shown as a method of their own."""
    config, defaults = reopened(settings)
    return Settings.parse(normalised(set_keys(config, changes), defaults))


def _spelt_as(block: Any, spellings: Mapping[str, Any], path: str = "") -> Any:
    if isinstance(block, Mapping):
        return {key: _spelt_as(value, spellings, f"{path}{key}.") for key, value in block.items()}
    return spelling if (spelling := spellings.get(path[:-1], ...)) == block else block
