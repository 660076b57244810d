"""No command destroys what it did not write."""

import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tabbench as api
from helpers import ROOT, make_frame, only_run, tabbench

DATA = "dataset.path=train.csv", "dataset.target=y"
RACE = "race", *DATA, "model=linear", "time_limit=3000", "bag.folds=2", "bag.repeats=1"
RACE += "space=null", "jobs=1"
WRITERS = [
    ("predict", "results", "new.csv", "--out"),
    ("explain", "results", "--repeats", "1", "--csv"),
    ("leaderboard", "--csv"),
    ("leaderboard", "results", "--scores"),
    ("compare", "results", "results", "--csv"),
    ("report", "--out"),
]
each_writer = pytest.mark.parametrize("command", WRITERS, ids=lambda words: words[0] + words[-1])


@pytest.fixture(autouse=True)
def run(in_empty_folder):
    make_frame(n_rows=80).to_csv("train.csv", index=False)
    make_frame(n_rows=5, seed=1).to_csv("new.csv", index=False)
    return api.run("linear", "train.csv", "y").folder


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@each_writer
def test_training_data_and_stored_files_are_protected(command, run):
    Path("link.csv").symlink_to("train.csv")
    before = contents(".")
    stored = "predictions.parquet", "result.json", "model/pipeline.json", "rows/training.parquet"
    for out in ("train.csv", "link.csv", *(run / name for name in stored)):
        outcome = tabbench(*command, out)
        assert (outcome.status, "--force" in outcome.err) == (2, True), out
    assert contents(".") == before
    assert tabbench(*command, "train.csv", "--force").status == 0
    assert Path("train.csv").read_bytes() != before[Path("train.csv")]


@each_writer
def test_an_unwritable_output_is_refused_before_the_work(command):
    outcome = tabbench(*command, "new.csv/out.csv")
    assert (outcome.status, outcome.out) == (2, "")
    assert "Cannot write new.csv/out.csv" in outcome.err


@pytest.mark.parametrize("command", WRITERS[:3], ids=lambda words: words[0])
def test_an_earlier_output_is_replaced_and_stays_the_kind_of_file_that_it_was(command, run):
    for out in ("plain.csv", "results/out.csv", run / "out.csv") * 2:
        assert tabbench(*command, out).status == 0
    expected = Path("plain.csv").read_bytes()
    for name in ("private.csv", "linked.csv", "twin.csv"):
        Path(name).write_text("earlier")
    Path("private.csv").chmod(0o600)
    Path("link.csv").symlink_to("linked.csv")
    Path("hard.csv").hardlink_to("twin.csv")
    os.mkfifo("pipe.csv")
    with ThreadPoolExecutor() as threads:
        piped = threads.submit(Path("pipe.csv").read_bytes)
        for out in ("pipe.csv", "private.csv", "link.csv", "hard.csv"):
            assert tabbench(*command, out).status == 0
    assert piped.result() == expected
    assert {Path(f"{n}.csv").read_bytes() for n in ("private", "linked", "twin")} == {expected}
    assert stat.S_IMODE(Path("private.csv").stat().st_mode) == 0o600
    assert Path("link.csv").is_symlink()
    assert Path("pipe.csv").is_fifo()


@pytest.mark.parametrize("command", [RACE, ("refit", "results/runs/train-linear-*")], ids=min)
def test_a_model_folder_keeps_what_the_user_put_there(command):
    assert tabbench(*command, "--out", "best").status == 0
    Path("best/notes").mkdir()
    Path("best/notes/todo.txt").write_text("mine")
    assert tabbench("predict", "best", "new.csv", "--out", "best/predictions.parquet").status == 0
    assert tabbench(*command, "--out", "best").status == 0
    assert Path("best/notes/todo.txt").read_text() == "mine"
    assert Path("best/predictions.parquet").exists()
    Path("best/model/card.md").write_text("mine")
    assert "card.md would be deleted" in tabbench(*command, "--out", "best").err
    assert Path("best/model/card.md").exists()
    assert "add --force" in tabbench("predict", "best", "new.csv", "--out", "train.csv").err
    assert "Cannot write" in tabbench(*command, "--out", "new.csv/best").err


def test_a_model_never_takes_the_place_of_results(run):
    before = contents(".")
    for out in ("results", ".", "results/runs", run):
        for command in (RACE, ("refit", run)):
            outcome = tabbench(*command, "--out", out, "--force")
            assert (outcome.status, "results folder" in outcome.err) == (2, True), out
    assert tabbench(*RACE, "results_dir=fresh", "--out", "fresh").status == 2
    assert contents(".") == before


def test_the_rows_in_an_earlier_releases_folder_go_when_it_is_replaced(run):
    shutil.copytree(ROOT / "tests/stored/format2/refits/mammographic", "best")
    Path("best/notes.txt").touch()
    assert tabbench("refit", run, "--out", "best").status == 0
    names = {path.name for path in Path("best").iterdir()}
    assert names == {"model", "origin.json", "refit.json", "notes.txt"}


def test_an_ensemble_does_not_remove_a_race_of_its_name():
    assert tabbench(*RACE, "name=best").status == 0
    assert "no model or race" in tabbench("ensemble", "--name", "best").err
    assert tabbench(*RACE, "name=ensemble").status == 0
    assert tabbench("ensemble").status == 0
    assert only_run("*-race-*").exists()


@pytest.mark.parametrize(
    "target", ["sklearn.linear_model.LogisticRegression", "tabbench.models.classical.Dummy"]
)
def test_clean_spares_a_users_model_that_has_the_name_of_one_of_ours(target):
    Path("mine/model").mkdir(parents=True)
    text = "# @package _global_\ndefaults: [_estimator, _self_]\nmodel: {_target_: %s}\n"
    Path("mine/model/extra_trees.yaml").write_text(text % target)
    assert tabbench("run", "model=extra_trees", *DATA, "--config-dir", "mine").status == 0
    ours = "model=extra_trees", "model.n_estimators=2"
    assert tabbench("run", *ours, *DATA).status == 0
    assert "No run is known to be outdated" in tabbench("clean", "--yes").out
    assert tabbench("run", *ours, *DATA, "about.revision=99").status == 0
    assert "Removed 1 folder" in tabbench("clean", "--yes").out
    assert "stored result" in tabbench("run", ours[0], *DATA, "--config-dir", "mine").out
