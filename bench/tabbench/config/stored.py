"""A run's stored config.yaml as the start of a new run."""

from collections.abc import Sequence
from pathlib import Path

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from tabbench.config.catalog import GROUPS, Catalog, check_key
from tabbench.config.overrides import Override
from tabbench.errors import InputError
from tabbench.specs import Settings
from tabbench.store.runs import CONFIG_FILE


def read_settings(
    location: str | Path, overrides: Sequence[Override], catalog: Catalog
) -> Settings:
    """The settings in a YAML file or a run's folder, with single keys overridden."""
    path = Path(location).expanduser()
    path = path / CONFIG_FILE if path.is_dir() else path
    try:
        settings = Settings.parse(yaml.safe_load(path.read_bytes()))
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read the settings in {path}: {error}") from None
    changes, stored = {}, settings.model_dump()
    for override in overrides:
        if override.key in GROUPS or override.prefix or len(override.values) != 1:
            raise InputError(f"{override}: with --from, only single keys can be set, to one value.")
        check_key(override.key, stored)
        value = OverridesParser.create().parse_override(str(override)).value()
        changes[override.key] = OmegaConf.to_object(OmegaConf.create([value]))[0]  # type: ignore[index]
    of_method = {
        key: value
        for key, value in changes.items()
        if key.startswith(("model.", "trainer.", "preprocess."))
    }
    # The file's own folders are not put on the import path: it may be a stranger's.
    folders = [str(folder) for folder in catalog.user_dirs]
    return settings.updated(
        changes | {"changed": settings.changed | of_method, "config_dirs": folders}
    )
