"""P-values for each model's gap to the best, corrected for choosing the best by those scores.

Any two models might have come first and last, so a gap is compared with those of all pairs. Rivals
are tested from the clearest gap down. Once one is found worse, its pairs no longer count, as in
Hansen, Lunde and Nason's model confidence set (2011). So very weak models cost no power.

Each function returns a p-value for each of the K models, with NaN for the best and for any model
that cannot be tested.
"""

from collections.abc import Callable
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from scipy import special

from tabbench.stats import significance
from tabbench.stats.bootstrap import Resampled
from tabbench.stats.metrics import Metric
from tabbench.stats.significance import ALPHA

FEWEST_DATASETS = 6  # with five, one of two equal models wins them all 1 time in 16
_MOST_ENUMERATED, _RANDOM_SIGNS = 14, 8192
# With fewer degrees of freedom, resamples cannot estimate how the pairs' gaps correlate.
_FREEDOM_TO_RESAMPLE = 50
# These are tested as squares: the root hides how much a large error depends on a few rows.
_ROOTS = ("rmse", "rmsle")


def over_rows(metric: Metric, scores: np.ndarray, drawn: Resampled, best: int) -> np.ndarray:
    """Test on one split, given (K,) scores and the same models' scores on resampled rows."""
    power, freedom = 2 if metric.name in _ROOTS else 1, drawn.freedom
    gaps, noise = scores**power - scores[best] ** power, drawn.scores**power
    noise -= noise.mean(axis=1, keepdims=True)
    errors = (noise - noise[best]).std(axis=1) * np.sqrt(1 + 1 / freedom)
    # Makes the tolerances independent of the metric's unit.
    unit = np.nanmax(np.abs(scores) ** power) or 1
    pairs = zip(gaps / unit, errors / unit, strict=True)
    alone = np.array([significance.t_test(gap, error, freedom) for gap, error in pairs])
    sizes = -special.ndtri(alone / 2)

    def chance(model: int, others: list[int]) -> np.ndarray:
        own = noise[others] - noise[model]
        return own / own.std(axis=1, keepdims=True).clip(min=1e-12 * unit)

    field = _field(alone, sizes, best)
    if freedom < _FREEDOM_TO_RESAMPLE:
        return _step_down(alone, field)
    return _step_down(alone, field, _shares(_largest_gaps(chance, field), sizes[field[1:]]))


def over_folds(scores: np.ndarray, test_to_train: float, best: int) -> np.ndarray:
    """Test on (folds, K) scores, by a t-test: folds share rows, so they cannot be resampled."""
    alone = np.full(scores.shape[1], np.nan)
    for model, gaps in enumerate(scores.T - scores[:, best]):
        if len(shared := gaps[~np.isnan(gaps)]) > 1:
            alone[model] = significance.corrected_t_test(shared, test_to_train)
    return _step_down(alone, _field(alone, -alone, best))


def over_datasets(gaps: np.ndarray, best: int) -> np.ndarray:
    """Test on (D, K, K) gaps, by Wilcoxon's test. NaN where no outcome could be significant."""
    gaps = gaps[~np.isnan(gaps[:, best]).all(axis=1)]  # the others say nothing of the best
    if len(gaps) < FEWEST_DATASETS:
        return np.full(gaps.shape[1], np.nan)
    rivals, ranks, signs = gaps[:, :, best].T, _unit_ranks(gaps), _signs(len(gaps))
    met = (~np.isnan(rivals)).sum(axis=1)
    alone = np.where(met >= FEWEST_DATASETS, list(map(significance.wilcoxon, rivals)), np.nan)
    sizes = np.abs(ranks[:, best].sum(axis=1))
    field = _field(alone, sizes, best)
    # Flip a dataset's sign for all pairs at once, to keep the correlation between models.
    largest = _largest_gaps(lambda model, others: ranks[model, others] @ signs, field)
    p_values = _step_down(alone, field, _shares(largest, sizes[field[1:]]))

    if close := [model for model in field if p_values[model] >= ALPHA]:
        # The statistic and the p-value that losing on every dataset would give.
        count = met[close]
        size = np.sqrt(1.5 * count * (count + 1) / (2 * count + 1))
        shares = _shares(largest[[len(close) - 1]], size)
        least = _corrected(significance.smallest_wilcoxon_p(count), len(close), shares)
        p_values[close] = np.where(least < ALPHA, p_values[close], np.nan)
    return p_values


def _unit_ranks(gaps: np.ndarray) -> np.ndarray:
    """(K, K, D): each pair's signed ranks, scaled so that their sum has variance 1 by chance."""
    sizes = pd.DataFrame(np.abs(np.where(gaps == 0, np.nan, gaps)).reshape(len(gaps), -1))
    ranks = np.nan_to_num(np.sign(gaps) * sizes.rank().to_numpy().reshape(gaps.shape))
    return np.moveaxis(ranks / np.linalg.norm(ranks, axis=0).clip(min=1), 0, 2)


@cache
def _signs(count: int) -> np.ndarray:
    """Return signs as (count, draws): random, or all patterns up to a flip if they are few."""
    if count > _MOST_ENUMERATED:
        return np.random.RandomState(0).choice([1.0, -1.0], (count, _RANDOM_SIGNS))
    return np.array([(1.0, *rest) for rest in product([1, -1], repeat=count - 1)]).T


def _field(alone: np.ndarray, sizes: np.ndarray, best: int) -> list[int]:
    """List the best model, then those that can be tested, with the clearest gap last."""
    order = np.argsort(sizes, kind="stable").tolist()
    return [best, *(model for model in order if model != best and not np.isnan(alone[model]))]


def _largest_gaps(chance: Callable[[int, list[int]], np.ndarray], field: list[int]) -> np.ndarray:
    """(rivals, draws): the largest chance gap among the models of `field` up to each rival.

    `chance` draws a model's standardised gaps to some others, as (others, draws).
    """
    own = [np.abs(chance(field[end], field[:end])).max(axis=0) for end in range(1, len(field))]
    return np.maximum.accumulate(own) if own else np.empty((0, 1))


def _shares(largest: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.mean(largest >= sizes[:, None] - 1e-9, axis=1)


def _step_down(alone: np.ndarray, field: list[int], shares: np.ndarray | float = 1) -> np.ndarray:
    """Correct the single-pair p-values `alone`, from the clearest gap down."""
    own = _corrected(alone[field[1:]], np.arange(1, len(field)), shares)
    p_values = np.full(len(alone), np.nan)
    # A lead over every rival must pass each pair's test, and so needs no correction. That verdict
    # thus rests on the pairs alone, and on no random draw.
    over_all = alone[field[1:]].max(initial=0)
    p_values[field[1:]] = np.maximum.accumulate(own[::-1])[::-1].clip(
        max=over_all if over_all < ALPHA else 1
    )
    return p_values


def _corrected(
    alone: np.ndarray, rivals: np.ndarray | int, shares: np.ndarray | float
) -> np.ndarray:
    """Return `shares` as p-values, kept between `alone` and Bonferroni's bound for all pairs."""
    return np.clip(shares, alone, alone * rivals * (rivals + 1) / 2)
