import numpy as np
import pandas as pd
import pytest

import tabbench
from helpers import make_frame, make_table
from tabbench.data.generated import Generated
from tabbench.data.generation import choose_features
from tabbench.data.preprocess import Preprocessor
from tabbench.specs import PreprocessSpec

SPEC = PreprocessSpec(generate=True, scaling="none", imputation="none")
RANDOM = np.random.default_rng(0)
COLUMNS = {
    "x": np.where(RANDOM.random(200) < 0.1, np.nan, RANDOM.normal(size=200)),
    "k": RANDOM.integers(4, size=200).astype(float),
    "m": RANDOM.integers(5, size=200).astype(float),
}
TARGETS = RANDOM.normal(size=(200, 1))


def interacting(n_rows, seed=0):
    """`y` follows the product of `a` and `b`, and the cross of `shop` and `day`."""
    random, effects = np.random.default_rng(seed), np.random.default_rng(9).normal(size=(9, 9))
    frame = pd.DataFrame(random.normal(size=(n_rows, 3)), columns=["a", "b", "noise"])
    shop, day = random.integers(9, size=(2, n_rows))
    y = frame["a"] * frame["b"] + effects[shop, day] + 0.1 * random.normal(size=n_rows)
    return frame.assign(shop=[f"s{n}" for n in shop], day=[f"d{n}" for n in day], y=y)


def test_group_statistics_agree_with_pandas_and_a_new_group_gets_the_overall_one():
    frame = pd.DataFrame(COLUMNS | {"y": TARGETS[:, 0]})
    new = {name: np.append(values, 77.0) for name, values in COLUMNS.items()}

    def values(feature):
        return feature.values(new, feature.fit(COLUMNS, TARGETS)[0])

    def smoothed(name, keys):
        groups, overall = frame.groupby(keys)[name], frame[name].mean()
        means = (groups.transform("sum") + 10 * overall) / (groups.transform("count") + 10)
        return np.append(means, overall)

    counts = frame.groupby(["k", "m"])["y"].transform("size")
    np.testing.assert_allclose(values(Generated("count", (), ("k", "m"))), [*counts, 0])
    np.testing.assert_allclose(
        values(Generated("target", (), ("k", "m"))), smoothed("y", ["k", "m"])
    )
    np.testing.assert_allclose(
        values(Generated("gap", ("x",), ("k",))), new["x"] - smoothed("x", "k")
    )


def test_no_training_row_sees_its_own_target():
    feature, changed = Generated("target", (), ("k",)), TARGETS.copy()
    changed[17] += 100
    before, after = (feature.fit(COLUMNS, targets)[1] for targets in (TARGETS, changed))
    assert before[17] == after[17]
    assert (before != after).any()


def test_a_division_by_zero_is_a_gap():
    columns = {"a": np.array([1.0, 0, 6]), "b": np.array([0.0, 0, 3])}
    np.testing.assert_equal(Generated("/", ("a", "b")).values(columns, {}), [np.nan, np.nan, 2])


def test_it_finds_a_product_and_a_cross_and_explains_by_the_users_columns():
    new = interacting(300, seed=1)
    plain, generated = (
        tabbench.load(tabbench.run("linear", interacting(2500), "y", preprocess={"generate": on}))
        for on in (False, True)
    )
    assert np.std(generated.predict(new) - new["y"]) < 0.4 * np.std(plain.predict(new) - new["y"])
    np.testing.assert_allclose(generated.predict(new[:2]), generated.predict(new)[:2], 1e-6)
    ranked = generated.explain(repeats=1).columns["column"].tolist()
    assert sorted(ranked) == ["a", "b", "day", "noise", "shop"]
    assert ranked[-1] == "noise"


@pytest.mark.parametrize("model", ["tabnet", "ebm"])
def test_a_models_own_account_speaks_of_the_users_columns(model):
    pytest.importorskip("interpret")
    short = {"model.max_rounds": 3} if model == "ebm" else {"trainer.max_epochs": 1}
    runs = tabbench.run(
        model, interacting(500), "y", settings=short | {"preprocess.generate": True}
    )
    saved = tabbench.load(runs)
    assert saved.fitted.preprocessor.generated
    assert set(saved.explain(repeats=1).columns["column"]) == {"a", "b", "day", "noise", "shop"}


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize("columns", ["numeric", "categorical", "mixed"])
def test_any_table_survives_saving(task, columns, tmp_path):
    table = make_table(make_frame(task, 200, columns, gaps=0.1))
    fitted, rows = Preprocessor.fit(table.features, table.target, task == "regression", SPEC)
    assert rows.x_num.shape[1] == fitted.schema(0).n_num
    fitted.save(tmp_path)
    new = make_table(
        make_frame(task, 50, columns, gaps=0.3, seed=1).replace("red", "pink")
    ).features
    np.testing.assert_equal(
        Preprocessor.load(tmp_path).transform(new).x_num, fitted.transform(new).x_num
    )


def test_it_finds_the_five_columns_that_together_tell_a_person():
    random = np.random.default_rng(0)
    codes = dict(zip("abcdefgh", random.integers(3, size=(8, 3000)).astype(float), strict=True))
    person = sum(3**n * codes[name] for n, name in enumerate("abcde")).astype(int)
    y = random.normal(size=3**5)[person] + random.normal(size=3000)
    assert choose_features({}, codes, y[:, None])[0].keys == tuple("abcde")
