"""Runs over a folder of real tables, for measuring what a setting gains.

The folder holds NAME.parquet for each row of its index.csv, which has the columns `name`,
`target`, `task` and `rows`.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

import tabbench
from tabbench.api.running import Runs
from tabbench.stats.metrics import METRICS
from tabbench.store.result import Result

FOR_CHOOSING = [
    *("credit_g", "qsar_biodeg", "seismic_bumps", "steel_plates_faults", "students_dropout"),
    *("abalone", "concrete_strength", "seattle_building_energy"),
]
WITH_TEXT = ["clothing_reviews"]


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="of tables, with their index.csv")
    parser.add_argument("--results", type=Path, default=Path("results/quality"))
    parser.add_argument("--tables", nargs="*", help="only these")
    parser.add_argument("--most-rows", type=int, default=15_000)
    return parser


def index(arguments: argparse.Namespace) -> pd.DataFrame:
    return pd.read_csv(arguments.folder / "index.csv", index_col="name").sort_values("rows")


def tables(arguments: argparse.Namespace) -> pd.DataFrame:
    if arguments.tables:
        return index(arguments).loc[arguments.tables]
    return index(arguments).query("rows <= @arguments.most_rows")


def keys_in(text: str) -> dict[str, Any]:
    """Of words such as `trainer.lr=0.01 refit=true`."""
    return {key: yaml.safe_load(value) for key, value in (word.split("=") for word in text.split())}


def run(arguments: argparse.Namespace, name: str, model: str, **keys: Any) -> tuple[Runs, float]:
    """On one thread, with the CPU seconds that it took when it was first made."""
    table = index(arguments).loc[name]
    keys = {"dataset.task": table["task"], "threads": 1, "save_model": False} | keys
    path, started = arguments.folder / f"{name}.parquet", time.process_time()
    runs = tabbench.run(model, path, table["target"], results_dir=arguments.results, settings=keys)
    clock = runs.folder / "cpu_seconds.json"
    if not clock.exists():
        clock.write_text(json.dumps(time.process_time() - started))
    return runs, json.loads(clock.read_text())


def error(result: Result, part: str = "test") -> float:
    """1 - ROC AUC, log loss or RMSE, by task."""
    return METRICS[result.metric].error(result.scores[part][result.metric])


def show_ratios(rows: dict[str, dict[str, float]]) -> None:
    ratios = pd.DataFrame(rows).T
    ratios.loc["geometric mean"] = np.exp(np.log(ratios).mean())
    print(ratios.round(3).to_string(), flush=True)


def show_means(rows: dict[str, dict[str, float]]) -> None:
    values = pd.DataFrame(rows).T
    values.loc["mean"] = values.mean()
    print(values.round(3).to_string(), flush=True)
