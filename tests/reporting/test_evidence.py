import numpy as np
import pandas as pd
import pytest
from scipy import stats

from helpers import make_frame, only_run, tabbench
from tabbench.reporting.ranking.evidence import pairs_told_apart
from tabbench.reporting.ranking.leaderboard import build_leaderboard, leaderboard_table
from tabbench.reporting.scores.selection import Selection
from tabbench.reporting.scores.sources import read_sources
from tabbench.stats import significance


def board_of(*sources):
    return build_leaderboard(read_sources(sources), Selection())


def standings(board):
    return dict(zip(board.grid.models, board.evidence.standings, strict=True))


@pytest.mark.parametrize("seed", range(3))
def test_friedman_agrees_with_scipy_on_tables_with_ties(scores_file, seed):
    errors = np.random.default_rng(seed).integers(1, 5, (4, 15)) + np.array([[0], [0], [1], [1]])
    grid = board_of(scores_file(dict(zip("abcd", errors, strict=True)))).grid
    expected = stats.friedmanchisquare(*errors).pvalue
    assert significance.friedman(grid.wins, grid.met) == pytest.approx(expected)


@pytest.mark.parametrize("count", [12, 80])
def test_two_models_get_wilcoxons_test(scores_file, count):
    random = np.random.default_rng(1)
    units = 10.0 ** random.integers(-3, 9, count)  # must not matter
    a, b = random.uniform(1, 2, (2, count)) + np.array([[0], [0.2]])
    table = leaderboard_table(scores_file({"a": a * units, "b": b * units}))
    expected = stats.wilcoxon((b - a) / np.maximum(a, b)).pvalue
    assert table["p_value"].tolist() == pytest.approx([np.nan, expected], nan_ok=True)
    assert table["vs_best"].tolist() == ["best", "worse" if expected < 0.05 else "no clear gap"]


@pytest.mark.parametrize("models", [2, 5])
def test_too_few_datasets_is_never_called_a_tie(scores_file, models):
    def sweep(datasets):
        return board_of(scores_file({f"m{m}": [m + 1] * datasets for m in range(models)}))

    few, enough = sweep(5), sweep(6)
    assert set(few.evidence.standings[1:]) == {"too few datasets"}
    assert "too few datasets" in few.verdict
    assert "at least 6" in few.method
    assert pairs_told_apart(few.grid) is None
    assert set(enough.evidence.standings[1:]) == {"worse"}
    assert "is significant" in enough.verdict


def test_a_large_field_of_unalike_models_needs_more_datasets(scores_file):
    board = board_of(scores_file(dict(enumerate(np.random.default_rng(0).random((20, 7))))))
    assert set(board.evidence.standings) == {"best", "too few datasets"}
    assert "up to 13 with this many models" in board.method


def test_each_rival_gets_its_own_standing(scores_file):
    table = {"a": [1, 2] * 6 + [1], "close": [2, 1] * 6 + [2], "far": [5] * 13, "rare": [9] * 3}
    board = board_of(scores_file(table))
    assert list(standings(board).values()) == ["best", "no clear gap", "worse", "too few datasets"]
    assert "close cannot be told apart" in board.verdict


def test_a_leader_that_loses_head_to_head_says_so(scores_file):
    # `spiky` beats `steady` widely where it wins, and trails all others narrowly elsewhere.
    table = {
        "steady": [10] * 50,
        "spiky": [1] * 30 + [10.5] * 20,
        "x": [10.1] * 50,
        "y": [10.2] * 50,
    }
    board = board_of(scores_file(table))
    assert standings(board)["spiky"] == "better"
    assert "head to head it loses to spiky" in board.verdict


def test_cross_validation_uses_the_corrected_t_test(store_run):
    a, b = np.array([1.0, 1.3, 0.9, 1.2, 1.1]), np.array([1.1, 1.35, 1.1, 1.22, 1.25])
    for fold in range(5):
        store_run("a", rmse=a[fold], fold=fold, split="cv")
        store_run("b", rmse=b[fold], fold=fold, split="cv")
    store_run("once", rmse=5, split="cv")
    board = board_of()
    widening = np.sqrt(1 + 5 * 20 / 80)
    plain = stats.ttest_rel(b, a)
    assert plain.pvalue < 0.05 < board.evidence.p_values[1]
    assert board.evidence.p_values[1] == pytest.approx(
        2 * stats.t.sf(plain.statistic / widening, 4)
    )
    interval = stats.t.interval(0.95, 4, a.mean(), stats.sem(a) * widening)
    assert board.evidence.intervals[0] == pytest.approx(interval)
    assert standings(board) == {"a": "best", "b": "no clear gap", "once": "too few folds"}


