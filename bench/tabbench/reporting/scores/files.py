"""Reading a scores CSV or a leaderboard CSV into the score table."""

from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd

from tabbench.errors import InputError, suggest
from tabbench.reporting.scores.sheets import column_key, read_numbers, read_sheet
from tabbench.reporting.scores.table import (
    COLUMNS,
    NUMERIC_COLUMNS,
    RUN_KEY,
    Scores,
    with_all_columns,
)
from tabbench.stats.metrics import DEFAULT_METRIC, METRICS, Metric, no_formula
from tabbench.store.result import Regime
from tabbench.wording import listing

_REQUIRED = ["dataset", "model", "metric", "value"]
_CHOICES: dict[str, list[str]] = {
    "status": ["done", "failed", "unsupported"],
    "task": list(DEFAULT_METRIC),
    "direction": ["higher", "lower"],
}
_SYNONYMS = {
    "metric": {"acc": "accuracy", "auc": "roc_auc", "auroc": "roc_auc", "logloss": "log_loss"},
    "run_metric": {},
    "direction": {},
    "status": {"": "done"},
    "task": {"binclass": "binary", "classification": ""},
}


def read_score_file(path: Path) -> Scores:
    sheet = read_sheet(path, [*_REQUIRED, "mean_rank"])
    keys = [column_key(title) for title in sheet]
    if twice := [key for key in COLUMNS if keys.count(key) > 1]:
        raise InputError(f"{path} has two columns called {twice[0]}. Remove or rename one.")
    score_titles = [title for title in sheet if _metric_in(title)]
    if "model" in keys and "value" not in keys and score_titles:
        rows = _from_leaderboard(sheet, score_titles, path)
    elif absent := [name for name in _REQUIRED if name not in keys]:
        raise InputError(
            f"{path} lacks {listing(absent)} among its columns ({listing(sheet.columns)}). A "
            f"scores file needs {listing(_REQUIRED)}; a leaderboard needs model and columns "
            "named DATASET/METRIC."
        )
    else:
        rows = _from_scores(sheet.set_axis(keys, axis=1), path)
    rows = with_all_columns(rows[rows["value"].notna() | (rows["status"] != "done")])
    if rows.empty:
        raise InputError(f"{path} holds no scores.")
    for column in ("dataset", "model"):
        _refuse(rows, rows[column] == "", path, f"the {column} is empty. Name it on every row.")
    scores = _with_known_metrics(rows, path)
    _check_ranges(scores.rows, path)
    return scores.revised(_without_repeats(scores.rows, path))


def _metric_in(title: str) -> str | None:
    dataset, _, metric = title.rpartition("/")
    return column_key(metric) if dataset and column_key(metric) in METRICS else None


def _from_leaderboard(sheet: pd.DataFrame, titles: list[str], path: Path) -> pd.DataFrame:
    if len(set(titles)) < len(titles):
        twice = max(titles, key=titles.count)
        raise InputError(f"{path} has two columns called {twice}. Remove or rename one.")
    named = sheet.rename(columns=column_key)
    timings = read_numbers(named.filter(["fit_seconds", "predict_seconds"]), path)
    cells = read_numbers(sheet[titles], path).melt(var_name="title", ignore_index=False)
    marks = named.get("outdated", pd.Series("", named.index)).str.casefold()
    outdated = marks.map({"true": "yes"}).fillna("")
    return cells.join(timings.assign(model=named["model"], outdated=outdated)).assign(
        dataset=lambda rows: rows["title"].map(lambda title: title.rpartition("/")[0].strip()),
        metric=lambda rows: rows["title"].map(_metric_in),
        status="done",
    )


def _from_scores(sheet: pd.DataFrame, path: Path) -> pd.DataFrame:
    rows = sheet[[name for name in COLUMNS if name in sheet]]
    numbers = read_numbers(rows.filter(NUMERIC_COLUMNS), path)
    rows = with_all_columns(rows.assign(**numbers))
    for column, synonyms in _SYNONYMS.items():
        keys = {text: column_key(text) for text in rows[column].unique()}
        rows[column] = rows[column].map({text: synonyms.get(k, k) for text, k in keys.items()})
    for column, choices in _CHOICES.items():
        for word in sorted(set(rows[column]) - {"", *choices}):
            problem = f"{word!r} is not a {column}. {suggest(word, choices)}"
            _refuse(rows, rows[column] == word, path, problem)
    rows["regime"] = rows["regime"].where(rows["regime"].isin(get_args(Regime)), "")
    rows["outdated"] = rows["outdated"].where(rows["outdated"] == "yes", "")
    for column in ("fold", "seed"):
        rows[column] = rows[column].str.replace(r"^(\d+)[.,]0+$", r"\1", regex=True)
    return rows.assign(value=rows["value"].where(rows["status"] == "done"))


def _with_known_metrics(rows: pd.DataFrame, path: Path) -> Scores:
    """Leave out metrics whose direction we do not know, unless a model has no other score."""
    declared = rows[(rows["direction"] != "") & rows["best"].notna()].drop_duplicates("metric")
    metrics = {
        name: Metric(name, no_formula, direction == "higher", tuple(DEFAULT_METRIC), best)
        for name, direction, best in declared[["metric", "direction", "best"]].to_numpy()
    } | METRICS
    known = rows["metric"].isin(metrics) | (rows["status"] != "done")
    stranded = ~known.groupby([rows["dataset"], rows["model"]]).transform("any")
    for name in rows.loc[stranded, "metric"].unique():
        problem = f"there is no metric {name!r}. {suggest(name, METRICS)}"
        _refuse(rows, stranded & (rows["metric"] == name), path, problem)
    if known.all():
        return Scores(rows, metrics=metrics)
    unknown = listing(map(repr, rows.loc[~known, "metric"]))
    note = f"Unknown metrics in {path} are left out: {unknown}."
    return Scores(rows[known], notes=(note,), metrics=metrics)


def _check_ranges(rows: pd.DataFrame, path: Path) -> None:
    for name, metric in METRICS.items():
        scored = rows[(rows["metric"] == name) & rows["value"].notna()]
        errors = metric.error(scored["value"])
        wrong = (errors < -1e-9) | np.isinf(errors)
        if wrong.any():
            fix = "Write 85% as 0.85." if metric.higher_is_better else "Errors are 0 or more."
            value = scored.loc[wrong, "value"].iloc[0]
            _refuse(scored, wrong, path, f"{name} cannot be {value:g}. {fix}")


def _without_repeats(rows: pd.DataFrame, path: Path) -> pd.DataFrame:
    key = [*RUN_KEY, "metric", "status", "config_id", "data_fingerprint", "split_fingerprint"]
    rows = rows.drop_duplicates([*key, "value"])
    repeated = rows.duplicated(key)
    if repeated.any():
        row = rows[repeated].iloc[0]
        problem = (
            f"a second, different {row['metric']} for {row['model']} on {row['dataset']}. "
            "Tell the rows apart in a `seed` or `fold` column, or remove one."
        )
        _refuse(rows, repeated, path, problem)
    return rows


def _refuse(rows: pd.DataFrame, wrong: pd.Series, path: Path, problem: str) -> None:
    if wrong.any():
        raise InputError(f"{path}, line {rows.index[wrong][0]}: {problem}")
