import math

import numpy as np
import pytest
from sklearn import metrics as reference

from tabbench.errors import InputError
from tabbench.stats.metrics import METRICS, get_metric, score_all

WEIGHTS = pytest.mark.parametrize(
    "weights", [None, np.random.default_rng(0).normal(1, 1, 200).clip(min=0)], ids=["no", "weights"]
)


@WEIGHTS
@pytest.mark.parametrize("n_classes", [2, 3, 7])
@pytest.mark.parametrize("seed", range(3))
def test_classification_scores_agree_with_scikit_learn(n_classes, seed, weights):
    random = np.random.default_rng(seed)
    y = random.integers(n_classes, size=200)
    votes = random.integers(1, 5, size=(200, n_classes)) + 2 * np.eye(n_classes)[y]  # many ties
    proba = votes / votes.sum(axis=1, keepdims=True)
    labels, scores = proba.argmax(axis=1), proba[:, 1] if n_classes == 2 else proba
    weighted = {"sample_weight": weights}
    expected = {
        "accuracy": reference.accuracy_score(y, labels, **weighted),
        "balanced_accuracy": reference.balanced_accuracy_score(y, labels, **weighted),
        "f1_macro": reference.f1_score(y, labels, average="macro", **weighted),
        "roc_auc": reference.roc_auc_score(y, scores, multi_class="ovr", **weighted),
        "log_loss": reference.log_loss(y, proba, **weighted),
        "brier": reference.brier_score_loss(y, scores, **weighted),
    }
    assert score_all("multiclass", y, proba, weights) == pytest.approx(expected)
    assert METRICS["accuracy"].tiebreak(y, proba, weights) == pytest.approx(expected["log_loss"])


@WEIGHTS
def test_regression_scores_agree_with_scikit_learn(weights):
    y, noise = np.random.default_rng(0).normal(size=(2, 200))
    expected = {
        "rmse": reference.root_mean_squared_error(y, y + noise, sample_weight=weights),
        "mae": reference.mean_absolute_error(y, y + noise, sample_weight=weights),
        "r2": reference.r2_score(y, y + noise, sample_weight=weights),
    }
    assert score_all("regression", y, y + noise, weights) == pytest.approx(expected)
    assert METRICS["mae"].tiebreak(y, y + noise, weights) == pytest.approx(expected["rmse"])


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("metric", METRICS.values(), ids=METRICS)
def test_weights_score_as_repeated_rows_do(metric, classes):
    random = np.random.default_rng(0)
    if metric.for_regression:
        target, predictions = 1e6 + random.normal(size=(2, 12))
    else:
        target = np.maximum(np.arange(12) % classes, np.arange(12) > 1)  # class 0 is rare
        counts = random.integers(1, 4, (12, classes))
        predictions = counts / counts.sum(axis=1, keepdims=True)
    draws = random.integers(12, size=(40, 12))
    weights = np.array([np.bincount(draw, minlength=12) for draw in draws], dtype=float).T
    expected = [metric(target[draw], predictions[draw]) for draw in draws]
    np.testing.assert_allclose(metric.scores(target, predictions, weights), expected)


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
