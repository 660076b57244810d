from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn import preprocessing as sk
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

from tabbench.data.encoded import Schema
from tabbench.data.preprocess import Preprocessor
from tabbench.errors import InputError
from tabbench.specs import PreprocessSpec

pytestmark = pytest.mark.filterwarnings("error")

SCALINGS = ["standard", "quantile", "robust", "minmax", "power", "none"]
ENCODINGS = ["index", "ordinal", "onehot", "target"]


def fit(frame, y=None, **settings):
    y = np.arange(len(frame)) % 2 if y is None else y
    return Preprocessor.fit(frame, y, y.dtype == float, PreprocessSpec(**settings))


def numbers(n_rows=600, seed=0, gaps=0.0):
    random = np.random.default_rng(seed)
    columns = {
        "skewed": random.lognormal(size=n_rows),
        "year": random.normal(2000, 10, n_rows),
        "negative": random.uniform(-1, 0, n_rows),
    }
    return pd.DataFrame(columns).mask(random.random((n_rows, 3)) < gaps)


def words(n_rows=600, seed=0, gaps=0.0, colours=("red", "blue", "green", "grey")):
    random = np.random.default_rng(seed)
    columns = {
        "colour": random.choice(colours, n_rows),
        "size/€": random.choice(list("SML"), n_rows),
    }
    return pd.DataFrame(columns).mask(random.random((n_rows, 2)) < gaps).astype("category")


def column_of(values):
    return pd.DataFrame({"c": pd.Categorical(list(values))})


