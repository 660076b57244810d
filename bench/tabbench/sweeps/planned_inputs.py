"""Taking up a planned run in another process, perhaps days later.

Its identity was fixed at planning, so code or data that has changed since is refused.
"""

import sys
from typing import NoReturn

from tabbench.data.loading import load_table
from tabbench.data.splits import Split, make_splits
from tabbench.data.table import Table
from tabbench.errors import InputError
from tabbench.runs.plan import Run
from tabbench.specs import Settings
from tabbench.store.code import code_fingerprint


def restore_code(settings: Settings) -> None:
    """Put the user's config folders on the import path, and check the model's source."""
    sys.path[:0] = [path for path in reversed(settings.derived.config_dirs) if path not in sys.path]
    if code_fingerprint(settings.model_class) != settings.derived.code:
        _refuse(f"The source of {settings.model_class}")


class PlannedData:
    """Gives each run its rows, keeping only the latest dataset."""

    def __init__(self) -> None:
        self._latest: dict[tuple[str, str], Table] = {}

    def of(self, run: Run) -> tuple[Table, Split]:
        dataset, split_spec = run.settings.dataset, run.settings.split
        key = dataset.model_dump_json(), split_spec.model_dump_json(exclude={"only"})
        if key not in self._latest:
            self._latest.clear()
            self._latest[key] = load_table(dataset, split_spec)
        table = self._latest[key]
        if table.fingerprint != run.fingerprints.data:
            _refuse(f"The data of {dataset.path or run.dataset}")
        (split,) = make_splits(table, split_spec)
        if split.fingerprint != run.fingerprints.split:
            _refuse(f"The split of {run.dataset}")
        return table, split


def _refuse(what: str) -> NoReturn:
    raise InputError(f"{what} has changed since the sweep was planned. Repeat the command.")
