"""`tabbench.run`: the `run` command as a function."""

import logging
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from tabbench.api.arguments import Folders, catalog_with, compose, compose_for_frame
from tabbench.data.loading import load_table, table_from_frame
from tabbench.data.table import Table
from tabbench.errors import InputError, TabbenchError, UnsupportedError
from tabbench.fitting.progress import Listener
from tabbench.runs.plan import plan_on_table
from tabbench.runs.runner import execute, stored_result
from tabbench.specs import Settings
from tabbench.store.result import Result
from tabbench.store.runs import LOG_FILE

logger = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Runs:
    """What a call of `run` made: the content of result.json by folder, for each fold and seed.

    It stands for its first run's folder wherever a path is taken, as in `tabbench.load(runs)`.
    Of the three regimes of a protocol, `folder` and `scores` are those of the last.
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
        }

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        first, count = self.results[self.folder], len(self._last_regime)
        score = self.scores["test"].get(first.metric, float("nan"))
        averaged = f", mean of {count} runs" if count > 1 else ""
        return f"<{first.label} on {first.dataset}: test {first.metric} {score:.4g}{averaged}>"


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

    Wrong input raises `InputError`, a task beyond the model `UnsupportedError`, and a failed
    run `TabbenchError`.
    """
    keys = {"model": model, **(settings or {}), **keys}
    if isinstance(dataset, pd.DataFrame):
        composed = compose_for_frame(keys, config_dir)
        target = composed.dataset.target if target is None else target
        if target is None:
            raise InputError("Name the column to predict, or give its values, with `target`.")
        if isinstance(target, str):  # for `refit`
            composed = composed.updated({"dataset.target": target})
        table = table_from_frame(dataset, target, composed.dataset, composed.split)
    elif not isinstance(dataset, str | PathLike):
        raise InputError(
            f"`dataset` cannot be a {type(dataset).__name__}. Give a name, a file or a DataFrame."
        )
    elif not isinstance(target, Hashable):
        raise InputError(f"With {fspath(dataset)}, `target` must be the name of a column.")
    else:
        names = catalog_with(config_dir).options("dataset")
        is_name = dataset in names or not (Path(dataset).suffix or Path(dataset).exists())
        keys["dataset" if is_name else "dataset.path"] = fspath(dataset)
        composed = compose(
            keys | ({} if target is None else {"dataset.target": target}), config_dir
        )
        table = load_table(composed.dataset, composed.split)
    return Runs(dict(_finish(composed, table, verbose)))


class _Printer(Listener):
    def epoch(self, epoch: int, score: float) -> None:
        print(f"epoch {epoch}: validation score {score:.6g}")


def _finish(settings: Settings, table: Table, verbose: bool) -> Iterator[tuple[Path, Result]]:
    planned = plan_on_table(settings, table)
    for warning in table.warnings:
        logger.warning("%s", warning)
    if verbose:
        print(*table.warnings, sep="\n", end="\n" * bool(table.warnings))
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
