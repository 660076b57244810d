"""CPU time and peak memory of loading CSV files, against `pandas.read_csv`.

    python bench/perf/loading.py [ROWS] [ENCODING]

Loading means reading, typing, auditing and splitting. It should take at most three times as long
as pandas, or half a second. The large file has ROWS rows of 40 full-precision numbers, 8
categories, a date and a text that differs in every row. It is also preprocessed, which for a
million rows should fit in 2 GB. Each step has a process of its own, so that no other's memory
counts. The exit status is 1 if an aim is missed.
"""

import multiprocessing
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from tabbench.data.loading import load_table
from tabbench.data.splits import make_splits
from tabbench.specs import DatasetSpec, PreprocessSpec, SplitSpec
from tabbench.training.machine import peak_memory_mb

MOST_RATIO, ALWAYS_ENOUGH_SECONDS, MOST_GB = 3, 0.5, 2
WORDS = pa.array([f"kind {number}" for number in range(12)])
random = np.random.default_rng(0)


def large(n_rows: int) -> dict[str, Any]:
    columns = {f"number{i}": random.normal(size=n_rows) for i in range(40)}
    columns |= {f"category{i}": WORDS.take(random.integers(12, size=n_rows)) for i in range(8)}
    columns["date"] = random.integers(10_000, 20_000, n_rows).astype("datetime64[D]")
    columns["text"] = np.char.add("customer ", random.permutation(n_rows).astype(str))
    return columns


def wide(_: int) -> dict[str, Any]:
    return {f"number{i}": random.normal(size=300).round(4) for i in range(2000)}


def counts(n_rows: int) -> dict[str, Any]:
    """Short cells, of which pandas reads the most in a second, a twentieth of them empty."""
    size = n_rows // 5
    return {
        f"count{i}": pa.array(random.integers(100, size=size), mask=random.random(size) < 0.05)
        for i in range(50)
    }


def words(n_rows: int) -> dict[str, Any]:
    return {f"category{i}": WORDS.take(random.integers(12, size=n_rows // 5)) for i in range(30)}


def write_file(path: Path, make: Callable[[int], dict[str, Any]], n_rows: int) -> tuple[int, int]:
    table = pa.table(make(n_rows))
    pyarrow.csv.write_csv(table.append_column("y", [random.random(len(table)) < 0.5]), path)
    return table.shape


def with_pandas(path: Path) -> float:
    started = time.process_time()
    pd.read_csv(path)
    return time.process_time() - started


def with_tabbench(path: Path, encoding: str | None) -> tuple[float, float, float]:
    """Seconds to load and to preprocess, and the peak in GB."""
    started = time.process_time()
    table = load_table(DatasetSpec(path=str(path), target="y"), SplitSpec())
    (split,) = make_splits(table, SplitSpec())
    loading, preprocessing = time.process_time() - started, 0.0
    if encoding:
        from tabbench.fitting.preparing import prepare

        started = time.process_time()
        prepared = prepare(table, split, PreprocessSpec(scaling="quantile", encoding=encoding))
        prepared.preprocessor.transform(table.features.iloc[split.test])
        preprocessing = time.process_time() - started
    return loading, preprocessing, peak_memory_mb() * 2**20 / 1e9


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def main(n_rows: int, encoding: str) -> int:
    missed = False
    for make in (wide, counts, words, large):
        with TemporaryDirectory() as folder:
            path = Path(folder, "table.csv")
            rows, columns = apart(write_file, path, make, n_rows)
            theirs, size = apart(with_pandas, path), path.stat().st_size / 1e6
            ours, preprocessing, peak = apart(with_tabbench, path, encoding * (make is large))
        missed |= ours > max(MOST_RATIO * theirs, ALWAYS_ENOUGH_SECONDS) or peak > MOST_GB
        print(
            f"{make.__name__}: {rows:,} x {columns:,}, {size:.0f} MB. pandas {theirs:.2f} s, "
            f"tabbench {ours:.2f} s ({ours / theirs:.1f} times)"
            f"{f', preprocessing {preprocessing:.1f} s' * bool(preprocessing)}, peak {peak:.2f} GB",
            flush=True,
        )
    return int(missed)


if __name__ == "__main__":
    rows = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    sys.exit(main(rows, sys.argv[2] if sys.argv[2:] else "onehot"))
