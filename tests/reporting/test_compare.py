from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from helpers import tabbench


def compare(*words):
    outcome = tabbench("compare", *words, "--csv", "changes.csv", "--fail-on-regression")
    assert outcome.status in (0, 1), outcome.err
    return outcome, pd.read_csv("changes.csv").set_index(["dataset", "model"])


@pytest.mark.parametrize(("metric", "change"), [("accuracy", "better"), ("log_loss", "worse")])
def test_the_metrics_direction_decides(scores_file, metric, change):
    old = scores_file({"a": [0.5], "b": [0.6]}, "old.csv", metric)
    new = scores_file({"a": [0.7], "b": [0.6]}, "new.csv", metric)
    outcome, cells = compare(old, new)
    assert cells["change"].tolist() == [change, "same"]
    assert outcome.status == (change == "worse")
    assert "up 1" in outcome.out
    assert "down 1" in outcome.out
    assert tabbench("compare", old, new).status == 0


def test_ranks_are_recomputed_on_what_is_common(scores_file):
    old = scores_file({"a": [1, 1], "b": [2, 2], "gone": [0.5, 0.5]}, "old.csv")
    new = scores_file({"a": [1, 1, 9, 9, 9], "b": [2, 2, 1, 1, 1], "fresh": [1.5]}, "new.csv")
    outcome, cells = compare(old, new)
    assert outcome.status == 0
    assert cells["mean_rank_before"].tolist() == cells["mean_rank_after"].tolist() == [1, 2, 1, 2]
    for line in ("Models added: fresh.", "Models gone: gone.", "Datasets added: d2, d3 and d4."):
        assert line in outcome.out


@pytest.mark.parametrize(("tolerance", "status"), [("0", 1), ("0.019", 1), ("0.02", 0), ("3%", 0)])
def test_tolerance_is_a_share_of_the_earlier_score(scores_file, tolerance, status):
    files = scores_file({"a": [100]}, "old.csv"), scores_file({"a": [102]}, "new.csv")
    assert compare(*files, "--tolerance", tolerance)[0].status == status


@pytest.mark.parametrize(
    ("gap", "change", "back"), [("failed", "failed", "fixed"), (None, "lost", "new")]
)
def test_a_vanished_score_is_a_regression_at_any_tolerance(scores_file, gap, change, back):
    old = scores_file({"a": [1, 1], "b": [2, 2]}, "old.csv")
    new = scores_file({"a": [1, gap], "b": [2, 2]}, "new.csv")
    outcome, cells = compare(old, new, "--tolerance", "50%")
    assert (outcome.status, cells["change"]["d1", "a"]) == (1, change)
    outcome, cells = compare(new, old)
    assert (outcome.status, cells["change"]["d1", "a"]) == (0, back)


def test_seeds_tell_noise_from_change(store_run):
    before = np.array([1.0, 1.2, 0.8, 1.1])
    after = {"noisy": before * 1.05, "broken": before * 2}
    for model, scores in after.items():
        for seed in range(4):
            store_run(model, rmse=before[seed], seed=seed, root="old")
            store_run(model, rmse=scores[seed], seed=seed, root="new", config_id=f"new {model}")
    cells = compare("old", "new")[1].loc["houses"]
    assert cells["change"].to_dict() == {"broken": "worse", "noisy": "within noise"}
    for model, scores in after.items():
        expected = stats.ttest_ind(before, scores, equal_var=False).pvalue
        assert cells["p_value"][model] == pytest.approx(expected)
    assert compare("old", "new", "--model", "noisy")[0].status == 0


def test_folds_are_paired_and_only_common_ones_count(store_run):
    before, after = np.array([1, 5, 9, 13]), np.array([1.1, 5.12, 9.09, 13.1])
    for fold in range(4):
        store_run("a", rmse=before[fold], fold=fold, root="old")
        store_run("a", rmse=after[fold], fold=fold, root="new")
    store_run("a", rmse=0.1, fold=4, root="new")
    cell = compare("old", "new")[1].iloc[0]
    corrected = stats.ttest_rel(after, before).statistic / np.sqrt(1 + 4 * 20 / 80)
    assert (cell["after"], cell["p_value"]) == pytest.approx(
        (after.mean(), 2 * stats.t.sf(corrected, 3))
    )
    assert cell["change"] == "worse"


def test_repeated_identical_seeds_make_any_change_real(store_run):
    for seed in range(2):
        store_run("a", rmse=1, seed=seed, root="old")
        store_run("a", rmse=1.01, seed=seed, root="new")
    assert compare("old", "new")[1][["p_value", "change"]].iloc[0].tolist() == [0, "worse"]


def test_a_resaved_leaderboard_equals_its_scores(store_run):
    for model, rmse in {"=a": 1234.56789, "b": 1234.56799}.items():
        for fold in range(2):
            store_run(model, "x/y", rmse + fold, fold=fold)
    tabbench("leaderboard", "--csv", "board.csv", "--scores", "scores.csv")
    options = {"sep": ";", "decimal": ",", "float_format": "%.6g", "encoding": "utf-8-sig"}
    pd.read_csv("board.csv").to_csv("resaved.csv", index=False, lineterminator="\r\n", **options)
    outcome, cells = compare("scores.csv", "resaved.csv")
    assert (outcome.status, cells["change"].tolist()) == (0, ["same", "same"])
    assert cells["rank_after"].tolist() == [1, 2]


def test_other_data_is_not_compared(store_run):
    for root, rmse in (("old", 1), ("new", 2)):
        store_run("a", "edited", rmse, data=root, root=root)
        store_run("a", "kept", 1, root=root)
    outcome, cells = compare("old", "new")
    assert cells.index.tolist() == [("kept", "a")]
    assert "data or splits differ: edited" in outcome.out
    assert tabbench("compare", "old", "new", "--dataset", "edited").status == 2


def test_an_edited_model_is_matched_with_its_earlier_version_on_the_same_split(store_run):
    for root in ("old", "new"):
        store_run("a", rmse=1, root=root)
    store_run("a", rmse=5, root="new", config_id="edited")
    store_run("a", rmse=7, root="new", split_seed=1)
    assert compare("old", "new")[1][["before", "after"]].to_numpy().tolist() == [[1, 5]]
    assert compare("new", "new")[1]["change"].unique().tolist() == ["same"]


def test_nothing_in_common_is_no_pass(scores_file):
    outcome = tabbench("compare", scores_file({"a": [1]}), scores_file({"b": [1]}, "new.csv"))
    assert outcome.status == 2
    assert "no model and dataset in common" in outcome.err
    scores_file({"a": [1], "b": [None, 1]})
    scores_file({"a": [None, 1], "b": [1]}, "new.csv")
    assert compare("scores.csv", "new.csv")[0].status == 1
    assert tabbench("compare", "scores.csv", "new.csv", "--tolerance", "nan").status == 2
    assert Path("changes.csv").read_text().count("lost") == 2


def test_an_old_failure_is_no_regression_against_its_own_leaderboard(scores_file):
    scores = scores_file({"a": [1, "failed"], "b": [2, 2]})
    tabbench("leaderboard", scores, "--csv", "board.csv")
    outcome, cells = compare("board.csv", scores)
    assert (outcome.status, cells["change"]["d1", "a"]) == (0, "failed")
