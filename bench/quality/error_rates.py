"""How often each test calls one of several equal models worse, and the gap that it finds.

    python bench/quality/error_rates.py [SIMULATIONS]

prints the tables of docs/leaderboards.md. As on a leaderboard, the scores choose the best.
"""

import sys
from functools import partial

import numpy as np
from scipy import signal, special

from tabbench.stats import versus_best
from tabbench.stats.bootstrap import resample, time_blocks
from tabbench.stats.metrics import METRICS
from tabbench.stats.significance import ALPHA

MODELS = 2, 7, 23
# Each model's error is this plus noise, scaled so that the gap of two has a deviation of 1.
LEVEL, SCALE = 100, np.sqrt(1 / 2)


def on_one_split(metric, target, predictions, units=None):
    metric = METRICS[metric]
    errors = np.array([metric.error(metric(target, own)) for own in predictions])
    drawn = resample(metric, target, predictions, units)

    def p_values(handicaps):
        scores = errors + handicaps
        return versus_best.over_rows(metric, scores, drawn, scores.argmin())

    return p_values


def rows(random, models, count):
    return on_one_split("mae", np.zeros(count), random.normal(LEVEL, SCALE, (models, count)))


def groups(random, models, count):
    """Of 1 to 19 rows. Half of a gap's variance is common to the group."""
    units = np.repeat(np.arange(count), random.integers(1, 20, count))
    noise = random.normal(size=(models, count))[:, units] + random.normal(size=(models, len(units)))
    return on_one_split("mae", np.zeros(len(units)), LEVEL + noise / 2, units)


def times(random, models, count):
    """Each row's gap has a correlation of 0.8 with the one before."""
    noise = signal.lfilter([0.6], [1, -0.8], random.normal(0, SCALE, (models, count)))
    return on_one_split("mae", np.zeros(count), LEVEL + noise, time_blocks(np.arange(count)))


def classes(random, models, count, metric, positives):
    target = (np.arange(count) < positives).astype(int)
    logits = 2 * target - 1 + random.normal(size=count) + random.normal(size=(models, count))
    return on_one_split(metric, target, special.expit(np.stack([-logits, logits], axis=2)))


def heavy_tails(random, models, count):
    noise = random.standard_t(3, count) + random.standard_t(3, (models, count))
    return on_one_split("rmse", np.zeros(count), noise)


def folds(random, models, count):
    """One cross-validation, whose folds have the correlation that Nadeau and Bengio assume."""
    shared = random.normal(0, SCALE / np.sqrt(count - 1), models)
    errors = shared + random.normal(0, SCALE, (count, models))

    def p_values(handicaps):
        scores = errors + handicaps
        return versus_best.over_folds(scores, 1 / (count - 1), scores.mean(axis=0).argmin())

    return p_values


def datasets(random, models, count, skewed=False):
    noise = (random.exponential if skewed else random.normal)(size=(count, models))

    def p_values(handicaps):
        errors = (LEVEL + SCALE * noise + handicaps)[:, :, None]
        gaps = (errors - errors.mT) / np.maximum(errors, errors.mT)
        return versus_best.over_datasets(gaps, (gaps > 0).sum(axis=(0, 2)).argmin())

    return p_values


WITH_GAPS = {
    "500 rows": partial(rows, count=500),
    "30 groups": partial(groups, count=30),
    "500 rows in time": partial(times, count=500),
    "5 folds": partial(folds, count=5),
    "10 folds": partial(folds, count=10),
    "16 datasets": partial(datasets, count=16),
    "50 datasets": partial(datasets, count=50),
}
HARDER = {
    "30 rows, accuracy": partial(classes, count=30, metric="accuracy", positives=15),
    "100 rows, 10 positive, ROC AUC": partial(classes, count=100, metric="roc_auc", positives=10),
    "100 rows, heavy tails, RMSE": partial(heavy_tails, count=100),
    "12 datasets, skewed errors": partial(datasets, count=12, skewed=True),
}


def false_alarms(case, models, simulations, hopeless=0):
    """The share of simulations in which any of the equal models is called worse."""
    random = np.random.default_rng(models)
    handicaps = np.repeat([0, 50], [models, hopeless])
    found = (case(random, models + hopeless)(handicaps)[:models] for _ in range(simulations))
    return np.mean([(p_values < ALPHA).any() for p_values in found])


def detectable_gap(case, models, simulations):
    """How far one model must trail all the others to be called worse four times in five."""
    random, last = np.random.default_rng(models), np.arange(models) == models - 1
    tests = [case(random, models) for _ in range(simulations)]
    low, high = 0.02, 20
    while high > 1.03 * low:
        gap = np.sqrt(low * high)
        is_found = np.mean([p_values(gap * last)[-1] < ALPHA for p_values in tests]) >= 0.8
        low, high = (low, gap) if is_found else (gap, high)
    return high


def main(simulations=500):
    for name, case in (WITH_GAPS | HARDER).items():
        cells = [f"{false_alarms(case, models, simulations):.1%}" for models in MODELS]
        if name in WITH_GAPS:
            cells += [f"{detectable_gap(case, models, simulations // 5):.2g}" for models in MODELS]
        print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
