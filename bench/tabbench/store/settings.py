"""Settings as a file: a run's config.yaml or a study's best.yaml, which `run --from` reads."""

from pathlib import Path

import yaml

from tabbench.errors import InputError
from tabbench.specs import Settings
from tabbench.store.files import write_text

CONFIG_FILE = "config.yaml"
BEST_FILE = "best.yaml"


def write_settings(path: Path, settings: Settings) -> None:
    values = settings.model_dump(mode="json") | {"force": False}
    write_text(path, yaml.safe_dump(values, sort_keys=False))


def read_settings(path: Path) -> Settings:
    try:
        return Settings.parse(yaml.safe_load(path.read_bytes()))
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read the settings in {path}: {error}") from None
