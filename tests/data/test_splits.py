import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import make_frame, make_table, tabbench
from tabbench.data.loading import load_table, table_from_frame
from tabbench.data.splits import make_splits
from tabbench.errors import InputError
from tabbench.specs import DatasetSpec, SplitSpec

seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)
TASKS = st.sampled_from(["binary", "multiclass", "regression"])


def parts(split):
    return split.train, split.val, split.test


def split_frame(frame, **settings):
    spec = SplitSpec.parse(settings)
    table = table_from_frame(frame, "y", split=spec)
    return table, make_splits(table, spec)


def with_keys(task, sizes, seed):
    keys = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(sizes)), sizes))
    return make_frame(task, len(keys), "numeric", seed=seed).assign(key=keys), keys


@seeded
@given(TASKS, st.integers(30, 200), st.integers(1, 5), st.integers(1, 3), st.integers(0, 99))
def test_folds_divide_the_rows_and_keep_the_class_balance(task, n_rows, folds, repeats, seed):
    frame = make_frame(task, n_rows, "numeric", seed=seed)
    table, splits = split_frame(frame, folds=folds, repeats=repeats, seed=seed)
    assert [split.fold for split in splits] == list(range(folds * repeats))
    assert len({split.fingerprint for split in splits}) == len(splits)
    for split in splits:
        assert sorted(np.concatenate(parts(split))) == list(range(n_rows))
        for label in range(len(table.classes)):
            share = np.mean(table.target == label)
            assert abs(np.sum(table.target[split.test] == label) - share * len(split.test)) < 2
    if folds > 1:
        tested = np.concatenate([split.test for split in splits[-folds:]])
        assert sorted(tested) == list(range(n_rows))


@seeded
@given(TASKS, st.lists(st.integers(3, 60), min_size=6, max_size=30), st.integers(1, 4))
def test_no_group_is_on_two_sides(task, sizes, folds):
    frame, keys = with_keys(task, sizes, seed=len(sizes))
    table, splits = split_frame(frame, kind="group", column="KEY", folds=folds)
    assert "key" not in table.features
    for split in splits:
        assert sorted(np.concatenate(parts(split))) == list(range(len(keys)))
        assert sum(len(set(keys[rows])) for rows in parts(split)) == len(sizes)
    if folds > 1:
        assert sorted(np.concatenate([s.test for s in splits])) == list(range(len(keys)))


@seeded
@given(TASKS, st.lists(st.integers(3, 60), min_size=6, max_size=30), st.integers(1, 4))
def test_time_runs_from_training_through_validation_to_test(task, sizes, folds):
    frame, keys = with_keys(task, sizes, seed=len(sizes))
    frame["key"] = pd.to_datetime(keys * 9, unit="D").strftime("%d %b %Y")
    _, splits = split_frame(frame, kind="time", column="key", folds=folds)
    for split in splits:
        train, val, test = (keys[rows] for rows in parts(split))
        assert train.max() < val.min() <= val.max() < test.min()
        assert sum(map(len, parts(split))) == np.sum(keys <= test.max())
    assert keys[splits[-1].test].max() == keys.max()


@pytest.mark.parametrize("kind", ["group", "time"])
def test_keyed_splits_have_the_sizes_asked_for(kind):
    _, (split,) = split_frame(with_keys("binary", [5] * 100, 0)[0], kind=kind, column="key")
    assert [len(rows) for rows in parts(split)] == [320, 80, 100]


@pytest.mark.parametrize("kind", ["group", "time"])
@pytest.mark.parametrize("sizes", [[90, 5, 5], [5, 90, 5], [5, 5, 90]])
def test_three_keys_are_enough(kind, sizes):
    _, (split,) = split_frame(with_keys("binary", sizes, 0)[0], kind=kind, column="key")
    assert sorted(map(len, parts(split))) == [5, 5, 90]


def test_groups_with_the_rare_class_reach_every_fold():
    frame, keys = with_keys("binary", [4] * 100, 0)
    table, splits = split_frame(frame.assign(y=keys < 10), kind="group", column="key", folds=5)
    assert [table.target[split.test].sum() for split in splits] == [8] * 5


def test_row_counter_can_order_the_rows():
    table, (split,) = split_frame(make_frame(n_rows=50).reset_index(), kind="time", column="index")
    assert (table.dropped, split.test.tolist()) == (("index",), list(range(40, 50)))


@pytest.mark.parametrize("seed", range(8))
def test_holdout_keeps_a_single_row_of_a_class_for_training(seed):
    frame = make_frame(n_rows=20 + seed).assign(y="common")
    frame.loc[3, "y"] = "rare"
    assert 3 in split_frame(frame, seed=seed)[1][0].train


@pytest.mark.parametrize("split", ["holdout", "cv"])
def test_rare_class_breaks_no_run(split):
    frame = make_frame("multiclass", 60)
    frame.loc[0, "y"] = "single"
    frame.to_csv("t.csv", index=False)
    outcome = tabbench(
        "run", "model=linear", "dataset.path=t.csv", "dataset.target=y", f"split={split}"
    )
    assert outcome.status == 0
    assert "The class 'single' has only one row, and so cannot be scored" in outcome.out


def test_released_splits_never_move():
    adult = load_table(DatasetSpec(source="bundled", id="adult"), SplitSpec())
    assert adult.fingerprint == "7d2afd39e3946d53"
    assert make_splits(adult, SplitSpec())[0].fingerprint == "c1a2736a0f861d78"
    assert make_splits(adult, SplitSpec(kind="cv", only=[3]))[0].fingerprint == "73a410eae66e82da"
    with pytest.raises(InputError, match="split=cv"):
        make_splits(adult, SplitSpec(folds=5))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kind": "group"}, "needs split.column"),
        ({"kind": "group", "column": "y"}, "is the target"),
        ({"column": "a"}, "needs split=group or split=time"),
        ({"kind": "group", "column": "color"}, "Did you mean 'colour'"),
        ({"kind": "group", "column": "colour", "folds": 9}, "too few different values"),
        ({"kind": "time", "column": "colour"}, "needs dates or numbers"),
        ({"kind": "time", "column": "a"}, "rows have no time"),
        ({"kind": "time", "column": "a", "repeats": 2}, "would all be the same"),
        ({"kind": "holdout", "folds": 3}, "split=cv"),
        ({"kind": "cv", "folds": 99}, "only 40 rows"),
        ({"kind": "cv", "only": [5]}, "folds 0 to 4"),
        ({"test_size": 0.999}, "no training rows"),
    ],
)
def test_impossible_split_is_explained(settings, message):
    with pytest.raises(InputError, match=message):
        split_frame(make_frame("regression", 40, gaps=0.1), **settings)


def test_features_never_move_a_row():
    frame = make_frame()
    tables = make_table(frame), make_table(frame.assign(a=-frame["a"]).drop(columns="b"))
    assert len({make_splits(table, SplitSpec())[0].fingerprint for table in tables}) == 1
