"""Every model on wide, many-class and many-level tables, under a cap on memory. Linux only.

    python bench/perf/large_tables.py [MODEL ...] [--tables NAME,NAME] [--cap GB] [--set KEY=VALUE]

A model is fitted under a short time limit, predicts and is saved, in a process of its own. It must
finish, or say what is too large. Exits with 1 if one does neither. TabPFN and TabICL need weights.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import psutil
import skops.io  # noqa: F401 - imported once here, and not by each child

from tabbench.config.catalog import Catalog
from tabbench.config.compose import compose_settings
from tabbench.config.overrides import parse_override
from tabbench.data.loading import table_from_frame
from tabbench.data.splits import make_splits
from tabbench.errors import TabbenchError
from tabbench.fitting.method import fit_method
from tabbench.models.loading.factory import is_installed, model_factory
from tabbench.specs import DatasetSpec, SplitSpec
from tabbench.training.machine import peak_memory_mb, reset_peak_memory

# Rows, numeric columns, categorical columns, levels of each, and classes.
TABLES = {
    "wide": (300, 2000, 0, 0, 2),
    "widest": (300, 19_999, 0, 0, 2),
    "classes": (10_000, 5, 0, 0, 1000),
    "levels": (5000, 2, 50, 1000, 2),
    "both": (5000, 2, 20, 1000, 500),
}


def make_table(n_rows, n_numeric, n_categorical, n_levels, n_classes):
    random = np.random.default_rng(0)
    numbers = pd.DataFrame(random.normal(size=(n_rows, n_numeric))).add_prefix("x")
    words = {f"c{i}": random.integers(n_levels, size=n_rows) for i in range(n_categorical)}
    frame = numbers.assign(**{name: pd.Categorical(codes) for name, codes in words.items()})
    ranks = (frame["x0"] + random.normal(size=n_rows)).argsort().argsort().to_numpy()
    spec = DatasetSpec(source="frame", task="binary" if n_classes == 2 else "multiclass")
    return table_from_frame(frame, ranks * n_classes // n_rows, spec, as_given=True)


def attempt(settings, table, options, pipe):
    """The cap is on address space, less what the libraries have mapped and never touched."""
    memory = psutil.Process().memory_info()
    cap = int(options.cap * 1e9) + memory.vms - memory.rss
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    resource.setrlimit(resource.RLIMIT_CPU, (options.patience, options.patience))
    reset_peak_memory()
    (split,) = make_splits(table, SplitSpec())
    try:
        predictor = fit_method(settings, table, split).predictor
        with TemporaryDirectory() as folder:
            predictor.save(Path(folder, "model"))
            saved = sum(file.stat().st_size for file in Path(folder).rglob("*"))
        ending = f"done, saves {saved / 1e6:,.0f} MB"
    except TabbenchError as error:
        ending = f"says: {error}"
    except Exception as error:
        ending = f"FAILS: {type(error).__name__}: {str(error)[:100]}"
    pipe.send((peak_memory_mb() * 2**20 / 1e9, time.process_time(), ending))


def main() -> int:
    catalog, fork = Catalog(), multiprocessing.get_context("fork")
    models = [name for name in catalog.options("model") if not name.endswith("_paper")]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=models)
    parser.add_argument("--tables", default=",".join(TABLES))
    parser.add_argument("--cap", type=float, default=4, help="GB")
    parser.add_argument("--patience", type=int, default=30, help="CPU seconds until it is killed")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    words = f"model={','.join(options.models)}", "dataset=iris", "device=cpu", "threads=1"
    words += "trainer.max_epochs=1", "trainer.time_limit=2", *options.set
    methods = compose_settings(list(map(parse_override, words)), catalog)
    methods = [settings for settings in methods if is_installed(settings.about)]
    for settings in methods:
        model_factory(settings)

    print(f"{'table':<9}{'model':<15}{'peak GB':>8}{'CPU s':>7}  ending")
    failures = 0
    for name in options.tables.split(","):
        table = make_table(*TABLES[name])
        for settings in methods:
            receiver, sender = fork.Pipe(duplex=False)
            child = fork.Process(target=attempt, args=(settings, table, options, sender))
            child.start()
            child.join()
            killed = np.nan, np.nan, f"FAILS: ended by signal {-child.exitcode}"
            peak, seconds, ending = receiver.recv() if receiver.poll() else killed
            print(
                f"{name:<9}{settings.about.name:<15}{peak:>8.2f}{seconds:>7.1f}  {ending}",
                flush=True,
            )
            failures += ending.startswith("FAILS")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
