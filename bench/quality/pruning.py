"""What pruning saves, and how often it stops the trial that would have won.

Random trials are fitted to their end once. The pruner then follows their curves in twenty orders.

    pruning.py FOLDER --model lightgbm --trials 30
"""

import argparse
from dataclasses import replace

import numpy as np
import suite

from tabbench.api.arguments import compose
from tabbench.data.loading import load_table
from tabbench.data.splits import make_splits
from tabbench.fitting.method import fit_method
from tabbench.specs.method import varied
from tabbench.specs.space import current_values, search_space
from tabbench.store.study import Trial, best_of
from tabbench.tuning.pruning import Pruner
from tabbench.tuning.sampling import Sampler


def whole_trials(arguments: argparse.Namespace, name: str) -> list[tuple[Trial, list[float]]]:
    """Each trial, with its validation error after every epoch."""
    about = suite.index(arguments).loc[name]
    data = {"path": str(arguments.folder / f"{name}.parquet"), **about[["target", "task"]]}
    tune = {"trials": arguments.trials, "sampler": "random"}
    settings = compose({"model": arguments.model, "threads": 1, "dataset": data, "tune": tune}, ())
    table = load_table(settings.dataset, settings.split)
    (split,) = make_splits(table, settings.split)
    sampler = Sampler(search_space(settings), current_values(settings), settings.tune)
    metric, trials, curves = settings.metric_on(table), [], []
    while len(trials) < arguments.trials and (trial := sampler.propose(trials)):
        (fit,) = fit_method(varied(settings, trial.settings), table, split).fits
        curves.append([metric.error(row["val_score"]) for row in fit.history.curve])
        loss = curves[-1][(fit.history.best_epoch or 1) - 1]
        trials.append(replace(trial, state="complete", loss=loss, seconds=fit.seconds))
    return list(zip(trials, curves, strict=True))


def replay(trials: list[tuple[Trial, list[float]]], seed: int) -> list[float]:
    """The winner's error and the time, as ratios to a search without pruning."""
    complete, seconds = [], 0.0
    for number in [0, *1 + np.random.RandomState(seed).permutation(len(trials) - 1)]:
        (trial, curve), pruner = trials[number], Pruner(complete)
        stop = next((n for n, error in enumerate(curve, 1) if pruner.gives_up_after(error)), None)
        seconds += trial.seconds * (stop or len(curve)) / len(curve)
        if stop is None:
            complete.append(replace(trial, curve=pruner.curve))
    unpruned = [trial for trial, _ in trials]
    return [
        best_of(complete).loss / best_of(unpruned).loss,
        seconds / sum(t.seconds for t in unpruned),
    ]


if __name__ == "__main__":
    parser = suite.parser_for(__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--trials", type=int, default=30)
    arguments = parser.parse_args()
    tables = (whole_trials(arguments, name) for name in arguments.tables or suite.FOR_CHOOSING)
    ratios = np.array([replay(trials, seed) for trials in tables for seed in range(20)])
    error, time = np.exp(np.log(ratios).mean(axis=0))
    print(f"error {error:.4f}, time {time:.2f}, winner lost in {np.mean(ratios[:, 0] > 1):.0%}")
