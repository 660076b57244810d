"""Time and peak memory of loading and preprocessing a large CSV file.

    python bench/perf/loading.py [ROWS] [ENCODING]

The file has 40 columns of full-precision numbers, 8 of categories, a date and a text that
differs in every row. Another process writes it, so that its memory does not count.
"""

import multiprocessing
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.csv

from tabbench.data.loading import load_table
from tabbench.data.splits import make_splits
from tabbench.fitting.pipeline import prepare
from tabbench.specs import DatasetSpec, PreprocessSpec, SplitSpec
from tabbench.training.machine import peak_memory_mb


def write_file(path: Path, n_rows: int) -> None:
    random = np.random.default_rng(0)
    words = pa.array([f"kind {number}" for number in range(12)])
    columns = {f"number{i}": random.normal(size=n_rows) for i in range(40)}
    columns |= {f"category{i}": words.take(random.integers(12, size=n_rows)) for i in range(8)}
    columns["date"] = random.integers(10_000, 20_000, n_rows).astype("datetime64[D]")
    columns["text"] = np.char.add("customer ", random.permutation(n_rows).astype(str))
    columns["y"] = columns["number0"] + random.normal(size=n_rows) > 0
    pyarrow.csv.write_csv(pa.table(columns), path)


def report(step: str, since: float) -> None:
    peak = peak_memory_mb() * 2**20 / 1e9
    print(f"{step}: {time.process_time() - since:.1f} CPU-seconds, peak so far {peak:.2f} GB")


def main(n_rows: int, encoding: str) -> None:
    with TemporaryDirectory() as folder:
        path = Path(folder, "large.csv")
        writer = multiprocessing.Process(target=write_file, args=(path, n_rows))
        writer.start()
        writer.join()
        print(f"{n_rows:,} rows, {path.stat().st_size / 1e6:.0f} MB")
        started = time.process_time()
        table = load_table(DatasetSpec(path=str(path), target="y"), SplitSpec())
        (split,) = make_splits(table, SplitSpec())
        report(f"load, audit and split {table.fingerprint}", started)
    started = time.process_time()
    prepared = prepare(table, split, PreprocessSpec(scaling="quantile", encoding=encoding))
    prepared.preprocessor.transform(table.features.iloc[split.test])
    report(f"preprocess to {prepared.train.x_num.shape[1]} columns", started)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000, sys.argv[2] if sys.argv[2:] else "onehot")
