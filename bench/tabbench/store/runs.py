"""The folders under `results_dir/runs/`, and the settings stored in them."""

import logging
import re
import shlex
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from tabbench import upgrades
from tabbench.errors import InputError, StoreError
from tabbench.specs import Settings
from tabbench.store.files import write_text
from tabbench.store.result import Result, read_result

logger = logging.getLogger(__name__)

BEST_FILE = "best.yaml"
CONFIG_FILE = "config.yaml"
HISTORY_FILE = "history.csv"
LOG_FILE = "log.txt"
MEMBERS_FOLDER = "members"  # finished fits, kept so that a run or race can resume
MODEL_FOLDER = "model"
VALIDATED_FOLDER = "validated"  # the models behind a refitted run's held-out predictions
STARTED_FILE = "started.json"


class RunStore:
    """The runs in a results folder. They are listed once, on first use."""

    def __init__(self, results_dir: str | Path) -> None:
        self.root = Path(results_dir).expanduser()

    @cached_property
    def folders(self) -> dict[str, Path]:
        """Each run's folder by run id. The rest of a folder's name may be out of date."""
        found: dict[str, Path] = {}
        for path in sorted((self.root / "runs").glob("[!.]*/")):
            run_id = path.name.rpartition("-")[2]
            # Merged folders may hold one run twice, under two names for its dataset.
            if run_id not in found or _progress(path) > _progress(found[run_id]):
                found[run_id] = path
        return found

    def folder_for(self, run_id: str, *, model: str, dataset: str, fold: int, seed: int) -> Path:
        name = f"{slug(dataset)}-{slug(model)}-f{fold}-s{seed}-{run_id}"
        return self.folders.get(run_id, self.root / "runs" / name)

    def results(self) -> Iterator[tuple[Path, Result]]:
        """Yield every run that has ended. One that cannot be read is left out with a warning."""
        for folder in self.folders.values():
            try:
                if result := read_result(folder):
                    yield folder, result
            except StoreError as error:
                logger.warning("%s", error)


def slug(text: str) -> str:
    """Make `text` safe as a folder's name, in any file system and shell."""
    return re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")[:40] or "x"


def _progress(folder: Path) -> int:
    try:
        result = read_result(folder)
    except StoreError:
        return -1
    return 0 if result is None else 1 if result.status == "failed" else 2


def write_settings(path: Path, settings: Settings) -> None:
    values = settings.model_dump(mode="json") | {"force": False}
    write_text(path, yaml.safe_dump(values, sort_keys=False))


def read_settings(path: Path) -> Settings:
    try:
        return Settings.parse(yaml.safe_load(path.read_bytes()))
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read the settings in {path}: {error}") from None


def stored_config(folder: str | Path) -> dict[str, Any]:
    """Read a run's settings as plain values. Empty if they are missing or unreadable."""
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    try:
        return upgrades.settings(dict(yaml.load((Path(folder) / CONFIG_FILE).read_bytes(), loader)))
    except (OSError, yaml.YAMLError, TypeError, ValueError):
        return {}


def refit_advice(folder: Path, result: Result) -> str:
    """Say what share of the rows a model has learnt from, and how to refit it on all."""
    if result.share_seen == 1:
        return "It has learnt from all the rows."
    share = min(result.share_seen, 0.99)  # or it might be rounded to 100%
    out = f"{slug(result.dataset)}-model"
    return (
        f"It has learnt from {share:.0%} of the rows. For a model that has learnt from "
        f"all: {shlex.join(['tabbench', 'refit', str(folder), '--out', out])}"
    )
