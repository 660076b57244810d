import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_absolute_error

import tabbench
from helpers import make_frame, make_table
from tabbench.data.audit import audited
from tabbench.specs import SplitSpec

FRAME = make_frame("regression", 300, "numeric")
COUNTS = FRAME.assign(y=np.expm1((FRAME["y"] - FRAME["y"].min()) / 15))


def test_it_is_the_model_of_the_logarithm_in_the_targets_units():
    X, y = COUNTS.drop(columns="y"), COUNTS["y"]
    by_hand = tabbench.TabbenchRegressor("linear").fit(X, np.log1p(y))
    logged = tabbench.TabbenchRegressor("linear", settings={"preprocess.target": "log"}).fit(X, y)
    new = pd.concat([X, X.assign(a=-100)])
    found = pickle.loads(pickle.dumps(logged)).predict(new)
    np.testing.assert_allclose(
        found, np.expm1(by_hand.predict(new)).clip(min=0), rtol=1e-4, atol=1e-5
    )


@pytest.mark.parametrize("model", ["lightgbm", "mlp"])
def test_stopping_goes_by_the_targets_units_and_a_saved_model_keeps_them(model):
    settings = {"preprocess.target": "log", "metric": "mae", "trainer.patience": 2}
    settings["trainer.stop_on"] = "metric"
    runs = tabbench.run(model, COUNTS, "y", settings=settings)
    val = pd.read_parquet(runs.folder / "predictions.parquet").query("part == 'val'")
    rows = COUNTS.iloc[val["row"]]
    error = mean_absolute_error(rows["y"], tabbench.load(runs).predict(rows))
    assert pd.read_csv(runs.folder / "history.csv")["val_score"].min() == pytest.approx(error, 1e-4)
    assert runs.scores["val"]["mae"] == pytest.approx(error, 1e-4)


def test_the_audit_suggests_it_only_for_a_long_tail_of_values_from_zero_up():
    def hinted(frame):
        return "preprocess.target=log" in " ".join(audited(make_table(frame), SplitSpec()).warnings)

    assert hinted(COUNTS)
    assert hinted(FRAME.assign(y=np.random.default_rng(0).exponential(200, 300).round()))
    assert not hinted(FRAME)
    assert not hinted(COUNTS.assign(y=COUNTS["y"] + 1000))
    assert not hinted(COUNTS.assign(y=COUNTS["y"] - 1))
