"""Choosing a model's search space, and applying the command line's edits to it.

Hydra would merge a new range into the old one, so those overrides are applied here.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from tabbench.config.catalog import Catalog
from tabbench.config.overrides import Override, value_of
from tabbench.errors import InputError, suggest
from tabbench.specs.base import flatten, set_keys
from tabbench.specs.space import SEARCHABLE_BLOCKS, entries_of


def space_by_name(model: str, catalog: Catalog) -> list[Override]:
    """Choose the space with the model's name, or its nearest parent's, if its files choose none."""
    if model not in catalog.options("model") or catalog.defaults([_model(model)])["space"]:
        return []
    named = [name for name in catalog.lineage(model) if name in catalog.options("space")]
    return [Override("space", (name,)) for name in named[-1:]]


def without_fixed_keys(space: Mapping[str, Any], model: str, catalog: Catalog) -> dict[str, Any]:
    """Drop the inherited ranges of the keys that a user's model file sets.

    Setting a key is how an ablation is written, and a search must not undo it. Our own models keep
    their ranges: a `_paper` file only changes where the search starts.
    """
    if catalog.is_shipped("model", model):
        return dict(space)
    entries, lineage = entries_of(space), catalog.lineage(model)
    for parent, child in pairwise(lineage):
        if catalog.is_shipped("model", child):
            continue
        theirs = catalog.defaults([_model(parent), *space_by_name(parent, catalog)])["space"]
        for key, searched in entries_of(theirs).items():
            is_fixed = any(_overlap(key, own) for own in lineage[child])
            if is_fixed and entries.get(key) == searched and child not in catalog.options("space"):
                del entries[key]
    return set_keys({}, entries)


def _model(name: str) -> Override:
    return Override("model", (name,))


def edits_space(override: Override) -> bool:
    """True for `space.KEY=...`, `space={...}` and `space=null`, but not for `space=NAME`."""
    is_whole = override.key == "space" and isinstance(override.value, dict | None)
    return is_whole or override.key.startswith("space.")


def edited_space(
    space: Mapping[str, Any], overrides: Sequence[Override]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the edited space, without the keys that the overrides fix, and what changed."""
    before, entries = entries_of(space), entries_of(space)
    for override in filter(edits_space, overrides):
        entries = _edit(entries, override.key.partition(".")[2], value_of(override))
    for override in overrides:
        if override.block in SEARCHABLE_BLOCKS and override.key != "model":
            fixed = flatten({override.key: override.value})
            entries = {k: v for k, v in entries.items() if not any(_overlap(k, f) for f in fixed)}
    keys = sorted(before | entries)
    changed = {key: entries.get(key) for key in keys if entries.get(key) != before.get(key)}
    return set_keys({}, entries), changed


def _edit(entries: dict[str, Any], key: str, value: Any) -> dict[str, Any]:
    if not key:
        return entries_of(value or {})
    parent, _, field = key.rpartition(".")
    if isinstance(entries.get(parent), Mapping):
        key, value = parent, {field: value}
    if isinstance(old := entries.get(key), Mapping) and isinstance(value, Mapping):
        # A range with a type is a whole new one. Otherwise only the given fields change.
        is_whole = "type" in value and len(value) > 1
        fields = value if is_whole else {**old, **value}
        return entries | {key: {name: v for name, v in fields.items() if v is not None}}
    kept = {name: entry for name, entry in entries.items() if not _overlap(name, key)}
    if len(kept) == len(entries) and not isinstance(value, Mapping):
        searched = [f"space.{name}" for name in entries]
        raise InputError(
            f"space.{key} is not in the search space. {suggest(f'space.{key}', searched)} "
            "To add a setting, give its whole range, as in {type:int,low:1,high:4}."
        )
    return kept | entries_of({key: value})


def _overlap(key: str, other: str) -> bool:
    return f"{key}.".startswith(f"{other}.") or other.startswith(f"{key}.")
