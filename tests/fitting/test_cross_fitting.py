import numpy as np
import pandas as pd
import pytest

from tabbench.fitting.blend import greedy_weights
from tabbench.fitting.cross_fitting import cross_fitted, folds_over
from tabbench.stats.metrics import METRICS

RMSE, AUC = METRICS["rmse"], METRICS["roc_auc"]


def noisy(*spreads):
    random = np.random.default_rng(0)
    target = random.normal(size=3000)
    return target, [target + spread * random.normal(size=3000) for spread in spreads]


def blend(target, outputs, costs, limit=None):
    folds = np.arange(len(target)) % 5
    return cross_fitted(target, outputs, RMSE, None, folds, np.array(costs, float), limit)


def test_weights_are_inverse_to_independent_errors_and_a_useless_member_has_none():
    weights, _ = blend(*noisy(1, 2, 50), [1, 1, 1])
    assert weights == pytest.approx([0.8, 0.2, 0], abs=0.04)
    assert weights[2] == 0


def test_a_blend_of_noise_scores_as_noise_does():
    chosen, crossed = [], []
    for random in map(np.random.default_rng, range(8)):
        target = random.integers(2, size=100)
        outputs = [*random.dirichlet([1, 1], size=(20, 100))]
        chosen.append(AUC(target, np.tensordot(greedy_weights(target, outputs, AUC), outputs, 1)))
        found = cross_fitted(target, outputs, AUC, None, np.arange(100) % 5, np.ones(20))
        crossed.append(AUC(target, found[1]))
    assert np.mean(chosen) > 0.65
    assert np.mean(crossed) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("limit", "members"), [(20, [0, 1, 2]), (11, [0, 1]), (5, [1, 2]), (0.1, [1])]
)
def test_the_members_fit_the_limit_on_prediction_time(limit, members):
    weights, _ = blend(*noisy(1, 1.3, 1.6), [10, 1, 2], limit)
    assert np.flatnonzero(weights).tolist() == members


def test_folds_keep_groups_whole_and_times_in_order():
    held_out = pd.DataFrame({"row": range(200), "unit": np.arange(200) // 10})
    assert (
        held_out.assign(fold=folds_over(held_out, "group")).groupby("unit")["fold"].nunique() == 1
    ).all()
    assert folds_over(held_out, "time").tolist() == [n // 40 for n in range(200)]
