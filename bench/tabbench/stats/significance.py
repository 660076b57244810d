"""The statistical tests, as functions of plain arrays.

They avoid `scipy.stats`, whose import would take a third of a leaderboard's time. The test suite
checks them against it.
"""

import numpy as np
from scipy import special

ALPHA = 0.05
_MOST_EXACT = 50


def friedman(wins: np.ndarray, met: np.ndarray) -> float:
    """Test whether all models are alike, given `Grid.wins` and `Grid.met`. Return the p-value.

    This is Skillings and Mack's form, which allows absent runs. On a complete table it is
    Friedman's test with the correction for ties.
    """
    present = met.any(axis=2)
    sizes = present.sum(axis=1).clip(min=2)
    centred_ranks = (met / 2 - wins).sum(axis=2) / np.sqrt(sizes + 1)[:, None]
    variances = np.square(centred_ranks).sum(axis=1) / (sizes - 1)
    covariance = np.diag(variances @ present) - (present.T * variances / sizes) @ present
    freedom = np.linalg.matrix_rank(covariance, rtol=1e-9, hermitian=True)
    totals = centred_ranks.sum(axis=0)
    statistic = totals @ np.linalg.pinv(covariance, rtol=1e-9, hermitian=True) @ totals
    return float(special.chdtrc(freedom, max(statistic, 0))) if freedom else 1.0


def signed_ranks(gaps: np.ndarray) -> np.ndarray:
    """Ranks by size, with the gaps' signs. Equal sizes share a rank; zeros and NaN are dropped."""
    gaps = gaps[np.abs(gaps) > 0]
    _, position, counts = np.unique(np.abs(gaps), return_inverse=True, return_counts=True)
    return np.sign(gaps) * (np.cumsum(counts) - (counts - 1) / 2)[position]


def wilcoxon(gaps: np.ndarray) -> float:
    """Return the two-sided signed-rank p-value: exact up to 50 gaps, even with ties."""
    ranks = signed_ranks(gaps)
    if len(ranks) > _MOST_EXACT:
        return float(2 * special.ndtr(-abs(ranks.sum()) / np.linalg.norm(ranks)))
    doubled = (2 * np.abs(ranks)).astype(int)  # shared ranks end in a half
    # Probability of each sum of positive ranks, under random signs.
    chances = np.zeros(doubled.sum() + 1)
    chances[0] = 0.5 ** len(ranks)
    for rank in doubled:
        chances[rank:] += chances[:-rank]
    smaller_side = min(doubled[ranks > 0].sum(), doubled[ranks < 0].sum())
    return min(1.0, 2 * chances[: smaller_side + 1].sum())


def smallest_wilcoxon_p(counts: np.ndarray) -> np.ndarray:
    """The p-value if one model won on every one of `counts` datasets."""
    return np.minimum(1, 2.0 ** (1 - counts))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's correction for testing several things at once. NaN marks a test not made."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)


def corrected_standard_error(values: np.ndarray, test_to_train: float) -> float:
    """The standard error of a mean over overlapping folds (Nadeau and Bengio, 2003)."""
    return float(np.sqrt((1 / len(values) + test_to_train) * np.var(values, ddof=1)))


def t_test(difference: float, standard_error: float, freedom: float) -> float:
    if standard_error < 1e-12:
        return float(abs(difference) < 1e-12)
    return float(2 * special.stdtr(freedom, -abs(difference) / standard_error))


def corrected_t_test(differences: np.ndarray, test_to_train: float) -> float:
    error = corrected_standard_error(differences, test_to_train)
    return t_test(differences.mean(), error, len(differences) - 1)


def corrected_interval(values: np.ndarray, test_to_train: float) -> np.ndarray:
    reach = special.stdtrit(len(values) - 1, 1 - ALPHA / 2)
    error = corrected_standard_error(values, test_to_train)
    return values.mean() + np.array([-reach, reach]) * error


def welch_test(first: np.ndarray, second: np.ndarray) -> float:
    sizes = np.array([len(first), len(second)])
    variances = np.array([first.var(ddof=1), second.var(ddof=1)]) / sizes
    total = variances.sum()
    freedom = 1 / (np.square(variances / total) / (sizes - 1)).sum() if total else 1
    return t_test(first.mean() - second.mean(), np.sqrt(total), freedom)
