"""What `tabbench run` and `tabbench tune` show."""

import io
import re
import shlex
from pathlib import Path

import pytest
from rich.console import Console

from helpers import make_frame, tabbench
from tabbench.cli.views import run as run_view
from tabbench.store.runs import RunStore


@pytest.fixture
def run_toy(tune_toy):
    return lambda *words: tune_toy(*words, command="run")


def only_result():
    (found,) = RunStore("results").results()
    return found


def test_shows_the_data_the_stored_scores_and_the_folder(run_toy):
    out = run_toy().out
    folder, result = only_result()
    assert "diabetes: regression, 442 rows, 10 numeric and 0 categorical columns" in out
    assert "{train} train, {val} validation, {test} test rows".format(**result.rows) in out
    for metric in "rmse", "mae", "r2":
        shown = re.search(rf"^{metric} +(\S+) +(\S+)", out, re.MULTILINE).groups()
        stored = [result.scores[part][metric] for part in ("val", "test")]
        assert list(map(float, shown)) == pytest.approx(stored, rel=1e-3)
    assert "best epoch 20 of 20" in out
    assert f"Stored in {folder}" in out
    assert "\x1b" not in out
    assert "Tuned" not in out


def test_a_finished_run_is_shown_and_not_redone(run_toy, toy):
    first, again = run_toy().out, run_toy().out
    assert "stored result" in again
    assert "stored result" not in first + run_toy("force=true").out
    assert len(toy.fits) == 2
    assert again.partition("metric")[2] == first.partition("metric")[2]


@pytest.mark.parametrize(("pause", "lines"), [(0, 20), (3600, 1)])
def test_a_log_file_gets_a_progress_line_now_and_then(run_toy, monkeypatch, pause, lines):
    monkeypatch.setattr(run_view, "_SECONDS_BETWEEN_LINES", pause)
    assert len(re.findall(r"toy: epoch \d+, validation rmse", run_toy().out)) == lines


def test_a_terminal_gets_one_live_line(run_toy, monkeypatch):
    screen = io.StringIO()
    terminal = Console(file=screen, force_terminal=True, _environ={"TERM": "xterm"})
    monkeypatch.setattr(run_view, "console", terminal)
    assert "toy: epoch" not in run_toy().out
    assert "toy: epoch 20, validation rmse" in screen.getvalue()


def test_a_failure_shows_its_cause_and_its_log(run_toy, toy):
    toy.before_epoch = lambda *_: 1 / 0
    outcome = run_toy()
    assert outcome.status == 1
    assert "failed. ZeroDivisionError: division by zero" in outcome.out
    assert "Traceback" not in outcome.out + outcome.err
    assert "Traceback" in Path(re.search("Log: (.*)", outcome.out)[1]).read_text()


def test_an_unsupported_task_is_no_error(run_toy):
    outcome = run_toy("about.tasks=[binary]")
    assert outcome.status == 0
    assert "unsupported. toy does not take regression tasks" in outcome.out


def test_names_that_look_like_markup_stay_text():
    make_frame().to_csv("t.csv", index=False)
    names = "dataset.name=[red]t :smile:", "name=[/bold]m"
    outcome = tabbench("run", "model=dummy", "dataset.path=t.csv", "dataset.target=y", *names)
    assert "[/bold]m on [red]t :smile:, fold 0, seed 0" in outcome.out


def test_several_combinations_point_to_sweep(run_toy):
    outcome = run_toy("model.x=0.2,0.3")
    assert outcome.status == 2
    assert "tabbench sweep" in outcome.err


def test_tuning_shows_its_progress_and_a_winner_to_paste(tune_toy, run_toy, monkeypatch):
    monkeypatch.setattr(run_view, "_SECONDS_BETWEEN_LINES", 0)
    out = tune_toy("tune.trials=3", "space.model.idle={type:choice,values:['a b',[1,2]]}").out
    _, tuned = only_result()
    assert "2 of 3 trials done, best validation rmse" in out
    winner = re.search(r"Best of 3 trials: trial \d\n(.*)\nTrials in (.*)", out)
    assert Path(winner[2], "trials.csv").is_file()
    assert run_toy(*shlex.split(winner[1]), "results_dir=again").status == 0
    ((_, again),) = RunStore("again").results()
    assert again.scores == tuned.scores


def test_tune_has_a_default_budget_unless_a_run_brings_its_own(tune_toy, toy):
    assert "trials: 50" in tune_toy("--cfg", "job").out
    tune_toy("tune.trials=3")
    folder, _ = only_result()
    for start, trials in (folder, 3), (folder / "best.yaml", 50):
        assert f"trials: {trials}\n" in tabbench("tune", "--from", start, "--cfg", "job").out
