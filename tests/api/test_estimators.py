import io
import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from helpers import make_frame
from tabbench import TabbenchClassifier, TabbenchRegressor

SMALL_FTT = {"model.d_token": 16, "model.n_layers": 1, "trainer": {"max_epochs": 8, "lr": 0.01}}


@parametrize_with_checks(
    [
        TabbenchClassifier("linear"),
        TabbenchRegressor("linear"),
        TabbenchClassifier("ftt", settings=SMALL_FTT),
        TabbenchRegressor("ftt", settings=SMALL_FTT),
    ],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "repeating rows changes which are held out"
    },
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_column_names_are_checked():
    check_dataframe_column_names_consistency("TabbenchClassifier", TabbenchClassifier("linear"))


def test_text_and_gaps_go_through_cross_validation_and_nothing_is_written():
    frame = make_frame("multiclass", 450, gaps=0.02)
    scores = cross_val_score(TabbenchClassifier(), frame.drop(columns="y"), frame["y"], cv=3)
    assert scores.min() > 0.7
    assert not list(Path().iterdir())


def test_a_pipeline_can_be_searched_and_pickled():
    frame = make_frame("regression", 100, "numeric")
    X, y = frame.drop(columns="y"), frame["y"]
    pipeline = make_pipeline(StandardScaler(), TabbenchRegressor())
    search = GridSearchCV(pipeline, {"tabbenchregressor__model": ["dummy", "linear"]}, cv=2)
    search.fit(X, y)
    assert search.best_params_ == {"tabbenchregressor__model": "linear"}
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


def test_more_than_ten_classes_keep_their_order():
    y = np.repeat(np.arange(12) * 5, 20)
    X = np.eye(12)[y // 5]
    assert TabbenchClassifier("linear").fit(X, y).score(X, y) == 1


def test_tuning_improves_on_a_poor_default():
    frame = make_frame("regression", 100, "numeric")
    X, y = frame.drop(columns="y"), frame["y"]
    plain = TabbenchRegressor("knn").fit(X, y)
    tuned = TabbenchRegressor("knn", settings={"tune.trials": 8}).fit(X, y)
    new = make_frame("regression", 300, "numeric", seed=1)
    assert tuned.score(new[X.columns], new["y"]) > plain.score(new[X.columns], new["y"])


@pytest.mark.parametrize("model", ["linear", "random_forest", "lightgbm", "mlp"])
def test_a_pickle_names_no_class_of_ours_but_the_estimator(model):
    frame = make_frame("regression", 100)
    X = frame.drop(columns="y")
    estimator = TabbenchRegressor(model, settings={"trainer.max_epochs": 1}).fit(X, frame["y"])
    modules = set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    again = Noting(io.BytesIO(pickle.dumps(estimator))).load()
    assert {m for m in modules if m.startswith(("tabbench", "sklearn", "torch"))} == {
        "tabbench.api.estimators"
    }
    np.testing.assert_array_equal(
        again.predict_interval(X, 0.8), estimator.predict_interval(X, 0.8)
    )
