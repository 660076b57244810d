"""results/reference/ must describe today's defaults, and take a new model beside it."""

import re

import pandas as pd
import pytest

from helpers import ROOT, settings_for, tabbench
from tabbench.store.identity import config_id

REFERENCE = ROOT / "results" / "reference"
SCORES = pd.read_csv(REFERENCE / "scores.csv", dtype={"config_id": str})


def test_every_model_has_its_present_defaults():
    stored = dict(SCORES[["model", "config_id"]].drop_duplicates().to_numpy())
    present = {model: settings_for(f"model={model}") for model in stored}
    # The reference is of each model's first revision.
    unrevised = [model for model in stored if present[model].about.revision == 1]
    assert len(unrevised) >= 7
    assert {m: stored[m] for m in unrevised} == {m: config_id(present[m]) for m in unrevised}


def test_a_new_model_joins_the_reference_and_an_old_one_repeats_its_scores():
    tabbench("sweep", "model=lightgbm", "model.num_leaves=31,3", "dataset=iris,diabetes", "seeds=3")
    sources = "results", str(REFERENCE / "scores.csv")
    tabbench("leaderboard", *sources, "--dataset", "iris,diabetes", "--csv", "joined.csv")
    joined = pd.read_csv("joined.csv", index_col="model")
    assert set(joined.index) == {*SCORES["model"], "lightgbm[num_leaves=3]"}
    assert joined["iris/log_loss"].notna().all()
    ours = tabbench("leaderboard", "--model", "lightgbm", "--csv", "ours.csv")
    published = pd.read_csv(REFERENCE / "leaderboard.csv", index_col="model").loc["lightgbm"]
    assert ours.status == 0
    for title in ("iris/log_loss", "diabetes/rmse"):
        assert pd.read_csv("ours.csv")[title].item() == pytest.approx(published[title], rel=1e-3)


def test_the_manual_quotes_the_reference():
    rows = re.findall(r"^\| `(\w+)` \|(.*)\|$", (ROOT / "docs/results.md").read_text(), re.M)
    values = SCORES.set_index(["model", "dataset", "metric"])["value"].sort_index()
    columns = ("adult", "accuracy"), ("cpu_act", "rmse"), ("mfeat-factors", "accuracy")
    assert {model for model, _ in rows} == set(SCORES["model"])
    for model, cells in rows:
        for column, cell in zip(columns, map(str.strip, cells.split("|")[:6:2]), strict=True):
            if cell:
                decimals = len(cell.partition(".")[2])
                assert cell == f"{values[model, *column].item():.{decimals}f}", (model, column)
