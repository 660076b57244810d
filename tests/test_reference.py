"""results/reference/ must describe today's defaults, and take a new model beside it."""

import re

import pandas as pd
import pytest

from helpers import CATALOG, ROOT, settings_for, tabbench
from random_weights import PRETRAINED
from tabbench.config.compose import compose_settings
from tabbench.config.overrides import parse_override
from tabbench.data.loading import load_table
from tabbench.runs.plan import plan_on_table
from tabbench.store.identity import config_id

REFERENCE = ROOT / "results" / "reference"
SCORES = pd.read_csv(REFERENCE / "scores.csv", dtype={"config_id": str}, low_memory=False)
BOARD = pd.read_csv(REFERENCE / "leaderboard.csv", index_col="model")
TUNED = pd.read_csv(REFERENCE / "tuned-scores.csv", dtype={"config_id": str})
RACE = "race (20 s)"


def published(model, dataset, metric):
    rows = SCORES.query("model == @model and dataset == @dataset and metric == @metric")
    return rows["value"].mean()


def test_every_model_without_pretrained_weights_is_there_with_its_present_defaults():
    names = {name for name in CATALOG.options("model") if "_paper" not in name} - set(PRETRAINED)
    stored = SCORES.query("model != @RACE")[["model", "config_id"]].itertuples(index=False)
    ids = dict(set(stored))
    assert ids.keys() == names
    for name in names:
        assert ids[name] == config_id(settings_for(f"model={name}")), name


@pytest.mark.parametrize(
    ("data", "titles"),
    [
        ("dataset=iris,diabetes seeds=3", ["iris/log_loss", "diabetes/rmse"]),
        ("dataset=uci dataset.id=crx split=cv split.folds=3", ["crx/roc_auc"]),
    ],
)
def test_a_new_model_joins_the_reference_and_an_old_one_repeats_its_scores(data, titles):
    assert tabbench("sweep", "model=lightgbm", "model.num_leaves=3", *data.split()).status == 0
    new = "lightgbm[num_leaves=3]"
    sources = "results", str(REFERENCE / "scores.csv")
    tabbench("leaderboard", *sources, "--datasets-of", new, "--csv", "joined.csv")
    joined = pd.read_csv("joined.csv", index_col="model")
    datasets = [title.partition("/")[0] for title in titles]
    assert set(joined.index) == {*SCORES.loc[SCORES["dataset"].isin(datasets), "model"], new}
    assert set(joined.index) >= set(BOARD.index) - {RACE}
    assert joined[titles[0]].notna().all()
    assert tabbench("sweep", "model=lightgbm", *data.split()).status == 0
    assert tabbench("leaderboard", "--model", "lightgbm", "--csv", "ours.csv").status == 0
    for title in titles:
        expected = published("lightgbm", *title.split("/"))
        assert pd.read_csv("ours.csv")[title].item() == pytest.approx(expected, rel=1e-3)


def test_the_leaderboard_follows_from_the_scores_and_separates_real_models():
    scores = str(REFERENCE / "scores.csv")
    tabbench("leaderboard", scores, "--datasets-of", RACE, "--csv", "again.csv")
    again = pd.read_csv("again.csv", index_col="model")
    columns = ["mean_rank", "elo", "improvability", "vs_best"]
    pd.testing.assert_frame_equal(again[columns], BOARD[columns], rtol=1e-4)
    assert (BOARD["vs_best"].drop("dummy") == "worse").any()


def test_the_manual_quotes_the_reference():
    page = (ROOT / "docs/results.md").read_text()
    ranking = page.partition("\n### ")[0]
    rows = re.findall(r"^\| `([^`]+)` \|(.*)\|$", ranking, re.MULTILINE)
    assert [model for model, _ in rows] == list(BOARD.index)
    for model, cells in rows:
        row, accuracy = BOARD.loc[model], published(model, "adult", "accuracy")
        expected = f"{row.mean_rank:.1f} {row.elo:.0f} {row.improvability:.0%} {accuracy:.4f}"
        assert cells.replace("|", "").split()[:4] == expected.split(), model


def test_the_tuned_rivals_have_todays_settings_and_the_splits_of_their_suite():
    words = "model=lightgbm,xgboost,catboost,mlp_plr", "dataset=iris", "tune.trials=20"
    words += ("tune.regimes=true",)
    everything = compose_settings([*map(parse_override, words)], CATALOG)
    table = load_table(everything[0].dataset, everything[0].split)
    runs = [run for settings in everything for run, _ in plan_on_table(settings, table)]
    assert set(TUNED["config_id"]) == {config_id(run.settings) for run in runs}
    assert tabbench("sweep", "model=dummy", "suite=reference_tuned").status == 0
    sources = "results", str(REFERENCE / "tuned-scores.csv")
    tabbench("leaderboard", *sources, "--datasets-of", "dummy", "--csv", "joined.csv")
    joined = pd.read_csv("joined.csv", index_col="model")
    assert set(joined.index) == {*TUNED["model"], "dummy"}
    assert (len(joined), set(joined["datasets"])) == (13, {16})


def test_the_manual_quotes_the_tuned_rivals():
    tabbench("leaderboard", str(REFERENCE / "tuned-scores.csv"), "--csv", "again.csv")
    page = (ROOT / "docs/results.md").read_text()
    for path in ("again.csv", REFERENCE / "tuned.csv"):
        for row in pd.read_csv(path).itertuples():
            cells = f"{row.mean_rank:.1f} | {row.elo:.0f} | {row.improvability:.0%}"
            assert f"| `{row.model}` | {cells} |" in page
