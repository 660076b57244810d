"""What serving a saved model costs: one row, reasons for a thousand, and memory on a long file.

serving.py MODEL ROWS.parquet
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd

import tabbench
from tabbench.api.loading import SavedModel
from tabbench.data.loading import read_like

_ROWS, _FILE_ROWS = 50, 100_000


def seconds_each(predict: Callable[[Any], object], rows: list[Any]) -> float:
    seconds = []
    for row in rows * 2:
        started = time.perf_counter()
        predict(row)
        seconds.append(time.perf_counter() - started)
    return median(seconds[len(rows) :])


def one_row(model: SavedModel, rows: pd.DataFrame, file: Path) -> None:
    model.export(file)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, layout = onnxruntime.InferenceSession(str(file), options), model.fitted.layout

    def as_input(cell: Any, kind: str) -> np.ndarray:
        if kind == "categorical":
            return np.array(["" if pd.isna(cell) else str(cell)], object)
        return np.array([pd.Timestamp(cell).timestamp() if kind == "date" else cell], float)

    records = rows.to_dict("records")
    inputs = [
        {c["name"]: as_input(r[c["name"]], c["kind"]) for c in layout["columns"]} for r in records
    ]
    typed = seconds_each(lambda row: model.fitted.predict(read_like(row, layout)), records)
    for way, seconds in {
        "in Python": seconds_each(model.predict, records),
        "by the ONNX file": seconds_each(lambda row: session.run(None, row), inputs),
    }.items():
        print(f"One row {way}: {seconds * 1e3:.2f} ms, {seconds / typed:.3f} of typing it in full")


def peak_memory(model: str, rows: pd.DataFrame, count: int, file: Path) -> int:
    rows.sample(count, replace=True, random_state=0).to_csv(file, index=False)
    command = [sys.executable, "-m", "tabbench", "predict", model, file, "--out", os.devnull]
    # A child would count this process's memory as its own, so a small one starts it.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], capture_output=True, "
        "check=True); print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(subprocess.check_output([sys.executable, "-c", measure, *command]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("rows")
    arguments = parser.parse_args()
    model, rows = tabbench.load(arguments.model), pd.read_parquet(arguments.rows)
    with TemporaryDirectory() as folder:
        one_row(model, rows.sample(_ROWS, random_state=0), Path(folder, "model.onnx"))
        started, some = time.perf_counter(), rows.sample(1000, replace=True, random_state=0)
        model.contributions(some)
        fits = len(model.fitted.pipelines)
        print(
            f"Reasons for 1,000 rows, from {fits} fits: {time.perf_counter() - started:.0f} s",
            flush=True,
        )
        short, long = (
            peak_memory(arguments.model, rows, count, Path(folder, "rows.csv"))
            for count in (_FILE_ROWS, 10 * _FILE_ROWS)
        )
        print(f"Memory of `predict` on ten times {_FILE_ROWS:,} rows: {long / short:.2f} times")
