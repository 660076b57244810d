import shlex
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

import tabbench as api
from helpers import make_frame, only_run, tabbench
from tabbench.fitting.blend import greedy_weights
from tabbench.stats.metrics import METRICS
from tabbench.store.result import read_result


def train(task="regression", **keys):
    frame = make_frame(task, 200)
    frame["a"] = frame["a"] ** 3  # so that neither kind of model has it all its own way
    frame.to_csv("train.csv", index=False)
    return [api.run(m, "train.csv", "y", **keys).folder for m in ("dummy", "linear", "knn")]


def ensemble():
    outcome = tabbench("ensemble")
    assert outcome.status == 0, outcome.err
    folder = only_run("*-ensemble-*")
    return folder, read_result(folder)


def test_independent_errors_get_inverse_variance_weights():
    random = np.random.default_rng(0)
    y = random.normal(size=20_000)
    candidates = [y + random.normal(0, spread, len(y)) for spread in (1, 3**0.5)] + [y + 50]
    assert greedy_weights(y, candidates, METRICS["rmse"]) == pytest.approx(
        [0.75, 0.25, 0], abs=0.02
    )


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_the_ensemble_is_its_members_weighted_mean_and_predicts_after_a_move(task):
    runs = train(task)
    folder, result = ensemble()
    metric, members = METRICS[result.metric], result.details["members"]
    alone = [metric.error(read_result(run).scores["val"][metric.name]) for run in runs]
    assert metric.error(result.scores["val"][metric.name]) <= min(alone)

    def last_column(run):
        return pd.read_parquet(run / "predictions.parquet").set_index("row").iloc[:, -1]

    blended = sum(m["weight"] * last_column(folder.parent / m["run"]) for m in members)
    np.testing.assert_allclose(last_column(folder), blended)
    assert result.seconds.fit == pytest.approx(sum(read_result(run).seconds.fit for run in runs))
    seconds = [read_result(folder.parent / m["run"]).seconds.predict for m in members]
    assert result.seconds.predict == pytest.approx(sum(seconds))
    assert "ensemble" in set(api.leaderboard("results")["model"])

    shutil.move(folder, "moved")
    shutil.rmtree("results")
    predicted = api.load("moved").predictions("train.csv").iloc[:, -1]
    np.testing.assert_allclose(predicted[blended.index], blended)
    assert set(api.load("moved").explain().columns["column"][:3]) == {"a", "b", "colour"}


def test_test_rows_do_not_move_the_weights():
    dummy, *_ = train()
    before = ensemble()[1].details
    assert len(before["members"]) > 1
    path = dummy / "predictions.parquet"
    table = pd.read_parquet(path)
    table["prediction"] = table["prediction"].where(table["part"] == "val", table["target"])
    table.to_parquet(path)
    assert ensemble()[1].details == before


def test_each_fold_and_table_gets_its_own():
    train(split="cv", settings={"split.folds": 2})
    api.run(
        "linear", make_frame("regression", 200, seed=1), "y", settings={"dataset.name": "train"}
    )
    assert tabbench("ensemble").status == 0
    results = map(read_result, Path("results/runs").glob("*-ensemble-*"))
    assert sorted(result.details["candidates"] for result in results) == [1, 3, 3]


def test_the_commands_named_for_unsaved_members_make_it_predict():
    train(save_model=False)
    folder, _ = ensemble()
    outcome = tabbench("predict", folder, "train.csv")
    assert outcome.status == 2
    for command in outcome.err.splitlines()[1:]:
        assert tabbench(*shlex.split(command)[1:]).status == 0
    assert tabbench("predict", folder, "train.csv").status == 0


def test_a_folder_without_runs_is_wrong_input():
    outcome = tabbench("ensemble", "nowhere")
    assert (outcome.status, "no finished runs" in outcome.err) == (2, True)
    assert not Path("nowhere").exists()


def test_seeds_that_share_a_study_pay_for_it_once():
    keys = {"model.n_estimators": 2, "tune.trials": 1}
    runs = api.run("random_forest", make_frame("regression", 200), "y", seeds=3, settings=keys)
    result = ensemble()[1]
    assert len(result.details["members"]) > 1
    assert result.seconds.tune == read_result(runs.folder).seconds.tune > 0


def test_other_candidates_make_another_ensemble_which_replaces_the_old():
    train()
    shutil.copytree("results", "theirs")
    first = ensemble()[1]
    assert ensemble()[1].run_id == first.run_id
    api.run("linear", "train.csv", "y", settings={"model.alpha": 30})
    second = ensemble()[1]
    assert second.config_id != first.config_id
    assert second.run_id != first.run_id
    assert tabbench("ensemble", "theirs").status == 0
    one_way, other_way = api.leaderboard("results", "theirs"), api.leaderboard("theirs", "results")
    assert one_way["model"].str.endswith("ensemble").sum() == 2
    pd.testing.assert_frame_equal(one_way, other_way)


def test_an_ensemble_is_one_row_though_a_model_ran_on_one_dataset_only():
    train()
    api.run("linear", "iris")
    assert tabbench("ensemble").status == 0
    assert list(api.leaderboard()["model"]).count("ensemble") == 1


def test_named_ensembles_of_chosen_models_stand_side_by_side():
    train()
    assert tabbench("ensemble", "--model", "dummy,k*", "--name", "weak").status == 0
    assert tabbench("ensemble").status == 0
    found = {r.label: r for r in map(read_result, Path("results/runs").glob("*-ensemble-*"))}
    assert {name: r.details["candidates"] for name, r in found.items()} == {
        "weak": 2,
        "ensemble": 3,
    }
    assert tabbench("ensemble", "--name", "knn").status == 2
    assert "Did you mean 'linear'" in tabbench("ensemble", "--model", "liner").err


def test_bags_and_holdouts_blend_on_the_rows_that_they_share():
    train(bag={"folds": 2})
    assert "160 out-of-fold rows" in tabbench("ensemble").out
    shutil.rmtree(only_run("*-linear-*"))
    api.run("linear", "train.csv", "y")  # far better than the bags that are left
    assert "the 32 held-out rows that all candidates share" in tabbench("ensemble").out
    folder, result = ensemble()
    explanation = api.load(folder).explain(repeats=1)
    assert explanation.n_rows == 32
    assert explanation.score == pytest.approx(result.scores["val"]["rmse"])


def test_damage_to_a_run_costs_only_that_run_and_a_failure_nothing():
    dummy, linear, knn = train()
    folder, _ = ensemble()
    before = tabbench("predict", folder, "train.csv").out
    for run in (dummy, linear, knn):
        shutil.rmtree(run / "rows")
    ensemble()
    assert tabbench("predict", folder, "train.csv").out == before
    with patch("tabbench.runs.blending.link_tree", side_effect=OSError("No space left")):
        assert tabbench("ensemble").status == 1
    assert tabbench("predict", folder, "train.csv").out == before
    (linear / "predictions.parquet").write_bytes(b"PAR1")
    outcome = tabbench("ensemble")
    assert (outcome.status, "leaves out linear" in outcome.err) == (0, True)
    assert ensemble()[1].details["candidates"] == 2
