"""A run's stored config.yaml as the start of a new run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tabbench.config.catalog import GROUPS, Catalog, check_key
from tabbench.config.overrides import Override
from tabbench.config.spaces import edited_space, edits_space, value_of
from tabbench.errors import InputError
from tabbench.specs import Settings
from tabbench.store.code import code_fingerprint
from tabbench.store.settings import CONFIG_FILE, read_settings


def settings_from(
    location: str | Path, overrides: Sequence[Override], catalog: Catalog
) -> Settings:
    """The settings in a YAML file or a run's folder, with single keys overridden."""
    path = Path(location).expanduser()
    path = path / CONFIG_FILE if path.is_dir() else path
    settings = read_settings(path)
    changes: dict[str, Any] = {}
    folder, stored = path.resolve().parent, settings.model_dump(exclude={"derived"})
    if folder.parent.name in ("runs", "studies"):  # the results may have moved since
        changes["results_dir"] = str(folder.parents[1])
    for override in overrides:
        if edits_space(override) and len(override.values) <= 1:
            continue
        if override.key in GROUPS or override.prefix or len(override.values) != 1:
            raise InputError(f"{override}: with --from, only single keys can be set, to one value.")
        check_key(override.key, stored)
        changes[override.key] = value_of(override)
    of_method = {
        key: value
        for key, value in changes.items()
        if key.startswith(("model.", "trainer.", "preprocess."))
    }
    space, space_changes = edited_space(settings.space, overrides)
    derived = {
        "changed": settings.derived.changed | of_method,
        "space_changed": settings.derived.space_changed | space_changes,
        "code": code_fingerprint(changes.get("model._target_", settings.model_class)),
        # The file's own folders are not put on the import path: it may be a stranger's.
        "config_dirs": [str(folder) for folder in catalog.user_dirs],
    }
    return settings.updated(changes | {"space": space, "derived": derived})
