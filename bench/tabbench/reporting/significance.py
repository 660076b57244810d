"""The statistical tests, as functions of plain arrays."""

import numpy as np
import scipy  # loads its slow `stats` only when a test is made

ALPHA = 0.05


def friedman(wins: np.ndarray, met: np.ndarray) -> float:
    """The p-value that all models are alike, from (D, K, K) wins and meetings.

    Skillings and Mack's form, which allows gaps. On a complete table it is Friedman's test with
    the correction for ties.
    """
    present = met.any(axis=2)
    sizes = present.sum(axis=1).clip(min=2)
    centred_ranks = (met / 2 - wins).sum(axis=2) / np.sqrt(sizes + 1)[:, None]
    variances = np.square(centred_ranks).sum(axis=1) / (sizes - 1)
    covariance = np.diag(variances @ present) - (present.T * variances / sizes) @ present
    freedom = np.linalg.matrix_rank(covariance, rtol=1e-9, hermitian=True)
    totals = centred_ranks.sum(axis=0)
    statistic = totals @ np.linalg.pinv(covariance, rtol=1e-9, hermitian=True) @ totals
    return float(scipy.stats.chi2.sf(statistic, freedom)) if freedom else 1.0


def wilcoxon(gaps: np.ndarray) -> float:
    """The two-sided signed-rank test. Zeros and NaN are dropped."""
    gaps = gaps[np.abs(gaps) > 0]
    if not len(gaps):
        return 1.0
    # Left to choose, SciPy meets equal gaps with a permutation test that takes seconds.
    return float(scipy.stats.wilcoxon(gaps, method="exact" if len(gaps) <= 50 else "approx").pvalue)


def wilcoxon_leaning(gaps: np.ndarray) -> float:
    """The sum of the signed ranks, whose sign says which side the test favours."""
    gaps = gaps[np.abs(gaps) > 0]
    return float(np.sign(gaps) @ scipy.stats.rankdata(np.abs(gaps)))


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
    """Of a mean over folds, allowing for their shared training rows (Nadeau and Bengio, 2003)."""
    return float(np.sqrt((1 / len(values) + test_to_train) * np.var(values, ddof=1)))


def t_test(difference: float, standard_error: float, freedom: float) -> float:
    if abs(difference) < 1e-12 and standard_error < 1e-12:
        return 1.0
    return (
        float(2 * scipy.stats.t.sf(abs(difference) / standard_error, freedom))
        if standard_error
        else 0
    )


def corrected_t_test(differences: np.ndarray, test_to_train: float) -> float:
    error = corrected_standard_error(differences, test_to_train)
    return t_test(differences.mean(), error, len(differences) - 1)


def corrected_interval(values: np.ndarray, test_to_train: float) -> np.ndarray:
    reach = scipy.stats.t.ppf(1 - ALPHA / 2, len(values) - 1)
    error = corrected_standard_error(values, test_to_train)
    return values.mean() + np.array([-reach, reach]) * error


def welch_test(first: np.ndarray, second: np.ndarray) -> float:
    summaries = [(side.mean(), side.std(ddof=1), len(side)) for side in (first, second)]
    return float(
        scipy.stats.ttest_ind_from_stats(*summaries[0], *summaries[1], equal_var=False).pvalue
    )
