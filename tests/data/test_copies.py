"""Rows that repeat more than chance explains."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from helpers import make_table, only_run, tabbench
from tabbench.data.audit import audited
from tabbench.data.copies import copies_among
from tabbench.data.splits import InnerFolds, make_splits
from tabbench.specs import BagSpec, SplitSpec


def oversampled(seed=0, values=None):
    """300 rows of noise, and 200 copies of those of the rare class."""
    random = np.random.default_rng(seed)
    x = random.integers(values, size=(300, 6)) if values else random.normal(size=(300, 6))
    rows = pd.DataFrame(x).add_prefix("x").assign(y=random.random(300) < 0.15)
    copies = rows[rows["y"]].sample(200, replace=True, random_state=seed)
    return pd.concat([rows, copies]).sample(frac=1, random_state=seed)


def folds_of(frame):
    table, spec = make_table(frame.reset_index(drop=True)), SplitSpec(test_size=0)
    return InnerFolds(table, *make_splits(table, spec), spec, BagSpec(folds=5, repeats=2))


@pytest.mark.parametrize("values", [None, 9])
@pytest.mark.parametrize("has_id", [False, True])
def test_no_member_trains_on_a_copy_of_a_row_that_it_holds_out(values, has_id):
    frame = oversampled(values=values)
    original = frame.index.to_numpy()
    for fold in folds_of(frame.assign(row_id=range(len(frame))) if has_id else frame):
        assert not set(original[fold.train]) & set(original[fold.val])


@pytest.mark.parametrize("seed", range(9))
def test_rows_that_agree_because_the_columns_have_few_values_are_not_copies(seed):
    random = np.random.default_rng(seed)
    hidden = random.normal(size=(2000, 1))  # the columns go together, as in real tables
    x = np.digitize(hidden + random.normal(size=(2000, 3 + seed)), [-1, 1])
    frame = pd.DataFrame(x).add_prefix("x").assign(y=hidden[:, 0] > 0)
    assert frame.duplicated().mean() > 0.1
    assert copies_among(make_table(frame), np.arange(2000)) is None


def test_the_audit_counts_copies_without_test_rows_too():
    table = audited(make_table(oversampled().reset_index(drop=True)), SplitSpec(test_size=0))
    assert any("200 rows (40.0%) are duplicates" in warning for warning in table.warnings)


def test_a_flattered_test_score_is_also_given_without_the_copies():
    (frame := oversampled()).to_csv("t.csv", index=False)
    outcome = tabbench("run", "model=lightgbm", "dataset.path=t.csv", "dataset.target=y")
    said = re.search(r"roc_auc is ([\d.]+), not", " ".join((outcome.out + outcome.err).split()))
    rows = pd.read_parquet(only_run() / "predictions.parquet").query("part == 'test'")
    assert len(rows) == 100
    seen = np.delete(frame.index, rows["row"])
    new = rows[~frame.index[rows["row"]].isin(seen)]
    without = roc_auc_score(frame["y"].to_numpy()[new["row"]], new.iloc[:, -1])
    assert float(said[1]) == pytest.approx(without, abs=1e-4)