def test_a_holdout_uses_a_paired_bootstrap(store_run):
    random = np.random.default_rng(0)
    target, noise, other = random.normal(size=(3, 400))
    other *= 1.03 * np.sqrt(np.mean(noise**2) / np.mean(other**2))
    for model, errors in {"a": noise, "shadow": 1.02 * noise, "unrelated": other}.items():
        store_run(model, target=target, predictions=target + errors)
    store_run("unsaved", rmse=9)
    board = board_of()
    assert list(standings(board).values()) == ["best", "worse", "no clear gap", "not tested"]

    def rmse(errors, axis):
        return np.sqrt(np.mean(errors**2, axis))

    alone = stats.bootstrap((noise,), rmse, method="percentile", n_resamples=3000, random_state=0)
    assert board.evidence.intervals[0] == pytest.approx(alone.confidence_interval, abs=0.01)
    paired = stats.ttest_rel(noise**2, other**2).pvalue
    assert board.evidence.p_values[2] == pytest.approx(paired, abs=0.03)


@pytest.mark.parametrize(("split", "units"), [("group", "20 groups"), ("time", "8 time blocks")])
def test_rows_that_belong_together_are_resampled_together(store_run, split, units):
    # Twenty noisy measurements, each repeated 20 times, are no more evidence than twenty.
    errors = np.random.default_rng(0).normal(size=(2, 20)).repeat(20, axis=1)
    errors *= np.array([[1], [1.3]]) / np.sqrt(np.mean(errors**2, axis=1, keepdims=True))
    for model, own in zip("ab", errors, strict=True):
        run = {"target": np.zeros(400), "predictions": own}
        store_run(model, root="rows", **run)
        folder = store_run(model, split=split, **run)
    assert standings(board_of("rows"))["b"] == "worse"
    assert standings(board_of())["b"] == "not tested"
    assert f"needs each row's {split}" in board_of().method

    file = folder / "predictions.parquet"
    pd.read_parquet(file).assign(unit=np.arange(400) // 20).to_parquet(file)
    board = board_of()
    assert standings(board)["b"] == "no clear gap"
    assert f"over {units}" in board.method
    assert np.diff(board.evidence.intervals[0]) > 3 * np.diff(
        board_of("rows").evidence.intervals[0]
    )


def test_seeds_alone_prove_nothing_about_one_split():
    rows = [("d", m, "rmse", s, v + s / 100) for m, v in (("a", 1), ("b", 2)) for s in range(5)]
    pd.DataFrame(rows, columns=["dataset", "model", "metric", "seed", "value"]).to_csv("s.csv")
    assert standings(board_of("s.csv"))["b"] == "not tested"


@pytest.mark.parametrize("models", ["a", "ab"])
def test_a_model_that_failed_everywhere_is_never_the_best(store_run, models):
    for model in models:
        store_run(model, rmse=1)
        store_run(model, seed=1, status="failed")
    board = board_of("results")
    assert standings(board) == dict.fromkeys(models, "failed")
    assert board.verdict.startswith("Every model has a failed run")


def test_runs_and_their_ensemble_store_their_groups():
    make_frame("regression", 120).assign(shop=np.arange(120) % 30).to_csv("t.csv", index=False)
    data = "dataset.path=t.csv", "dataset.target=y", "split=group", "split.column=shop"
    assert "Paired bootstrap over 6 groups" in tabbench("sweep", "model=linear,dummy", *data).out
    tabbench("ensemble")
    stored = pd.read_parquet(only_run("*ensemble*") / "predictions.parquet")
    assert stored.groupby(stored["row"] % 30)["unit"].nunique().max() == 1
    assert stored["unit"].nunique() == (stored["row"] % 30).nunique()
