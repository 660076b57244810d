import runpy
from functools import partial
from itertools import combinations, product

import numpy as np
import pytest
from scipy import stats

from helpers import ROOT
from tabbench.stats import significance, versus_best
from tabbench.stats.bootstrap import Resampled, resample, time_blocks
from tabbench.stats.metrics import METRICS

SIMULATION = runpy.run_path(str(ROOT / "bench/quality/error_rates.py"))


@pytest.mark.parametrize("models", [2, 7, 23])
@pytest.mark.parametrize(("case", "count"), [("rows", 60), ("folds", 10), ("datasets", 16)])
def test_equal_models_are_rarely_called_worse(case, count, models):
    simulate = partial(SIMULATION[case], count=count)
    # A true rate of 5% stays below this in 99 of 100 such checks.
    assert SIMULATION["false_alarms"](simulate, models, 120, hopeless=models > 2) <= 0.1


def test_the_largest_gap_among_independent_models_is_tukeys():
    noise = np.random.default_rng(0).normal(size=(7, 20_000))
    scores = 9 + np.array([0, 0.1, 0.2, 0.3, 0.4, 3.9, 90])
    p_values = versus_best.over_rows(METRICS["mae"], scores, Resampled(noise, 999, 1e6), 0)
    assert p_values[5] == pytest.approx(stats.studentized_range.sf(3.9, 6, np.inf), abs=0.006)
    assert p_values[6] < 1e-9


def test_copies_of_a_model_cost_no_power():
    noise = np.random.default_rng(0).normal(size=(2, 5000))[[0] + [1] * 9]
    scores = np.array([9] + [12] * 9)
    p_values = versus_best.over_rows(METRICS["mae"], scores, Resampled(noise, 999, 1e6), 0)
    assert p_values[1:] == pytest.approx(2 * stats.norm.sf(3 / np.sqrt(2)), abs=0.006)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_the_targets_unit_does_not_matter(unit):
    errors, rmse = np.random.default_rng(0).normal(size=(2, 200)), METRICS["rmse"]
    drawn = resample(rmse, np.zeros(200), errors * unit)
    p_values = versus_best.over_rows(rmse, np.sqrt(np.mean(errors**2, axis=1)) * unit, drawn, 0)
    assert p_values[1] == pytest.approx(stats.ttest_rel(*errors**2).pvalue, abs=0.03)


def test_folds_are_corrected_for_the_pairs_still_in_the_field():
    scores = np.random.default_rng(0).normal(size=(10, 4)) + np.array([0, 1.5, 3, 9])
    alone = [significance.corrected_t_test(own - scores[:, 0], 0.1) for own in scores.T[1:]]
    assert versus_best.over_folds(scores, 0.1, 0)[1:] == pytest.approx(
        np.multiply(alone, [1, 3, 6])
    )


def test_datasets_against_counting_every_way_to_flip_their_signs():
    errors = np.random.default_rng(3).normal(size=(9, 3)) + np.array([0, 0.5, 1.5])
    gaps = errors[:, :, None] - errors[:, None]
    ranks = [
        np.sign(g := gaps[:, *pair]) * stats.rankdata(abs(g)) for pair in combinations(range(3), 2)
    ]
    largest = np.abs(np.array(list(product([1, -1], repeat=9))) @ np.transpose(ranks)).max(axis=1)
    assert versus_best.over_datasets(gaps, 0)[2] == np.mean(largest >= abs(ranks[1].sum()))


def test_a_rare_class_leaves_few_degrees_of_freedom():
    target = (np.arange(300) < 8).astype(int)
    proba = np.random.default_rng(0).dirichlet([1, 1], 300)
    assert resample(METRICS["roc_auc"], target, [proba]).freedom == pytest.approx(7.4, abs=0.1)
    assert resample(METRICS["accuracy"], target, [proba]).freedom == 299


def test_time_blocks_follow_time_and_never_part_equal_times():
    times = np.random.default_rng(0).integers(300, size=1000)
    blocks = time_blocks(times)
    assert set(blocks) == set(range(10))
    assert (np.diff(blocks[np.argsort(times)]) >= 0).all()
    assert len(set(zip(times, blocks, strict=True))) == len(set(times))
