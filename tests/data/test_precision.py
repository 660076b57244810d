"""Numbers that float32 would merge stay apart."""

import numpy as np
import pandas as pd
import pytest

import tabbench
from tabbench.data.preprocess import Preprocessor
from tabbench.specs import PreprocessSpec

UNSCALED = PreprocessSpec(scaling="none", imputation="none")


def fit(values):
    features = pd.DataFrame({"x": np.array(values, float)})
    return Preprocessor.fit(features, np.arange(len(values)) % 2, False, UNSCALED)


@pytest.mark.parametrize(
    "values",
    [
        [20240303, 20240304, 20240305],
        [0, 1.7e9, 1.7e9 + 1, 4006381333931, 4006381333932],
        [-1e300, -1e200, 1, 1e40, 1e50],
        [47.1234561, 47.1234562, 47.1234563, 48],
        [1e-60, 2e-60, 3e-60],
    ],
)
def test_distinct_values_stay_distinct_and_in_order(values, tmp_path):
    preprocessor, rows = fit([*values, np.nan])
    assert (np.diff(rows.x_num[:-1, 0]) > 0).all()
    assert np.isnan(rows.x_num[-1, 0])
    preprocessor.save(tmp_path)
    between = pd.DataFrame({"x": [values[0], (values[0] + values[1]) / 2, values[1]]})
    low, middle, high = Preprocessor.load(tmp_path).transform(between).x_num[:, 0]
    assert rows.x_num[0, 0] == low <= middle <= high == rows.x_num[1, 0]


@pytest.mark.parametrize(
    "values", [np.random.default_rng(0).normal(size=50_000), [0.1 + 0.2, 0.3, 1], [1e9, 2e9, 5]]
)
def test_other_columns_are_only_cast(values):
    np.testing.assert_array_equal(fit(values)[1].x_num[:, 0], np.float32(values))


def test_trees_learn_from_a_date_in_digits_and_keep_a_targets_digits():
    day = 20240303 + np.arange(150) % 3
    frame = pd.DataFrame({"day": day, "y": 1.7e9 + 10 * (day == 20240304)})
    runs = tabbench.run("lightgbm", frame, "y", settings={"dataset.task": "regression"})
    np.testing.assert_allclose(tabbench.load(runs).predict(frame), frame["y"], rtol=0, atol=0.1)


def test_a_network_keeps_a_targets_digits():
    x = np.linspace(-1, 1, 100)[:, None]
    regressor = tabbench.TabbenchRegressor("mlp", settings={"trainer.max_epochs": 15})
    assert regressor.fit(x, 1.7e9 + 10 * x[:, 0]).score(x, 1.7e9 + 10 * x[:, 0]) > 0.8
