"""Whether `race` keeps its time limit on a very long and a very wide CSV file, both synthetic."""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

SHAPES = {"long": (500_000, 20), "wide": (5000, 2000)}


def make_table(rows: int, columns: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    x, shop = random.normal(size=(rows, columns - 1)).round(4), random.integers(50, size=rows)
    signal = x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + x[:, 3:8].mean(axis=1) + np.cos(shop)
    frame = pd.DataFrame(x).add_prefix("x")
    return frame.assign(shop=[f"s{n}" for n in shop], y=signal + random.logistic(size=rows) > 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=[*SHAPES])
    parser.add_argument("--limit", type=int, default=120)
    arguments = parser.parse_args()
    command = [
        sys.executable,
        "-m",
        "tabbench",
        "race",
        "dataset.path=rows.csv",
        "dataset.target=y",
    ]
    command += [f"time_limit={arguments.limit}", "--out", "model"]
    for name in arguments.tables:
        with TemporaryDirectory() as folder:
            make_table(*SHAPES[name]).to_csv(Path(folder) / "rows.csv", index=False)
            started = time.monotonic()
            subprocess.run(command, cwd=folder, check=True)
            print(f"{name}: time / limit {(time.monotonic() - started) / arguments.limit:.2f}\n")
