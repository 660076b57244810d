"""`evaluate`, and what `predict` says of rows that are unlike training's."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

import tabbench as api
from helpers import make_frame, make_reviews, only_run, tabbench
from tabbench.store.forecast import Forecast


def trained(frame, *words):
    frame.to_csv("t.csv", index=False)
    outcome = tabbench("run", "model=linear", "dataset.path=t.csv", "dataset.target=y", *words)
    assert outcome.status == 0, outcome.err
    return only_run()


def evaluated(run, frame, *words):
    frame.to_csv("new.csv", index=False)
    outcome = tabbench("evaluate", run, "new.csv", "--json", "scores.json", *words)
    return outcome, json.loads(Path("scores.json").read_text())


def predicted(run, frame):
    frame.to_csv("new.csv", index=False)
    outcome = tabbench("predict", run, "new.csv", "--out", "out.csv")
    return outcome.status, " ".join(outcome.err.split())


def test_scores_are_scikit_learns_overall_and_by_a_column():
    run, new = trained(make_frame()), make_frame(seed=1)
    outcome, found = evaluated(run, new, "--by", "colour", "--fail-on-regression")
    proba, truth = api.load(run).predict_proba(new)[:, 1], new["y"] == "yes"
    assert outcome.status == 0
    assert found["scores"]["roc_auc"] == pytest.approx(roc_auc_score(truth, proba))
    low, high = found["intervals"]["log_loss"]
    assert low < log_loss(truth, proba) < high
    assert found["constant"]["log_loss"] == pytest.approx(log_loss(truth, [truth.mean()] * 400))
    assert found["promised"]["expected"]["score"] == pytest.approx(
        json.loads((run / "result.json").read_text())["scores"]["test"]["roc_auc"]
    )
    assert found["moved"] == {}
    assert {part["value"]: part["score"] for part in found["by"]} == pytest.approx(
        {
            c: roc_auc_score(truth[rows], proba[rows])
            for c, rows in new.groupby("colour").indices.items()
        }
    )


def test_a_column_that_has_moved_is_named_and_fails_a_scheduled_job():
    run, new = trained(make_frame("regression")), make_frame("regression", seed=1)
    new["a"] += 1.5
    outcome, found = evaluated(run, new, "--fail-on-regression")
    assert outcome.status == 1
    assert list(found["moved"]) == ["a"]
    assert evaluated(run, new)[0].status == 0


def test_python_takes_weights_and_skips_rows_without_a_target():
    weights = np.random.default_rng(0).lognormal(size=400)
    run = trained(make_frame("regression").assign(w=weights), "dataset.weight=w")
    new = make_frame("regression", seed=1).assign(w=weights, day=pd.date_range("2024", periods=400))
    new.loc[:9, "y"] = np.nan
    model, known = api.load(run), new[10:]
    found = model.evaluate(new, by="day")
    error = root_mean_squared_error(known["y"], model.predict(known), sample_weight=known["w"])
    assert (found.rows, found.scores["rmse"]) == (390, pytest.approx(error))
    assert found.by[0].value == "2024-01-11 to 2024-03-28"


def test_a_file_without_the_target_is_refused():
    run = trained(make_frame())
    make_frame().drop(columns="y").to_csv("new.csv", index=False)
    outcome = tabbench("evaluate", run, "new.csv")
    assert outcome.status == 2
    assert "'y'" in outcome.err


def test_numbers_and_dates_far_outside_training_are_named():
    frame = make_frame().assign(day=pd.date_range("2023-01-01", periods=400))
    run = trained(frame)
    assert predicted(run, make_frame(seed=1).assign(day=frame["day"]))[1].count("outside") == 0
    far = frame.assign(b=frame["b"] * 1000, day=frame["day"] + pd.Timedelta(days=3000))
    status, said = predicted(run, far)
    assert status == 0
    assert "400 of 400 values of 'b' lie far outside" in said
    assert "400 of 400 values of 'day' lie far outside" in said


def test_text_without_a_known_word_is_named():
    run = trained(make_reviews(), "dataset.text=[review]")
    assert "none of the words" not in predicted(run, make_reviews(seed=1))[1]
    assert (
        "none of the words" in predicted(run, make_reviews().assign(review="sehr gutes Paket"))[1]
    )


@pytest.mark.parametrize(
    ("before", "after", "remedy"), [("{}%", "{}", "Add the sign"), ("{}", "{}%", "Remove the sign")]
)
def test_a_per_cent_sign_that_has_come_or_gone_is_an_error(before, after, remedy):
    frame, rates = make_frame(), np.random.default_rng(0).integers(5, 95, 400)
    run = trained(frame.assign(rate=list(map(before.format, rates))))
    status, said = predicted(run, frame.assign(rate=list(map(after.format, rates))))
    assert status == 2
    assert remedy in said


def test_shares_are_the_same_numbers_as_per_cents():
    frame, rates = make_frame(), np.random.default_rng(0).integers(5, 95, 400)
    model = api.load(trained(written := frame.assign(rate=[f"{rate}%" for rate in rates])))
    as_shares = model.predict_proba(frame.assign(rate=rates / 100))
    np.testing.assert_allclose(as_shares, model.predict_proba(written))


def test_a_score_that_keeps_only_the_promise_for_later_rows_is_called_that(monkeypatch):
    run, new = trained(make_frame()), make_frame(seed=1)
    assert "as well as promised" in evaluated(run, new)[0].out
    usual = {"score": 1.0, "low": 1.0, "high": 1.0, "basis": "out-of-fold"}
    later = {"score": 0.7, "low": 0.6, "high": 0.8, "column": "day"}
    promised = Forecast(metric="roc_auc", expected=usual, expected_later=later)
    monkeypatch.setattr("tabbench.runs.evaluation.promise_of", lambda *_: promised)
    outcome, found = evaluated(run, new, "--fail-on-regression")
    assert (outcome.status, found["has_regressed"], found["below_usual"]) == (0, False, True)
    assert "worse than on rows like its own, but as promised for later rows" in outcome.out
