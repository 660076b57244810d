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
    expected["mcc"] = reference.matthews_corrcoef(y, labels, **weighted)
    found = score_all("multiclass", y, proba, weights)
    assert found.keys() - expected.keys() == {"ece"}
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert METRICS["accuracy"].tiebreak(y, proba, weights) == pytest.approx(expected["log_loss"])


@WEIGHTS
@pytest.mark.parametrize("threshold", [None, 0.25, 0.5, 0.9])
@pytest.mark.parametrize("positive", [0, 1])
def test_binary_scores_follow_the_positive_class_and_the_threshold(positive, threshold, weights):
    random = np.random.default_rng(0)
    y = (random.random(200) < 0.3).astype(int)
    votes = random.integers(1, 5, size=(200, 2)) + 2 * np.eye(2)[y]  # ties, also at the thresholds
    proba = votes / votes.sum(axis=1, keepdims=True)
    actual, own = y == positive, proba[:, positive]
    called = proba.argmax(axis=1) == positive if threshold is None else own >= threshold
    weighted = {"sample_weight": weights}
    expected = {
        "average_precision": reference.average_precision_score(actual, own, **weighted),
        "f1": reference.f1_score(actual, called, **weighted),
        "precision": reference.precision_score(actual, called, zero_division=0, **weighted),
        "recall": reference.recall_score(actual, called, **weighted),
        "mcc": reference.matthews_corrcoef(actual, called, **weighted),
        "accuracy": reference.accuracy_score(actual, called, **weighted),
        "roc_auc": reference.roc_auc_score(actual, own, **weighted),
    }
    found = score_all("binary", y, proba, weights, METRICS["f1"].about(positive).at(threshold))
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_calibration_error_as_worked_by_hand():
    ece, p = METRICS["ece"], np.array([0.12, 0.18, 0.72, 0.78])
    y, proba = np.array([0, 1, 1, 1]), np.column_stack([1 - p, p])
    assert ece(y, proba) == pytest.approx((0.5 - 0.15) / 2 + (1 - 0.75) / 2)
    assert ece(y, proba, np.array([3, 1, 0, 1])) == pytest.approx(((1 - 0.54) + (1 - 0.78)) / 5)
    proba = np.array([[0.55, 0.25, 0.2], [0.2, 0.23, 0.57], [0.0, 1.0, 0.0]])
    assert ece(np.array([0, 1, 1]), proba) == pytest.approx((0.56 - 0.5) * 2 / 3)


@WEIGHTS
def test_rmsle_counts_a_negative_prediction_as_zero(weights):
    y, values = np.random.default_rng(0).lognormal(size=(2, 200)) - [[0], [1]]
    rmsle = reference.root_mean_squared_log_error(y, values.clip(min=0), sample_weight=weights)
    assert METRICS["rmsle"](y, values, weights) == pytest.approx(rmsle)


@WEIGHTS
def test_regression_scores_agree_with_scikit_learn(weights):
    y, noise = np.random.default_rng(0).normal(size=(2, 200))
    expected = {
        "rmse": reference.root_mean_squared_error(y, y + noise, sample_weight=weights),
        "mae": reference.mean_absolute_error(y, y + noise, sample_weight=weights),
        "mape": reference.mean_absolute_percentage_error(y, y + noise, sample_weight=weights),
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
    assert score_all("regression", np.array([-1.0, 0, 1]), np.ones(3)).keys() == {
        "rmse",
        "mae",
        "r2",
    }


def test_a_certain_mistake_costs_a_finite_loss():
    assert METRICS["log_loss"](np.array([0]), np.array([[0.0, 1.0]])) == -math.log(1e-15)


def test_a_misspelt_metric_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'roc_auc'"):
        get_metric("rocauc")
