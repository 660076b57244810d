"""Peak memory of the retrieval models when they predict against a long training table.

    python bench/perf/retrieval_memory.py [MODEL ...] [--rows N] [--queries N] [--columns N]

Each model runs in a process of its own, so its peak includes Python, PyTorch and the table. The
weights are untrained, which changes no tensor's size. Exits with 1 if a peak exceeds 4 GB.
"""

import argparse
import multiprocessing
import sys
import time

import numpy as np
import torch
from hydra.utils import get_class

from tabbench.config.catalog import Catalog
from tabbench.config.compose import compose_settings
from tabbench.config.overrides import parse_override
from tabbench.data.encoded import Rows, Schema
from tabbench.training.batch import Batch
from tabbench.training.loop import predict
from tabbench.training.machine import peak_memory_mb

LIMIT_GB = 4


def random_rows(n_rows: int, n_columns: int, seed: int) -> Batch:
    x = np.random.default_rng(seed).standard_normal((n_rows, n_columns), dtype=np.float32)
    rows = Rows(x, np.empty((n_rows, 0), dtype=np.int64), (x[:, 0] > 0).astype(np.int64))
    return Batch.from_rows(rows, "cpu")


def measure(model: str, n_rows: int, n_queries: int, n_columns: int) -> tuple[float, float]:
    """The process's peak in GB, and the prediction's CPU seconds."""
    torch.manual_seed(0)
    overrides = [parse_override(f"model={model}"), parse_override("dataset=iris")]
    (settings,) = compose_settings(overrides, Catalog())
    arguments = dict(settings.model)
    schema = Schema(n_columns, n_columns, (), n_classes=2)
    network = get_class(arguments.pop("_target_")).from_schema(schema, **arguments)
    network.setup(random_rows(n_rows, n_columns, 0), network.recipe(settings.trainer, n_rows))

    started = time.process_time()
    probabilities = predict(network, random_rows(n_queries, n_columns, 1))
    seconds = time.process_time() - started
    torch.testing.assert_close(probabilities.sum(1), torch.ones(n_queries))
    return peak_memory_mb() * 2**20 / 1e9, seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=["modernnca", "tabr", "protogate"])
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--queries", type=int, default=2500)
    parser.add_argument("--columns", type=int, default=20)
    options = parser.parse_args()
    sizes = options.rows, options.queries, options.columns

    print("{:,} training rows, {:,} queries, {} columns".format(*sizes))
    print(f"All their distances at once would take {options.rows * options.queries * 4e-9:.1f} GB.")
    print(f"{'model':<18}{'peak GB':>8}{'CPU s':>8}")
    peaks = []
    for model in options.models:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            peak, seconds = pool.apply(measure, (model, *sizes))
        print(f"{model:<18}{peak:>8.2f}{seconds:>8.1f}", flush=True)
        peaks.append(peak)
    return int(max(peaks) > LIMIT_GB)


if __name__ == "__main__":
    sys.exit(main())
