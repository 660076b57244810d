import numpy as np
import pandas as pd
import pytest
from bencheval.evaluator import BenchmarkEvaluator

from helpers import shared_data
from tabbench.errors import InputError
from tabbench.reporting.ranking.leaderboard import leaderboard_table
from tabbench.reporting.ranking.matrix import Grid
from tabbench.reporting.scores.sources import read_sources
from tabbench.stats.elo import fit_elo


def by_model(*sources, **options):
    return leaderboard_table(*sources, **options).set_index("model")


@pytest.mark.parametrize("seed", range(3))
def test_agrees_with_bencheval(seed):
    random = np.random.default_rng(seed)
    index = pd.MultiIndex.from_product(
        [[f"d{n}" for n in range(12)], list("abcde"), [0, 1]], names=["dataset", "model", "seed"]
    )
    rows = index.to_frame(index=False)
    # Sixteenths are exact and give many ties.
    errors = (random.integers(0, 5, len(rows)) + rows["model"].map("abcde".index) // 2) / 16
    is_accuracy = rows["dataset"] < "d4"
    rows["metric"] = np.where(is_accuracy, "accuracy", "rmse")
    rows.assign(value=np.where(is_accuracy, 1 - errors, errors)).to_csv("s.csv", index=False)
    evaluator = BenchmarkEvaluator("model", "dataset", "error", None, seed_column="seed")
    theirs = evaluator.leaderboard(
        rows.assign(error=errors).drop(columns="metric"),
        average_seeds=True,
        elo_kwargs={"BOOTSTRAP_ROUNDS": 1},
    ).sort_index()

    ours = by_model("s.csv").sort_index()
    np.testing.assert_allclose(ours["mean_rank"], theirs["rank"])
    np.testing.assert_allclose(ours["win_rate"], theirs["winrate"], atol=1e-6)
    np.testing.assert_allclose(ours["improvability"], theirs["improvability"])
    wins = Grid(read_sources(["s.csv"]).rows).wins.sum(axis=0)
    np.testing.assert_allclose(fit_elo(wins, virtual_ties=0), theirs["elo"], atol=0.1)


def test_a_virtual_tie_keeps_a_constant_loser_on_the_scale(scores_file):
    board = by_model(scores_file({"good": [1] * 5, "bad": [2] * 5}))
    lead = 400 * np.log10(5.5 / 0.5)
    assert board["elo"].tolist() == pytest.approx([1000 + lead / 2, 1000 - lead / 2])


def test_elo_is_blank_below_five_datasets(scores_file):
    board = by_model(scores_file({"a": [1] * 5, "b": [2] * 5, "rare": [3] * 4}))
    assert board["elo"].notna().to_dict() == {"a": True, "b": True, "rare": False}


def test_elo_interval_is_that_of_a_binomial(scores_file):
    board = by_model(scores_file({"a": [1] * 70 + [3] * 30, "b": [2] * 100}))
    wins = np.array([61, 79])  # the 2.5% and 97.5% points of 100 draws at 0.7
    expected = 1000 + 200 * np.log10((wins + 0.5) / (100.5 - wins))
    assert board.loc["a", ["elo_low", "elo_high"]].tolist() == pytest.approx(expected, abs=6)


def test_seeds_then_folds_are_averaged_and_datasets_weigh_the_same(store_run):
    for fold, seed, rmse in [(0, 0, 1), (0, 1, 2), (0, 2, 3), (1, 0, 6)]:
        store_run("a", "big", rmse, fold=fold, seed=seed)
        store_run("b", "big", 3.5, fold=fold, seed=seed)
    store_run("a", "small", 1, seconds={"fit": 10})
    store_run("b", "small", 2)
    board = by_model()
    assert board.loc["a", ["big/rmse", "mean_rank", "fit_seconds"]].tolist() == [4, 1.5, 6]
    assert board["rank"].tolist() == [1, 1]


def test_equal_scores_tie_however_many_seeds_are_averaged(store_run):
    store_run("once", rmse=0.1)
    for seed in range(3):
        store_run("thrice", rmse=0.1, seed=seed)
    assert by_model()["mean_rank"].tolist() == [1.5, 1.5]


def test_one_failed_seed_ranks_last_on_that_dataset(store_run):
    for dataset in ("x", "y"):
        for model, rmse in {"flaky": 1, "b": 2, "c": 3}.items():
            store_run(model, dataset, rmse)
    store_run("flaky", "y", seed=1, status="failed")
    flaky = by_model().loc["flaky"]
    assert flaky[["mean_rank", "improvability", "datasets", "missing"]].tolist() == [2, 0.5, 1, 1]
    assert pd.isna(flaky["y/rmse"])


@pytest.mark.parametrize("gap", [None, "unsupported"])
def test_a_gap_neither_helps_nor_hurts(scores_file, gap):
    table = leaderboard_table(scores_file({"a": [1, 1, 1], "b": [2, gap, gap], "c": [3, 3, 3]}))
    assert table["mean_rank"].tolist() == [1, 2, 3]
    assert table["missing"].tolist() == [0, 2, 0]
    assert "Partial coverage (unsupported or not run): b." in table.attrs["notes"][0]


def test_beating_only_the_weakest_does_not_win(scores_file):
    field = {"a": [1] * 8, "b": [2] * 8, "c": [3] * 8, "dummy": [9] * 9, "lucky": [None] * 8 + [8]}
    assert by_model(scores_file(field)).index[0] == "a"


def test_a_model_with_only_the_easy_fold_is_compared_on_it(store_run):
    store_run("whole", rmse=1, fold=0)
    store_run("whole", rmse=9, fold=1)
    store_run("part", rmse=2, fold=0)
    assert by_model()["improvability"].to_dict() == {"whole": 0, "part": 0.5}
    assert by_model().index[0] == "whole"


def test_a_model_that_met_nobody_has_no_rank(scores_file):
    board = by_model(scores_file({"alone": [None, 1], "a": [1], "b": [2], "no": ["unsupported"]}))
    assert board["rank"].dropna().to_dict() == {"a": 1, "b": 2}
    assert board.loc["alone", ["win_rate", "improvability"]].isna().all()


def test_groups_without_common_data_are_flagged(scores_file):
    table = leaderboard_table(scores_file({"a": [1], "b": [2], "x": [None, 1], "y": [None, 2]}))
    assert any("share no dataset" in note and "x and y" in note for note in table.attrs["notes"])


def test_complete_only(scores_file):
    path = scores_file({"a": [1, 5, 5], "b": [2, 1, "failed"], "c": [3, None, 1]})
    board = by_model(path, complete_only=True)
    assert board["d0/rmse"].to_dict() == {"a": 1, "b": 2, "c": 3}
    assert board.filter(like="/").shape[1] == 1
    with pytest.raises(InputError, match="leaves no dataset"):
        by_model(path, complete_only=True, datasets="d1,d2")


def test_datasets_of_a_model(scores_file):
    path = scores_file({"a": [1, 1, 5], "b": [2, 2, 4], "mine": [None, "failed", 6]})
    board = by_model(path, datasets_of="mi*")
    assert list(board.filter(like="/")) == ["d1/rmse", "d2/rmse"]
    assert board["mean_rank"].to_dict() == {"a": 1.5, "b": 1.5, "mine": 3}
    assert list(by_model(path, datasets_of="mine", models="a,b")["datasets"]) == [2, 2]
    with pytest.raises(InputError, match="no model 'yours'"):
        by_model(path, datasets_of="yours")


def test_published_scores_rank_as_pandas_ranks_them():
    path = shared_data("published/talent.csv")
    scores = pd.read_csv(path).query("task == 'regression'")
    wide = scores.pivot(index="dataset", columns="model", values="value").dropna(axis=1)
    board = by_model(path, tasks="regression", models=list(wide))
    np.testing.assert_allclose(board["mean_rank"], wide.rank(axis=1).mean()[board.index])