def assert_like(peer, train, new, y=None, **settings):
    preprocessor, rows = fit(train, y, **settings)
    assert_allclose(rows.x_num, peer.fit_transform(train, y), rtol=1e-5, atol=1e-5)
    assert_allclose(preprocessor.transform(new).x_num, peer.transform(new), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("imputation", ["mean", "median", "none"])
@pytest.mark.parametrize("scaling", SCALINGS)
def test_imputation_and_scaling_match_scikit_learn(scaling, imputation):
    scalers = {
        "standard": sk.StandardScaler(),
        "quantile": sk.QuantileTransformer(n_quantiles=20, output_distribution="normal"),
        "robust": sk.RobustScaler(),
        "minmax": sk.MinMaxScaler(),
        "power": make_pipeline(sk.StandardScaler(), sk.PowerTransformer()),
        "none": sk.FunctionTransformer(),
    }
    imputers = [] if imputation == "none" else [SimpleImputer(strategy=imputation)]
    peer = make_pipeline(*imputers, scalers[scaling])
    train, new = numbers(gaps=0.15), numbers(seed=1, gaps=0.3)
    assert_like(peer, train, new, scaling=scaling, imputation=imputation)


def test_a_gap_first_met_in_new_rows_is_filled():
    peer = make_pipeline(SimpleImputer(), sk.StandardScaler())
    assert_like(peer, numbers(), numbers(20_000, seed=1, gaps=0.3))


def test_quantile_scaling_puts_a_repeated_value_in_the_middle_of_its_ranks():
    values = np.r_[np.zeros(18_000), 1 + 1e-12 * np.arange(6000), np.full(6000, 99_999)]
    _, rows = fit(pd.DataFrame({"gain": values}), scaling="quantile")
    assert_allclose(rows.x_num[[0, -1], 0], norm.ppf([0.3, 0.9]), atol=0.01)


def test_robust_scaling_takes_half_the_range_where_quartiles_are_equal():
    _, rows = fit(pd.DataFrame({"gain": [0.0] * 8 + [500, 1000]}), scaling="robust")
    assert rows.x_num[-3:, 0].tolist() == [0, 1, 2]


@pytest.mark.parametrize("scaling", ["quantile", "power"])
def test_a_sampled_fit_still_tells_a_sparse_columns_values_apart(scaling):
    values = np.zeros((250_000, 1))
    values[:2, 0] = -1, 1
    scaled = fit(pd.DataFrame(values, columns=["rare"]), scaling=scaling)[1].x_num[:, 0]
    assert scaled[0] < scaled[2] < scaled[1]


@pytest.mark.parametrize("size", [1e-20, 1e20, 1e100])
@pytest.mark.parametrize("scaling", SCALINGS[:-1])
def test_a_columns_unit_changes_nothing(scaling, size):
    plain, resized = (fit(numbers() * unit, scaling=scaling)[1].x_num for unit in (1, size))
    assert_allclose(resized, plain, atol=1e-3)


@pytest.mark.parametrize("scaling", SCALINGS)
def test_extreme_values_stay_finite(scaling):
    train, new = numbers(), numbers(3)
    new["year"] = [1e308, -1e308, 2000]
    assert np.isfinite(fit(train, scaling=scaling)[0].transform(new).x_num).all()
    train.loc[:1, "year"] = np.finfo(float).max
    assert np.isfinite(fit(train, scaling=scaling)[1].x_num).all()


def test_one_hot_matches_scikit_learn():
    peer = sk.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    new = words(seed=1, gaps=0.1, colours=["red", "pink", "grey"])
    assert_like(peer, words(gaps=0.1), new, encoding="onehot")


def test_two_categories_take_one_column_with_the_unseen_halfway():
    preprocessor, _ = fit(column_of("abab"), encoding="onehot")
    assert preprocessor.transform(column_of("abz")).x_num.tolist() == [[0], [1], [0.5]]


def test_index_and_ordinal_match_scikit_learn_counted_from_one():
    train, new = words(), words(seed=1, gaps=0.1, colours=["red", "pink", "grey"])
    peer = sk.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    preprocessor, rows = fit(train, encoding="index")
    assert_array_equal(rows.x_cat, peer.fit_transform(train) + 1)
    assert_array_equal(preprocessor.transform(new).x_cat, peer.transform(new) + 1)
    assert preprocessor.schema(2) == Schema(0, 0, (5, 4), 2)
    assert_like(make_pipeline(peer, sk.StandardScaler()), train, new, encoding="ordinal")


@pytest.mark.parametrize(("gap_is_category", "index"), [(True, 3), (False, 0)])
def test_a_gap_is_a_category_or_unknown(gap_is_category, index):
    _, rows = fit(column_of(["b", None, "None"]), gap_is_category=gap_is_category)
    assert rows.x_cat[:, 0].tolist() == [2, index, 1]


@pytest.mark.parametrize("task", ["binary", "multiclass", "continuous"])
def test_target_encoding_matches_scikit_learn_fold_by_fold(task):
    train = words(200, gaps=0.1, colours=[f"colour {i}" for i in range(60)])
    new = words(seed=1, gaps=0.1, colours=["colour 1", "colour 2", "pink"])
    signal = train["size/€"].cat.codes.to_numpy() + np.random.default_rng(0).normal(size=200)
    cuts = {"binary": [1], "multiclass": [0, 1]}
    y = np.digitize(signal, cuts[task]) if task in cuts else signal
    peer = sk.TargetEncoder(target_type=task)
    preprocessor, rows = fit(train, y, encoding="target", scaling="none")
    for seen, held_out in KFold(5, shuffle=True, random_state=0).split(train):
        expected = peer.fit(train.iloc[seen], y[seen]).transform(train.iloc[held_out])
        assert_allclose(rows.x_num[held_out], expected, atol=1e-6)
    assert_allclose(preprocessor.transform(new).x_num, peer.fit(train, y).transform(new), atol=1e-6)


def test_no_row_sees_its_own_label_in_its_target_encoding():
    train, y = words(100, colours=list("abcdefghij")), np.arange(100.0)
    before = fit(train, y, encoding="target", scaling="none")[1].x_num
    y[7] = 1e4
    after = fit(train, y, encoding="target", scaling="none")[1].x_num
    assert_array_equal(after[7], before[7])
    assert not np.array_equal(after, before)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"max_categories": 3}, {"max_categories": 4}),
        ({"min_frequency": 3}, {"min_frequency": 3}),
    ],
)
def test_rare_categories_are_those_that_scikit_learn_groups(ours, theirs):
    train = column_of("a" + "b" * 5 + "c" * 2 + "d" * 9 + "e" * 3)
    grouped = sk.OneHotEncoder(sparse_output=False, **theirs).fit_transform(train)
    assert_array_equal(fit(train, encoding="onehot", **ours)[1].x_num, grouped[:, :-1])
    assert_array_equal(fit(train, **ours)[1].x_cat[:, 0] == 0, grouped[:, -1])


