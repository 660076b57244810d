"""Compare candidates for a model's defaults, on the eight tables for choosing.

Test rows are dropped first. A candidate is scored on a share of the rest that it neither trained
nor stopped on: the score at the best epoch would favour whichever learning curve is noisiest.

    defaults.py FOLDER --model mlp --candidate trainer.patience=8 --candidate trainer.lr=3e-3
"""

import argparse
import time

import numpy as np
import pandas as pd
import suite

from tabbench.api.arguments import compose
from tabbench.data.loading import load_table
from tabbench.data.splits import Split, make_splits
from tabbench.fitting.method import fit_method
from tabbench.models.loading.factory import model_factory


def measure(arguments: argparse.Namespace, name: str, candidate: str) -> pd.Series:
    """The geometric means over the seeds."""
    about, path = suite.index(arguments).loc[name], arguments.folder / f"{name}.parquet"
    keys = {"model": arguments.model, "threads": 1, "dataset.path": str(path)}
    keys |= {"dataset.target": about["target"], "dataset.task": about["task"]}
    keys |= suite.keys_in(candidate)
    settings = compose(keys, ())
    model_factory(settings)  # the imports
    table = load_table(settings.dataset, settings.split)
    (outer,) = make_splits(table, settings.split)
    metric, found = settings.metric_on(table), []
    for seed in range(arguments.seeds):
        rows = np.random.default_rng(seed).permutation(np.union1d(outer.train, outer.val))
        scored, val, train = map(np.sort, np.split(rows, [len(rows) // 4, len(rows) * 2 // 5]))
        started = time.process_time()
        split = Split("holdout", 0, train, val, rows[:0])
        fitted = fit_method(settings.updated({"seed": seed}), table, split)
        seconds = time.process_time() - started
        output = fitted.predictor.predict(table.features.iloc[scored])
        error = metric.error(metric(table.target[scored], output))
        loss = metric.tiebreak(table.target[scored], output)
        found.append({"error": error, "loss": loss, "seconds": seconds})
    return np.exp(np.log(pd.DataFrame(found)).mean())


if __name__ == "__main__":
    parser = suite.parser_for(__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--candidate", action="append", default=[], help="KEY=VALUE ...")
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    names, present = arguments.tables or suite.FOR_CHOOSING, None
    for candidate in ["", *arguments.candidate]:
        own = pd.DataFrame({name: measure(arguments, name, candidate) for name in names}).T
        present = own if present is None else present
        ratios = own / present
        means = np.exp(np.log(ratios).mean())
        print(
            f"{arguments.model} {candidate}: error {means['error']:.3f}, log loss or RMSE "
            f"{means['loss']:.3f}, {own['seconds'].sum():.0f} CPU seconds; "
            f"error by table {ratios['error'].round(2).tolist()}",
            flush=True,
        )
