from itertools import product

import numpy as np
import pytest
from scipy import stats

from tabbench.stats import significance


def test_friedman_keeps_its_level_on_tables_with_gaps():
    random = np.random.default_rng(0)
    errors = np.where(random.random((600, 30, 5)) < 0.3, np.nan, random.random((600, 30, 5)))
    gaps = errors[..., None] - errors[:, :, None] + np.diag([np.nan] * 5)
    p_values = [significance.friedman(1.0 * (g < 0), ~np.isnan(g)) for g in gaps]
    assert 0.025 < np.mean(np.array(p_values) < 0.05) < 0.075


def test_wilcoxon_with_ties_and_zeros():
    few = np.array([1, 1, 1, -1, 0.5, 0.5, -0.2, 0.7])
    sizes = stats.rankdata(np.abs(few))
    sums = np.abs([sizes @ signs for signs in product([-1, 1], repeat=len(few))])
    by_counting = np.mean(sums >= abs(sizes @ np.sign(few)))
    assert significance.wilcoxon(np.append(few, [0, np.nan])) == pytest.approx(by_counting)
    many = np.random.default_rng(0).integers(-3, 5, 90)
    assert significance.wilcoxon(many) == pytest.approx(stats.wilcoxon(many).pvalue)
    assert significance.wilcoxon(np.zeros(9)) == 1


def test_holm_by_hand():
    adjusted = significance.holm(np.array([0.04, np.nan, 0.01, 0.03, 0.7]))
    np.testing.assert_allclose(adjusted, [0.09, np.nan, 0.04, 0.09, 0.7])
