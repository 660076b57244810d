"""Tune with and without pruning, and compare the CPU time and the winners.

    python bench/perf/pruning.py model=lightgbm,mlp dataset=adult tune.trials=40

It takes the overrides of `tabbench sweep`; `tune.seed=0,1,2` repeats each pair of studies.
Each winner is fitted under `seeds` seeds. The spread of those fits is the noise against which
to read the difference in validation score.
"""

import sys
import time
from statistics import mean, stdev

from tabbench.config.catalog import Catalog
from tabbench.config.compose import compose_settings
from tabbench.config.overrides import parse_override
from tabbench.data.loading import load_table
from tabbench.data.splits import Split, make_splits
from tabbench.data.table import Table
from tabbench.fitting.pipeline import fit_pipeline
from tabbench.models.factory import model_factory
from tabbench.specs import Settings
from tabbench.tuning.search import tune

DEFAULTS = ["model=lightgbm,mlp", "tune.trials=40", "seeds=3", "threads=1", "device=cpu"]


def measure(settings: Settings, table: Table, split: Split) -> float:
    """Print one study's line, and return its CPU seconds."""
    started = time.process_time()
    tuned = tune(settings, table, split)
    seconds = time.process_time() - started

    metric = settings.metric_on(table)
    val, test = [], []
    for seed in range(settings.seed, settings.seed + settings.seeds):
        fit = fit_pipeline(tuned.settings.updated({"seed": seed}), table, split, lambda *_: None)
        for scores, rows in (val, split.val), (test, split.test):
            predictions = fit.pipeline.predict(table.features.iloc[rows])
            scores.append(metric(table.target[rows], predictions))
    pruned = sum(trial.state == "pruned" for trial in tuned.trials)
    print(
        f"  {pruned:3} of {len(tuned.trials)} pruned, {seconds:6.1f} CPU s; {metric.name} of the "
        f"first trial {tuned.trials[0].val_score:.4f}, the best {tuned.best.val_score:.4f}; "
        f"refitted: validation {spread(val)}, test {spread(test)} (first seed {test[0]:.4f})",
        flush=True,
    )
    return seconds


def spread(scores: list[float]) -> str:
    return f"{mean(scores):.4f}" + (f" ± {stdev(scores):.4f}" if len(scores) > 1 else "")


def main(words: list[str]) -> None:
    overrides = [parse_override(word) for word in [*DEFAULTS, *words]]
    for settings in compose_settings(overrides, Catalog()):
        table = load_table(settings.dataset, settings.split)
        split = make_splits(table, settings.split)[0]
        model_factory(settings)  # neither study pays for the imports
        print(f"{settings.about.name} on {table.name}, tune.seed={settings.tune.seed}", flush=True)
        with_pruning, without = (
            measure(settings.updated({"tune.prune": prune}), table, split)
            for prune in (True, False)
        )
        print(f"  pruning is {without / with_pruning:.1f} times as fast", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
