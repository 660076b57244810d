"""Damage costs only what is damaged, and never ends in a traceback."""

import json
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from helpers import ROOT, make_frame, only_run, tabbench
from tabbench.reporting.render import curves, page
from tabbench.stats import elo
from tabbench.store.result import read_result

DATA = "dataset.path=t.csv", "dataset.target=y"
TUNED = "model=lightgbm", *DATA, "model.n_estimators=3", "tune.trials=2"


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    """Resampling and drawing would take most of the time. Two charts read files."""
    monkeypatch.setattr(elo, "_RESAMPLES", 10)
    readers = curves.learning_curves, curves.tuning_progress
    monkeypatch.setattr(page, "CHARTS", [pair for pair in page.CHARTS if pair[1] in readers])
    monkeypatch.setattr(page.diagnostics, "charts", lambda scope: [])
    monkeypatch.setattr(page, "inline_svg", lambda figure: "")


@pytest.fixture
def stored(in_empty_folder, made_once):
    """A tuned run with its study and sweep, and an ensemble that is made of it."""
    shutil.copytree(made_once, ".", dirs_exist_ok=True)
    return only_run("t-lightgbm-*")


@pytest.fixture(scope="module")
def made_once(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("stored"))
        make_frame(n_rows=120).to_csv("t.csv", index=False)
        assert tabbench("sweep", *TUNED).status == tabbench("ensemble").status == 0
        return Path.cwd()


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


def test_every_command_survives_every_truncated_file(stored):
    shutil.copytree("results", "whole")
    ensemble, predictions = only_run("t-ensemble-*"), tabbench("predict", stored, "t.csv").out
    # One of each kind: the ensemble's members and rows are copies of the run's.
    kinds = {
        (path.name, path.name == "result.json" and path.parent): path.relative_to("whole")
        for path in sorted(Path("whole").rglob("*"))
        if path.is_file() and path.stat().st_size
    }
    files = list(kinds.values())
    assert {"lightgbm.txt", "journal.log", "plan.json", "ensemble.json"} <= {p.name for p in files}
    for file in files:
        shutil.rmtree("results")
        shutil.copytree("whole", "results")
        truncate(damaged := "results" / file)
        model = ensemble if ensemble in damaged.parents else stored
        commands = {
            "status": ["status"],
            "leaderboard": ["leaderboard"],
            "compare": ["compare", "whole", "results"],
            "report": ["report"],
            "predict": ["predict", model, "t.csv"],
            "explain": ["explain", model, "--repeats", "1"],
            "refit": ["refit", model, "--out", "shipped"],
            "from": ["run", "--from", stored, "--cfg", "job"],
            "sweep": ["sweep", *TUNED, "--dry-run"],
            "ensemble": ["ensemble"],
            "run": ["run", *TUNED],
            "tune": ["tune", *TUNED, f"seed={int('studies' in file.parts)}"],
        }
        outcomes = {name: tabbench(*words) for name, words in commands.items()}
        failed = {name for name, outcome in outcomes.items() if outcome.status}
        needing = {
            "result.json": commands.keys() - {"leaderboard", "report", "from"},
            "config.yaml": {"refit", "from"},
            "predictions.parquet": {"explain", "ensemble"},
        }
        otherwise = {"model": {"predict", "explain"}, "rows": {"explain"}}
        assert failed <= needing.get(file.name, otherwise.get(file.parent.name, set())), file
        if "predict" not in failed:
            assert outcomes["predict"].out == predictions, file
        if file.name != "result.json":  # repeating the run has mended whatever of it matters
            assert tabbench("predict", stored, "t.csv").out == predictions, file
            assert len(pd.read_parquet(stored / "predictions.parquet")), file


def test_an_altered_model_is_named_and_not_copied_into_an_ensemble(stored):
    path = stored / "model" / "lightgbm.txt"
    path.write_text(path.read_text().replace("leaf_value=", "leaf_value=1", 1).replace("=1-", "=1"))
    outcome = tabbench("predict", stored, "t.csv")
    assert (outcome.status, f"{path} is damaged" in outcome.err) == (1, True)
    assert tabbench("ensemble").status == 0
    assert tabbench("predict", only_run("t-ensemble-*"), "t.csv").status == 0

    truncate(nested := only_run("t-ensemble-*") / "model" / "0" / "lightgbm.txt")
    assert f"{nested} is damaged" in tabbench("predict", only_run("t-ensemble-*"), "t.csv").err


def test_a_model_from_before_checksums_is_refused_if_cut_short():
    shutil.copytree(ROOT / "tests" / "stored" / "format1", "results")
    truncate(only_run("iris-lightgbm-*") / "model" / "lightgbm.txt")
    Path("t.csv").write_text("a\n1\n")
    assert "cut short" in tabbench("predict", only_run("iris-lightgbm-*"), "t.csv").err


def test_a_corrupt_journal_stops_only_its_own_runs(stored):
    (journal,) = Path("results/studies").glob("*/journal.log")
    journal.write_bytes(b"[1]\n" + journal.read_bytes())
    outcome = tabbench("sweep", *TUNED, "model.n_estimators=3,2", "seed=1")
    assert (outcome.status, f"{journal} is corrupt" in outcome.out) == (1, True)
    assert "1 done on cpu, 1 failed" in outcome.out


def test_words_in_the_curves_cost_only_their_points(stored):
    for path in (stored / "history.csv", *Path("results/studies").glob("*/trials.csv")):
        table = pd.read_csv(path).astype(object)
        table.loc[0, "val_score"] = table.iloc[-1, 0] = "word"
        table.to_csv(path, index=False)
    assert tabbench("report").status == 0


def test_a_target_whose_square_overflows_is_refused_and_its_old_result_opens(stored):
    frame = make_frame("regression", 40)
    frame.assign(y=frame["y"] * 1e158).to_csv("t.csv", index=False)
    outcome = tabbench("run", "model=dummy", *DATA)
    assert (outcome.status, "the limit is 1e+150" in outcome.err) == (2, True)

    result = json.loads((stored / "result.json").read_text())
    result["scores"]["test"]["brier"] = None
    (stored / "result.json").write_text(json.dumps(result))
    assert read_result(stored).scores["test"].keys() == result["scores"]["test"].keys() - {"brier"}


def test_errors_and_markup_send_no_commands_to_the_terminal():
    name = "a\x1b[2Jb"
    tabbench("run", "model=dummy", "dataset=iris", f"name={name}")
    assert tabbench("leaderboard", "--markdown", "board.md", "--latex", "board.tex").status == 0
    texts = [Path(file).read_text() for file in ("board.md", "board.tex")]
    texts += [tabbench(command, f"dataset.path={name}.csv").err for command in ("run", "data")]
    for text in texts:
        assert "2Jb" in text
        assert "\x1b" not in text


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_output_to_a_full_disk_gets_one_line(stored):
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "tabbench", "status"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (1, "error: No space left on device.\n")


def test_a_figure_that_does_not_fit_on_the_disk_is_named(stored):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        outcome = tabbench("report", "--figures", "figures")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (outcome.status, "Could not write figures/" in outcome.err) == (1, True)
    assert not list(Path("figures").iterdir())
