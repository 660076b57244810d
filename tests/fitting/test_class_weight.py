"""`class_weight`, from the command line and from Python."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_sample_weight

from helpers import make_frame, make_table, only_run, settings_for, tabbench
from tabbench import TabbenchClassifier
from tabbench.data.splits import make_splits
from tabbench.errors import InputError, UnsupportedError
from tabbench.fitting.preparing import prepare
from tabbench.fitting.weights import weigh
from tabbench.specs import PreprocessSpec, SplitSpec
from tabbench.store.identity import config_id
from tabbench.store.result import read_result

TABLE = make_table(make_frame("multiclass", 90))
(SPLIT,) = make_splits(TABLE, SplitSpec())
Y = TABLE.target[SPLIT.train]


def weights(class_weight, table=TABLE):
    prepared = prepare(table, SPLIT, PreprocessSpec())
    settings = settings_for().updated({"class_weight": class_weight})
    return [r.weights for r in weigh(prepared.train, prepared.val, table, SPLIT, settings)]


def test_balanced_is_scikit_learns_on_the_training_rows_alone():
    train, val = weights("balanced")
    np.testing.assert_allclose(train, compute_sample_weight("balanced", Y))
    assert val is None
    assert weights(None) == [None, None]


def test_class_weights_multiply_row_weights_in_training_only():
    own = np.arange(90.0) % 4  # the median of those above 0 is 2
    train, val = weights({"low": 3}, replace(TABLE, weights=own))
    assert (train == own[SPLIT.train] / 2 * np.where(TABLE.classes.index("low") == Y, 3, 1)).all()
    assert (val == own[SPLIT.val]).all()
    train, _ = weights("balanced", replace(TABLE, weights=own))
    np.testing.assert_allclose(np.bincount(Y, train), own[SPLIT.train].sum() / 2 / 3)


def test_what_leaves_nothing_to_weigh_is_refused():
    with pytest.raises(InputError, match="Every training row"):
        weights(dict.fromkeys(TABLE.classes, 0))
    with pytest.raises(InputError, match="Every validation row"):
        weights(None, replace(TABLE, weights=1.0 - np.isin(np.arange(90), SPLIT.val)))
    with pytest.raises(UnsupportedError, match="regression"):
        weights("balanced", make_table(make_frame("regression", 90)))


def test_a_run_is_trained_and_labelled_by_them_but_not_scored():
    words = "run", "model=dummy", "dataset=iris", "class_weight={virginica:8}"
    assert tabbench(*words).status == 0
    result, rows = read_result(only_run()), pd.read_parquet(only_run() / "predictions.parquet")
    test = rows[rows["part"] == "test"]
    proba = test.filter(like="proba_")
    np.testing.assert_allclose(proba.iloc[0], [0.1, 0.1, 0.8])
    assert result.scores["test"]["log_loss"] == pytest.approx(log_loss(test["target"], proba))
    assert result.label == 'dummy[class_weight={"virginica":8.0}]'
    assert "stored result" in tabbench("run", "--from", only_run()).out


def test_each_weighting_has_one_identity():
    plain = settings_for("model=dummy")
    spellings = None, {}, {0: 2, 1: 1}, {"1": 1.0, "0": 2.0}, "balanced"
    ids = [config_id(plain.updated({"class_weight": given})) for given in spellings]
    assert [ids.index(one) for one in ids] == [0, 0, 2, 2, 4]


@pytest.mark.parametrize(
    ("given", "complaint"),
    [("{rose:2}", "the classes are"), ("{setosa:-1}", "0 or more"), ("even", "should be balanced")],
)
def test_a_wrong_one_is_refused(given, complaint):
    outcome = tabbench("run", "model=dummy", "dataset=iris", f"class_weight={given}")
    assert (outcome.status, complaint in " ".join(outcome.err.split())) == (2, True)


@pytest.mark.parametrize("labels", [("a.b", "c"), (7, 3), (True, False)])
def test_an_estimator_takes_them_by_its_own_labels(labels):
    X, y = np.arange(100.0)[:, None] % 7, np.array(labels * 50)
    model = TabbenchClassifier("dummy", settings={"class_weight": {y[0]: 3}}).fit(X, y)
    assert model.predict_proba(X)[0, model.classes_ == y[0]] == pytest.approx(0.75)
