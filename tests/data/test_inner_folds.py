from dataclasses import replace

import numpy as np
import pytest

from helpers import make_frame, make_table
from tabbench.data.splits import InnerFolds, bag_notices, make_splits
from tabbench.errors import InputError
from tabbench.specs import BagSpec, SplitSpec

TABLE = make_table(make_frame("multiclass", 400))
EIGHT = BagSpec(folds=8)


def inner(table, spec=SplitSpec(), bag=EIGHT):  # noqa: B008
    (split,) = make_splits(table, spec)
    return split, list(InnerFolds(table, split, spec, bag))


def test_each_repeat_holds_out_every_row_once_and_keeps_the_classes_shares():
    split, folds = inner(TABLE, bag=BagSpec(folds=8, repeats=2))
    rows = np.union1d(split.train, split.val)
    for repeat in folds[:8], folds[8:]:
        assert sorted(np.concatenate([fold.val for fold in repeat])) == list(rows)
        counts = np.array([np.bincount(TABLE.target[fold.val]) for fold in repeat])
        assert np.ptp(counts, axis=0).max() <= 1
    for fold in folds:
        assert list(fold.train) == sorted(set(rows) - set(fold.val))
    assert set(folds[0].val) != set(folds[8].val)


def test_the_rows_never_move():
    assert list(inner(TABLE)[1][0].val[:5]) == [0, 14, 15, 22, 27]


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("kind", ["group", "time"])
def test_no_group_or_later_row_reaches_a_member(kind, seed):
    random = np.random.default_rng(seed)
    key = random.integers(random.integers(8, 200), size=len(TABLE))
    split, folds = inner(replace(TABLE, split_key=key), SplitSpec(kind=kind, column="k", seed=seed))
    assert len(folds) >= 2
    for fold in folds:
        assert len(fold.val)
        assert not set(split.test) & {*fold.train, *fold.val}
        assert not set(key[fold.train]) & set(key[fold.val])
        assert kind == "group" or key[fold.train].max() < key[fold.val].min()


def test_a_rare_class_keeps_the_folds_and_a_lone_row_always_trains():
    (split,) = make_splits(TABLE, SplitSpec())
    target = np.zeros(len(TABLE), int)
    target[split.train[:3]], target[split.train[3]] = 1, 2
    table = replace(TABLE, target=target)
    folds = InnerFolds(table, split, SplitSpec(), EIGHT)
    counts = [list(np.bincount(target[fold.train])[1:]) for fold in folds]
    assert counts == [[2, 1]] * 3 + [[3, 1]] * 5
    assert not bag_notices(table, split, SplitSpec(), EIGHT)
    few = replace(split, train=split.train[4:15], val=split.val[:4])
    assert bag_notices(table, few, SplitSpec(), EIGHT) == ["Too few rows for bag.folds=8: using 3."]


def test_a_tiny_table_keeps_five_rows_in_a_fold():
    _, folds = inner(make_table(make_frame("regression", 25)))
    assert [len(fold.val) for fold in folds] == [5] * 4


def test_repeats_of_forward_folds_are_refused():
    table = replace(TABLE, split_key=np.arange(len(TABLE)))
    with pytest.raises(InputError, match="would be the same"):
        inner(table, SplitSpec(kind="time", column="k"), BagSpec(folds=3, repeats=2))
