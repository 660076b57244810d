"""`tabbench.run`: the `run` command as a function."""

import logging
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from tabbench.api.arguments import compose, data_keys, table_of
from tabbench.api.locating import Folders
from tabbench.data.table import Table
from tabbench.errors import TabbenchError, UnsupportedError
from tabbench.fitting.progress import Listener
from tabbench.runs.plan import plan_on_table
from tabbench.runs.runner import execute, stored_result
from tabbench.specs import Settings
from tabbench.store.result import Result
from tabbench.store.runs import LOG_FILE

logger = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Runs:
    """The result of `run`: the content of result.json by folder, for each fold and seed.

    It can be passed in place of its first run's folder, as in `tabbench.load(runs)`. If a protocol
    makes three regimes, `folder` and `scores` are those of the last.
    """

    results: dict[Path, Result]

    @property
    def folder(self) -> Path:
        return next(iter(self._last_regime))

    @property
    def _last_regime(self) -> dict[Path, Result]:
        last = list(self.results.values())[-1].config_id
        return {folder: r for folder, r in self.results.items() if r.config_id == last}

    @property
    def scores(self) -> dict[str, dict[str, float]]:
        """`scores["test"]["accuracy"]` and so on, averaged over the folds and seeds."""
        results = self._last_regime.values()
        return {
            part: pd.DataFrame([r.scores[part] for r in results]).mean().to_dict()
            for part in ("val", "test")
            if part in self.results[self.folder].scores
        }

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        first, count = self.results[self.folder], len(self._last_regime)
        score = self.scores[first.scored_part].get(first.metric, float("nan"))
        averaged = f", mean of {count} runs" if count > 1 else ""
        part = "test" if first.scored_part == "test" else "out-of-fold"
        return f"<{first.label} on {first.dataset}: {part} {first.metric} {score:.4g}{averaged}>"


def run(
    model: str,
    dataset: str | PathLike[str] | pd.DataFrame,
    target: Hashable | ArrayLike | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    config_dir: Folders = (),
    verbose: bool = False,
    **keys: Any,
) -> Runs:
    """Train, score and store one model on one dataset. Finished runs are not redone.

    `dataset` is a name, a file or a DataFrame. `target` is a column's name, or for a DataFrame
    also a value for each row. Other config keys are keywords, as in `seeds=3` or
    `trainer={"lr": 0.01}`, or go into `settings`, as in `{"model.dropout": 0.3}`.

    Wrong input raises `InputError`, a task that the model cannot take raises `UnsupportedError`,
    and a failed run raises `TabbenchError`.
    """
    keys = {"model": model, **(settings or {}), **keys}
    composed = compose(keys | data_keys(dataset, target, config_dir), config_dir)
    table = table_of(composed, dataset, target)
    return Runs(dict(_finish(composed, table, verbose)))


class _Printer(Listener):
    def epoch(self, epoch: int, score: float) -> None:
        print(f"epoch {epoch}: validation score {score:.6g}")


def _finish(settings: Settings, table: Table, verbose: bool) -> Iterator[tuple[Path, Result]]:
    planned = plan_on_table(settings, table)
    for warning in table.warnings:
        logger.warning("%s", warning)
    if verbose:
        print(*table.warnings, sep="\n", end="\n" if table.warnings else "")
    for one, split in planned:
        listener = _Printer() if verbose else Listener()
        result = stored_result(one, table.layout) or execute(one, table, split, listener)
        if result.status == "unsupported":
            raise UnsupportedError(result.error)
        if result.status == "failed":
            raise TabbenchError(f"{result.error} See {one.folder / LOG_FILE}.")
        for caution in result.cautions:
            logger.warning("%s: %s", one.title, caution)
        if verbose:
            print(Runs({one.folder: result}), one.folder)
        yield one.folder, result
