"""Normalising a model's settings, so that equal settings get one identity and one label.

The command line, `run --from` and the winner of a search all go through `normalised`.
"""

from collections.abc import Mapping
from typing import Any

from tabbench.specs.base import flatten, set_keys
from tabbench.specs.settings import Settings
from tabbench.specs.space import SEARCHABLE_BLOCKS


def normalised(config: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Return `config`, with its differences from `defaults` recorded in `derived.changed`.

    Trainer keys that the model does not read are dropped. A value that equals its default takes the
    default's type, so 1 becomes 1.0.
    """
    method = _spelt_as({block: config[block] for block in SEARCHABLE_BLOCKS}, defaults)
    if (used := config["about"]["trainer_keys"]) is not None:
        method["trainer"] = {key: value for key, value in method["trainer"].items() if key in used}
    changed = {k: value for k, value in flatten(method).items() if defaults.get(k, ...) != value}
    return {**config, **method, "derived": config["derived"] | {"changed": changed}}


def reopened(settings: Settings) -> tuple[dict[str, Any], dict[str, Any]]:
    """Recover the config and the defaults that `normalised` was given, as far as possible."""
    changed = flatten(settings.derived.changed)
    config = _spelt_as(settings.model_dump(), changed)
    return config, {key: value for key, value in flatten(config).items() if key not in changed}


def varied(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """Change settings as `Settings.updated` does, and normalise them for a new id and label."""
    config, defaults = reopened(settings)
    return Settings.parse(normalised(set_keys(config, changes), defaults))


def _spelt_as(block: Any, spellings: Mapping[str, Any], path: str = "") -> Any:
    if isinstance(block, Mapping):
        return {key: _spelt_as(value, spellings, f"{path}{key}.") for key, value in block.items()}
    return spelling if (spelling := spellings.get(path[:-1], ...)) == block else block
