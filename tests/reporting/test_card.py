"""A race's model card."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from bs4 import BeautifulSoup
from sklearn.metrics import recall_score

import tabbench as api
from helpers import make_frame, only_run, tabbench

ONCE = "time_limit=3000", "bag.folds=2", "bag.repeats=1", "space=null", "jobs=1"


def race(*words):
    data = "dataset.path=t.csv", "dataset.target=y", "model=linear,lightgbm"
    assert tabbench("race", *data, *ONCE, *words).status == 0


def page(*words):
    outcome = tabbench("report", *words)
    assert outcome.status == 0, outcome.err
    return BeautifulSoup(Path("report.html").read_text(), "html.parser")


def test_the_card_says_what_the_model_is_and_what_to_expect():
    frame = make_frame().rename(columns={"a": "<script>a"}).assign(row_id=range(9000, 1000, -20))
    frame.to_csv("t.csv", index=False)
    race("--out", "best")
    card, verdict = page("best"), json.loads(Path("best/race.json").read_text())
    text = " ".join(card.text.split())
    assert "from 6 columns. It was made from 400 rows." in text
    assert f"expect roc_auc {verdict['expected']['score']:.4f}" in text
    assert "Always predicting the same scores 0.5000" in text
    assert "test rows" not in text
    assert "looks like an ID" in card.find(id="audit").text
    assert "<script>a" in card.find(id="importance").text
    assert not card.find("script")
    assert all(card.find(id=name).svg for name in ("responses", "calibration", "confusion"))

    rows = pd.read_parquet(only_run("*-race-*") / "predictions.parquet")
    positive = json.loads(Path("best/result.json").read_text())["positive"]
    cells = card.find(id="thresholds").find(class_="best").parent.find_all("td")
    recall = recall_score(rows["target"], rows["prediction"], pos_label=positive)
    assert (cells[0].text, cells[3].text) == ("0.5", f"{recall:.1%}")

    assert page().find(id="verdict").text == card.find(id="verdict").text
    shutil.rmtree("results")
    assert "results folder was not found" in page("best").find(id="audit").text


def test_two_races_on_one_file_have_plain_names_and_the_latest_is_used():
    make_frame("regression").to_csv("t.csv", index=False)
    race()
    race("dataset.drop=[noise]", "--out", "best")
    tabbench("leaderboard", "--scores", "scores.csv")
    names = {"t (out-of-fold)@y", "t (out-of-fold)@y without noise"}
    assert set(pd.read_csv("scores.csv")["dataset"]) == names
    assert len(api.leaderboard("results", "scores.csv")) == len(api.leaderboard())
    assert api.load("results").predict("t.csv") == pytest.approx(api.load("best").predict("t.csv"))
    assert "from 4 columns" in page().text
    assert "from 4 columns" not in page("--task", "regression").text  # that asks for a comparison
