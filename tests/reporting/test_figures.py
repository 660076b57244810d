"""What the figures of predictions and of regimes draw."""

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import calibration_curve

from tabbench.reporting.ranking.leaderboard import build_leaderboard
from tabbench.reporting.render import diagnostics, regimes
from tabbench.reporting.render.canvas import short
from tabbench.reporting.scores.selection import Selection
from tabbench.reporting.scores.sources import read_sources


def board():
    return build_leaderboard(read_sources([]), Selection())


def test_decisions_are_drawn_at_the_threshold_in_use_with_weights(store_run):
    binary = {"task": "binary", "metric": "f1", "scores": {"test": {"f1": 0.7}}}
    folder = store_run("a", positive="bad", threshold=0.3, **binary)
    proba = np.array([0.9, 0.4, 0.2, 0.35, 0.1, 0.1, 0.99])
    pd.DataFrame(
        {
            "row": range(7),
            "part": ["test"] * 6 + ["val"],
            "target": ["bad"] * 3 + ["good"] * 4,
            "weight": [1, 1, 2, 1, 3, 1, 9],
            "prediction": np.where(proba >= 0.3, "bad", "good"),
            "proba_bad": proba,
            "proba_good": 1 - proba,
        }
    ).to_parquet(folder / "predictions.parquet")
    axes = diagnostics.confusion(board())
    assert [text.get_text() for text in axes.texts] == ["2", "2", "1", "4"]
    assert axes.get_title().endswith("threshold 0.3")
    precision_recall, roc = diagnostics.precision_recall_and_roc(board()).figure.axes
    assert precision_recall.lines[1].get_xydata().tolist() == [[2 / 4, 2 / 3]]
    assert roc.lines[1].get_xydata().tolist() == [[1 / 5, 2 / 4]]
    assert np.trapezoid(roc.lines[0].get_ydata(), roc.lines[0].get_xdata()) == pytest.approx(0.9)
    assert diagnostics.residuals(board()) is None


def test_calibration_agrees_with_scikit_learn():
    proba, chance = np.random.default_rng(0).random((2, 500))
    observed, predicted = calibration_curve(chance < proba, proba, n_bins=10, strategy="quantile")
    found = diagnostics.reliability(chance < proba, proba, np.ones(500))
    np.testing.assert_allclose(found, [predicted, observed])


def test_residuals_are_those_of_the_leaders_first_seed(store_run):
    target = np.arange(5.0)
    store_run("unsaved", rmse=0.1)
    for miss, model in enumerate("abcd", start=1):
        for seed in (0, 1):
            store_run(model, seed=seed, target=target, predictions=target - miss - seed / 2)
    panels = diagnostics.residuals(board()).figure.axes
    assert [axes.get_title() for axes in panels[:3]] == ["a", "b", "c"]
    assert panels[4].collections[0].get_offsets()[:, 1].tolist() == [2] * 5
    assert diagnostics.confusion(board()) is None


def test_regimes_stand_side_by_side_and_along_their_time(store_run, protocol):
    store_run("plain", rmse=4.5, protocol=protocol("plain"))
    store_run("a", rmse=5, protocol=protocol("a"))
    assert regimes.side_by_side(board()) is regimes.against_tuning_time(board()) is None
    for rmse, seconds, regime in [(3, 10, "tuned"), (4, 40, "tuned"), (2, 40, "tuned + ensembled")]:
        run = {"seconds": {"fit": 2, "tune": seconds}, "protocol": protocol("a", regime)}
        store_run(f"a ({regime}, {seconds})", rmse=rmse, **run)
    axes = regimes.side_by_side(board())
    dots = zip(*axes.get_legend_handles_labels(), strict=True)
    assert [label.get_text() for label in axes.get_yticklabels()] == ["a", "plain"]
    assert {regime: sorted(drawn.get_offsets()[:, 0]) for drawn, regime in dots} == {
        "default": [4.5, 5],
        "tuned": [4],  # the larger budget, though the smaller scored better
        "tuned + ensembled": [2],
    }
    paths = [line.get_xydata().tolist() for line in regimes.against_tuning_time(board()).lines]
    assert paths == [[[2, 5], [12, 3], [42, 4]], [[2, 5], [42, 2]]]


def test_a_shortened_label_keeps_its_regime_and_budget():
    assert short("lightgbm[bag=8] (tuned + ensembled, 20, random, unpruned) *") == (
        "lightgbm[bag=8] (tuned + ensembled, 20…) *"
    )
