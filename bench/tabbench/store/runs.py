"""The folders under `results_dir/runs/`."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from tabbench.store.result import Result, read_result

CONFIG_FILE = "config.yaml"
HISTORY_FILE = "history.csv"
LOG_FILE = "log.txt"
MODEL_FOLDER = "model"


class RunStore:
    """The runs in a results folder, as listed when first asked for."""

    def __init__(self, results_dir: str | Path) -> None:
        self.root = Path(results_dir).expanduser()

    @cached_property
    def folders(self) -> dict[str, Path]:
        """By run id. The rest of a folder's name is for people, and may be out of date."""
        paths = sorted((self.root / "runs").glob("[!.]*"))
        return {path.name.rpartition("-")[2]: path for path in paths}

    def folder_for(self, run_id: str, *, model: str, dataset: str, fold: int, seed: int) -> Path:
        name = f"{slug(dataset)}-{slug(model)}-f{fold}-s{seed}-{run_id}"
        return self.folders.get(run_id, self.root / "runs" / name)

    def results(self) -> Iterator[tuple[Path, Result]]:
        """Every run that has ended."""
        for folder in self.folders.values():
            if result := read_result(folder):
                yield folder, result


def slug(text: str) -> str:
    """`text` made fit for a folder's name, in any file system and shell."""
    return re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")[:40] or "x"
