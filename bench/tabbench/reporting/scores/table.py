"""The score table: a row per run and metric, wherever the run came from."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from tabbench.stats.metrics import METRICS, Metric
from tabbench.store.result import Result

# The columns of a scores CSV, each with the value that stands for "not known".
COLUMNS: dict[str, str | float] = {
    "dataset": "",
    "model": "",
    "metric": "",
    "value": np.nan,
    "fold": "",
    "seed": "",
    "status": "done",
    "task": "",
    "run_metric": "",
    "positive": "",
    "threshold": np.nan,
    "direction": "",
    "best": np.nan,
    "fit_seconds": np.nan,
    "predict_seconds": np.nan,
    "tune_seconds": np.nan,
    "split": "",
    "fit_rows": np.nan,
    "test_rows": np.nan,
    "columns": np.nan,
    "categorical_columns": np.nan,
    "config_id": "",
    "data_fingerprint": "",
    "split_fingerprint": "",
    "hardware": "",
    "time_limit": np.nan,
    "library": "",
    "method": "",
    "regime": "",
    "protocol": "",
    "pruned": "",
    "sample_rows": np.nan,
    "outdated": "",
}
NUMERIC_COLUMNS = [name for name, unknown in COLUMNS.items() if isinstance(unknown, float)]
RUN_KEY = ["dataset", "model", "fold", "seed"]
BLEND = "blend"  # the protocol of an ensemble, whose members each have their own
OUT_OF_FOLD = " (out-of-fold)"  # ends the name of a dataset that was scored without test rows
ROUNDING = 1e-5  # a spreadsheet may keep only six digits of a number


@dataclass(frozen=True)
class Scores:
    """The score table, with the results, notes and metrics that belong to it.

    `rows` has the `COLUMNS`, then `source` and `folder`, which is a key of `results` or empty. A
    run that is not `done` has one row, without a value. `notes` are caveats for the reader.
    `metrics` has the built-in metrics, and any user's metric that the rows name.
    """

    rows: pd.DataFrame
    results: dict[str, Result] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    metrics: dict[str, Metric] = field(default_factory=METRICS.copy)

    def revised(self, rows: pd.DataFrame, *notes: str) -> "Scores":
        return replace(self, rows=rows, notes=(*self.notes, *notes))

    def stored_runs(self) -> list["StoredRun"]:
        runs = self.rows[self.rows["folder"] != ""].drop_duplicates("folder")
        return [
            StoredRun(dataset, model, Path(folder), self.results[folder])
            for dataset, model, folder in runs[["dataset", "model", "folder"]].to_numpy()
        ]

    def for_csv(self) -> pd.DataFrame:
        counts = dict.fromkeys(["fit_rows", "test_rows", "columns", "categorical_columns"], "Int64")
        rows = self.rows[list(COLUMNS)].round(dict.fromkeys(counts, 0)).astype(counts)
        # A user's metric needs its direction in the file.
        for name in self.metrics.keys() - METRICS:
            metric = self.metrics[name]
            direction = "higher" if metric.higher_is_better else "lower"
            rows.loc[rows["metric"] == name, ["direction", "best"]] = direction, metric.best
        return rows.sort_values([*RUN_KEY, "metric"])


@dataclass(frozen=True)
class StoredRun:
    """A run in a results folder, under the names that the leaderboard gives it."""

    dataset: str
    model: str
    folder: Path
    result: Result


def with_all_columns(rows: pd.DataFrame) -> pd.DataFrame:
    unknown = COLUMNS | {"source": "", "folder": ""}
    return rows.assign(**{k: v for k, v in unknown.items() if k not in rows})[list(unknown)]
