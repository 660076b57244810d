import math

import numpy as np
import pytest
from sklearn import metrics as reference

from tabbench.errors import InputError
from tabbench.stats.metrics import METRICS, get_metric, score_all


@pytest.mark.parametrize("n_classes", [2, 3, 7])
@pytest.mark.parametrize("seed", range(5))
def test_classification_scores_agree_with_scikit_learn(n_classes, seed):
    random = np.random.default_rng(seed)
    y = random.integers(n_classes, size=200)
    votes = random.integers(1, 5, size=(200, n_classes)) + 2 * np.eye(n_classes)[y]  # many ties
    proba = votes / votes.sum(axis=1, keepdims=True)
    labels, scores = proba.argmax(axis=1), proba[:, 1] if n_classes == 2 else proba
    assert score_all("multiclass", y, proba) == pytest.approx(
        {
            "accuracy": reference.accuracy_score(y, labels),
            "balanced_accuracy": reference.balanced_accuracy_score(y, labels),
            "f1_macro": reference.f1_score(y, labels, average="macro"),
            "roc_auc": reference.roc_auc_score(y, scores, multi_class="ovr"),
            "log_loss": reference.log_loss(y, proba),
            "brier": reference.brier_score_loss(y, scores),
        }
    )


def test_regression_scores_agree_with_scikit_learn():
    y, noise = np.random.default_rng(0).normal(size=(2, 100))
    assert score_all("regression", y, y + noise) == pytest.approx(
        {
            "rmse": reference.root_mean_squared_error(y, y + noise),
            "mae": reference.mean_absolute_error(y, y + noise),
            "r2": reference.r2_score(y, y + noise),
        }
    )


def test_a_class_missing_from_the_rows_is_left_out_of_averages():
    proba = np.array([[0.7, 0.1, 0.2], [0.2, 0.1, 0.7], [0.6, 0.1, 0.3]])
    scores = score_all("multiclass", np.array([0, 2, 2]), proba)
    assert scores["roc_auc"] == 1
    assert scores["balanced_accuracy"] == 0.75


def test_scores_that_the_rows_leave_undefined_are_left_out():
    assert "roc_auc" not in score_all("binary", np.zeros(3, int), np.full((3, 2), 0.5))
    assert "r2" not in score_all("regression", np.ones(3), np.zeros(3))


def test_a_certain_mistake_costs_a_finite_loss():
    assert METRICS["log_loss"](np.array([0]), np.array([[0.0, 1.0]])) == -math.log(1e-15)


def test_a_misspelt_metric_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'roc_auc'"):
        get_metric("rocauc")