def test_equally_frequent_categories_are_capped_by_name_whatever_their_order():
    frame = pd.DataFrame({"c": pd.Categorical(list("dcbaz" * 2 + "z"), list("zdcba"))})
    assert fit(frame, max_categories=3)[0].categorical[0].levels == ["a", "b", "z"]


def test_categories_that_only_other_rows_hold_are_not_learnt():
    preprocessor, _ = fit(column_of("abcabcz")[:6])
    assert preprocessor.categorical[0].levels == ["a", "b", "c"]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_an_identifier_takes_one_column(encoding):
    preprocessor, _ = fit(column_of(f"id {i}" for i in range(5000)), encoding=encoding)
    assert preprocessor.origins == ["c"]
    assert preprocessor.categorical[0].levels == []


def test_an_encoding_larger_than_the_machines_memory_is_refused(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=10_000))
    with pytest.raises(InputError, match=r"600 rows of 7 columns.*preprocess\.max_categories"):
        fit(words(), encoding="onehot")


def test_origins_and_schema_follow_the_layout():
    frame = pd.concat([words(), numbers()], axis=1)
    preprocessor, rows = fit(frame, onehot_up_to=3)
    assert preprocessor.origins == ["skewed", "year", "negative", *["size/€"] * 3, "colour"]
    assert preprocessor.schema(0) == Schema(6, 3, (5,), 0)
    assert_array_equal(rows.x_num[:, 3:], pd.get_dummies(frame["size/€"]))
    assert (rows.x_num.dtype, rows.x_cat.dtype) == (np.float32, np.int64)


def test_columns_that_never_vary_are_dropped():
    idle = column_of("aaaa").assign(same=1.0, empty=np.nan, gappy=[1, 1, np.nan, 1])
    assert fit(idle, imputation="none")[0].origins == ["gappy"]
    with pytest.raises(InputError, match="No column varies"):
        fit(idle)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("scaling", SCALINGS)
def test_rows_are_encoded_alike_after_saving_alone_and_reordered(scaling, encoding, tmp_path):
    train = pd.concat([numbers(60, gaps=0.1), words(60, gaps=0.1)], axis=1)
    new = pd.concat([numbers(30, 1, 0.2), words(30, 1, 0.2, ["pink", "red"])], axis=1)
    preprocessor, _ = fit(train, np.arange(60) % 3, scaling=scaling, encoding=encoding)
    expected = preprocessor.transform(new).matrix()
    preprocessor.save(tmp_path)
    loaded = Preprocessor.load(tmp_path)
    assert loaded.schema(3) == preprocessor.schema(3)
    assert_array_equal(loaded.transform(new.iloc[:, ::-1]).matrix(), expected)
    assert_array_equal(loaded.transform(new[4:5]).matrix(), expected[4:5])
    assert_array_equal(loaded.transform(new[:0]).matrix(), expected[:0])


@pytest.mark.parametrize("kind", ["groups", "times"])
def test_statistics_of_a_row_use_no_target_of_its_group_or_of_its_future(kind):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"item": pd.Categorical(random.integers(30, size=800).astype(str))})
    y, units = random.normal(size=800), np.arange(800) // 8

    def encoded(target):
        spec = PreprocessSpec(statistics_above=10, scaling="none")
        return Preprocessor.fit(frame, target, True, spec, **{kind: units})[1].x_num

    barred = units == 60 if kind == "groups" else units >= 60
    before, after = encoded(y), encoded(y + 5 * barred)
    assert_array_equal(before[units == 60], after[units == 60])
    assert not np.allclose(before[units > 65], after[units > 65])
