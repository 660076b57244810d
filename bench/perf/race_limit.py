"""Whether `race` keeps its time limit on very long and very wide tables, all made up.

Beside it, one LightGBM gets the same time and cores. Both are scored on new rows.
"""

import argparse
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import psutil
from sklearn.metrics import roc_auc_score

import tabbench
from tabbench.training.machine import allocated_threads

sys.path.insert(0, str(Path(__file__).parents[1] / "quality"))
import one_lightgbm

# Rows, columns and seconds.
SHAPES = {"huge": (5_000_000, 30, 300), "long": (3_000_000, 20, 30), "wide": (70_000, 784, 30)}


def make_table(rows: int, columns: int, seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    x, shop = random.normal(size=(rows, columns - 1)).round(4), random.integers(50, size=rows)
    signal = x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + x[:, 3:8].mean(axis=1) + np.cos(shop)
    frame, shops = pd.DataFrame(x).add_prefix("x"), [f"s{n}" for n in range(50)]
    y = signal + random.logistic(size=rows) > 0
    return frame.assign(shop=pd.Categorical.from_codes(shop, shops), y=y)


def race(folder: str, limit: int) -> tuple[float, int]:
    """Its seconds, and the most bytes that all its processes held at once."""
    command = [sys.executable, "-m", "tabbench", "race", "dataset.path=rows.parquet"]
    command += ["dataset.target=y", f"time_limit={limit}", "--out", "model"]
    started, process, peak = time.monotonic(), psutil.Popen(command, cwd=folder), 0
    while process.poll() is None:
        with suppress(psutil.Error, subprocess.TimeoutExpired):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_full_info().pss for member in family))
            process.wait(0.5)
    return time.monotonic() - started, peak


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=[*SHAPES])
    for name in parser.parse_args().tables:
        rows, columns, limit = SHAPES[name]
        with TemporaryDirectory() as folder:
            make_table(rows, columns, 0).to_parquet(file := Path(folder, "rows.parquet"))
            seconds, peak = race(folder, limit)
            new = make_table(rows // 20, columns, 1)
            ours = tabbench.load(Path(folder, "model")).predict_proba(new)[:, 1]
            given = pd.read_parquet(file), new, "y", "binary", limit, allocated_threads()
            theirs = one_lightgbm.predictions(*given)["True"]
        errors = [1 - roc_auc_score(new["y"], output) for output in (ours, theirs)]
        print(
            f"{name}: time / limit {seconds / limit:.2f}, {peak / 1e9:.1f} GB, "
            f"error / one LightGBM's {errors[0] / errors[1]:.3f}\n",
            flush=True,
        )
