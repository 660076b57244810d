"""`race` beside AutoGluon on short tables, with one core each, scored on a third that neither sees.

`--autogluon` is the Python of an environment with autogluon.tabular[lightgbm,catboost,xgboost]
and pyarrow. If you first run portfolio.py with the same `--results`, the race on each table tries
its candidates in an order learnt on other tables. Our limit covers the whole command, and
AutoGluon's only its `fit`. Finished runs are kept.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import suite
from sklearn.model_selection import train_test_split

import tabbench
from tabbench.stats.metrics import DEFAULT_METRIC, METRICS

_AUTOGLUON = """
import sys, pandas as pd
from autogluon.tabular import TabularPredictor
target, task, metric, preset, seconds = sys.argv[1:]
predictor = TabularPredictor(target, task, metric, path="autogluon", verbosity=2).fit(
    pd.read_parquet("train.parquet"), presets=preset, time_limit=int(seconds), num_cpus=1,
    num_stack_levels=0, dynamic_stacking=False,
    ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
)
predict = predictor.predict if task == "regression" else predictor.predict_proba
output = pd.DataFrame(predict(pd.read_parquet("test.parquet").drop(columns=target)))
output.rename(columns=str).to_parquet("autogluon.parquet")
"""


def prepare(
    arguments: argparse.Namespace, name: str, about: pd.Series, without_copies: bool = False
) -> Path:
    folder = arguments.results.resolve() / (f"{name}-without-copies" if without_copies else name)
    if not (folder / "test.parquet").exists():
        folder.mkdir(parents=True, exist_ok=True)
        frame = pd.read_parquet(arguments.folder / f"{name}.parquet")
        strata = None if about["task"] == "regression" else frame[about["target"]]
        train, test = train_test_split(frame, test_size=1 / 3, random_state=0, stratify=strata)
        if without_copies:
            hashes = pd.util.hash_pandas_object(frame, index=False)
            test = test[~hashes[test.index].isin(hashes[train.index])]
        train.to_parquet(folder / "train.parquet", index=False)
        test.to_parquet(folder / "test.parquet", index=False)
    return folder


def on_one_core(command: list[str], folder: Path, log: str) -> float:
    pin = partial(os.sched_setaffinity, 0, {max(os.sched_getaffinity(0))})
    started = time.monotonic()
    with (folder / log).open("w") as out:
        subprocess.run(command, cwd=folder, stdout=out, stderr=out, preexec_fn=pin, check=True)
    return time.monotonic() - started


def error_of(output: pd.DataFrame, folder: Path, about: pd.Series) -> float:
    """`output` has a column for each class, or one of values."""
    truth = pd.read_parquet(folder / "test.parquet")[about["target"]]
    metric = METRICS[DEFAULT_METRIC[about["task"]]]
    if about["task"] == "regression":
        return metric(truth.to_numpy(float), output.to_numpy().ravel())
    target = output.columns.get_indexer(truth.astype(str))
    assert target.min() >= 0
    return metric.error(metric(target, output.to_numpy()))


def autogluon(
    python: str, preset: str, limit: int, folder: Path, about: pd.Series
) -> dict[str, float]:
    given = about["target"], about["task"], DEFAULT_METRIC[about["task"]], preset, str(limit)
    try:
        seconds = on_one_core([python, "-c", _AUTOGLUON, *given], folder, "autogluon.log")
    except subprocess.CalledProcessError:
        if "No models were trained" not in (folder / "autogluon.log").read_text():
            raise
        return {"error": np.nan, "seconds": np.nan}  # the table then counts for neither
    output = pd.read_parquet(folder / "autogluon.parquet")
    return {"error": error_of(output, folder, about), "seconds": seconds}


def outputs_of(saved: Path, folder: Path) -> pd.DataFrame:
    """What a saved model predicts for the test rows, in the form that `error_of` takes."""
    model, rows = tabbench.load(saved), pd.read_parquet(folder / "test.parquet")
    if not len(model.classes):
        return pd.DataFrame(model.predict(rows))
    return pd.DataFrame(np.asarray(model.predict_proba(rows)), columns=[*map(str, model.classes)])


def race(
    portfolio: Path | None, limit: int, folder: Path, about: pd.Series, switch: str = ""
) -> dict[str, float]:
    """Race on the folder's training rows, or return the figures that an earlier call kept.

    `switch` is a setting to turn on, such as `exportable`.
    """
    tag = f"{limit}-{switch}" if switch else str(limit)
    command = [sys.executable, "-m", "tabbench", "race", "dataset.path=train.parquet"]
    command += [f"dataset.target={about['target']}", f"dataset.task={about['task']}"]
    command += [f"time_limit={limit}", f"results_dir=runs-{tag}", "--out", f"model-{tag}"]
    command += ["--portfolio", str(portfolio)] if portfolio else []
    command += [f"{switch}=true"] if switch else []

    def measure() -> dict[str, float]:
        seconds = on_one_core(command, folder, f"race-{tag}.log")
        expected = json.loads((folder / f"model-{tag}" / "race.json").read_text())["expected"]
        return {
            "error": error_of(outputs_of(folder / f"model-{tag}", folder), folder, about),
            "expected": METRICS[DEFAULT_METRIC[about["task"]]].error(expected["score"]),
            "seconds": seconds,
        }

    return kept(folder / f"race-{tag}.json", measure)


def kept(path: Path, measure: Callable[[], dict[str, float]]) -> dict[str, float]:
    if not path.exists():
        path.write_text(json.dumps(measure()))
    return json.loads(path.read_text())


def portfolio_without(name: str, arguments: argparse.Namespace) -> Path | None:
    """The portfolio that was learnt without this table, if the results folder has one."""
    return next(arguments.results.resolve().glob(f"without_{name}.yaml"), None)


def rival_parser(description: str | None) -> argparse.ArgumentParser:
    parser = suite.parser_for(description)
    parser.add_argument("--autogluon", required=True, help="a Python with AutoGluon installed")
    parser.add_argument(
        "--preset", default="medium_quality", help="the preset that AutoGluon runs with"
    )
    parser.add_argument("--limit", type=int, default=60)
    parser.add_argument(
        "--without-copies", action="store_true", help="drop test rows that equal a training row"
    )
    return parser


if __name__ == "__main__":
    parser = rival_parser(__doc__)
    parser.set_defaults(most_rows=10_000)
    arguments = parser.parse_args()
    limit, ratios = arguments.limit, {}
    for name, about in suite.tables(arguments).drop(suite.WITH_TEXT, errors="ignore").iterrows():
        folder = prepare(arguments, name, about, arguments.without_copies)
        portfolio = portfolio_without(name, arguments)
        ours = race(portfolio, limit, folder, about)
        measure = partial(autogluon, arguments.autogluon, arguments.preset, limit, folder, about)
        theirs = kept(folder / f"{arguments.preset}-{limit}.json", measure)
        ratios[name] = {
            "error / theirs": ours["error"] / theirs["error"],
            "time / limit": ours["seconds"] / limit,
            "their time / limit": theirs["seconds"] / limit,
        }
    suite.show_ratios(ratios)
    print("Tables won:", sum(row["error / theirs"] < 1 for row in ratios.values()))
