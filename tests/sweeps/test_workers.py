"""Whatever happens to one run of a local sweep, the others go on and nothing finished is lost."""

import multiprocessing
import os
import signal
from pathlib import Path

import pandas as pd
import psutil
import pytest

from helpers import make_frame, settings_for, tabbench
from sweep_helpers import (
    SCRIPTED,
    add_scripted_model,
    clear_cues,
    cue,
    fits,
    fitted_seeds,
    folder_of,
    results,
    started,
    until,
)
from tabbench.sweeps import local as pool
from tabbench.sweeps.local import run_in_workers
from tabbench.sweeps.plan import plan_sweep

SWEEP = ("sweep", *SCRIPTED, "dataset=iris")


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_each_way_to_die_costs_one_run_and_is_retried():
    causes = {
        "raise": "Unpicklable: [red]this and that",
        "segfault": "SIGSEGV",
        "kill": "memory",
        "exit": "SystemExit: 3",
        "_exit": "exited with status 0",
    }
    for seed, action in enumerate(causes):
        cue(seed, action)
    outcome = tabbench(*SWEEP, "seeds=7", "jobs=2")

    assert outcome.status == 1
    assert [result["status"] for result in results()] == ["failed"] * 5 + ["done"] * 2
    status = tabbench("status").out
    for seed, cause in enumerate(causes.values()):
        log = folder_of(seed) / "log.txt"
        for text in (results()[seed]["error"], outcome.out, status, log.read_text()):
            assert cause in text
        assert str(log) in outcome.out
        assert str(log) in status
    crash_log = (folder_of(1) / "log.txt").read_text()
    assert "last words" in crash_log
    assert "scripted.py" in crash_log

    clear_cues()
    assert tabbench(*SWEEP, "seeds=7").status == 0
    assert fitted_seeds()[7:] == [0, 1, 2, 3, 4]
    assert tabbench("status").out.endswith("results: 7 done\n")


def test_a_run_past_its_hard_limit_is_killed():
    cue(0, "hang")
    assert tabbench(*SWEEP, "cluster.run_time_limit=1").status == 1
    assert "cluster.run_time_limit=1 seconds" in results()[0]["error"]
    assert all(is_gone(pid) for _, pid in fits())


def test_a_crashed_redo_keeps_the_finished_result():
    tabbench(*SWEEP)
    before = results()
    cue(0, "kill")
    assert tabbench(*SWEEP, "force=true").status == 1
    assert results() == before


def test_workers_divide_the_cores_and_serve_many_runs(monkeypatch):
    monkeypatch.setattr(pool, "allocated_threads", lambda: 7)
    assert tabbench(*SWEEP, "seeds=6", "jobs=2").status == 0
    assert len({pid for _, pid in fits()} - {os.getpid()}) == 2
    assert {result["hardware"]["threads"] for result in results()} == {3}


@pytest.mark.skipif(not os.access("/proc/self/clear_refs", os.W_OK), reason="needs Linux")
def test_peak_memory_is_each_runs_own():
    cue(0, "allocate")
    tabbench(*SWEEP, "seeds=2")
    greedy, modest = (result["peak_memory_mb"] for result in results())
    assert greedy > modest + 200


def test_workers_see_their_own_gpu_before_any_model_is_imported(monkeypatch):
    add_scripted_model("network", about="{gpu: true}")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-a,MIG-b")
    tabbench(*SWEEP, "model=network", "seeds=3", "jobs=3")
    assert [result["details"]["gpu"] for result in results()] == ["MIG-a", "MIG-b", "MIG-a"]
    tabbench(*SWEEP, "model=network", "device=cuda:1", "results_dir=named")
    assert results("named")[0]["details"]["gpu"] == "MIG-a,MIG-b"


def test_a_spoilt_gpu_costs_one_run_or_trial_and_the_worker_is_replaced():
    add_scripted_model("network", about="{gpu: true}")
    cue("fit 1", "spoil gpu")
    outcome = tabbench(*SWEEP, "model=network", "seeds=2")
    assert [result["status"] for result in results()] == ["failed", "done"]
    assert "1 done on cpu, 1 failed" in outcome.out

    cue("fit 4", "spoil gpu")
    assert tabbench(*SWEEP, "model=network", "tune.trials=4", "results_dir=tuned").status == 0
    (trials,) = Path("tuned/studies").glob("*/trials.csv")
    assert list(pd.read_csv(trials)["state"]) == ["complete", "failed", "complete", "complete"]
    assert len({pid for _, pid in fits()[2:]}) == 2


def test_a_gpu_that_never_worked_is_reported_and_not_stored():
    cue(0, "no gpu")
    cue(1, "no gpu")
    outcome = tabbench(*SWEEP, "seeds=2")
    assert (outcome.status, results()) == (1, [])
    assert outcome.out.count("warning: The driver is old.") == 1
    assert "The GPU is out of order." in tabbench("status").out


def test_wrong_input_in_a_run_leaves_no_folder():
    cue(0, "wrong")
    assert tabbench("run", *SWEEP[1:]).status == 2
    outcome = tabbench(*SWEEP, "seeds=2")
    assert outcome.status == 2
    assert "model.size is wrong." in outcome.out
    assert list(Path("results/runs").iterdir()) == [folder_of(1)]


def test_a_run_refuses_source_that_changed_after_planning():
    cue(0, "edit source")
    outcome = tabbench(*SWEEP, "seeds=2")
    assert outcome.status == 2
    assert "The source of scripted.Scripted has changed" in outcome.out
    assert fitted_seeds() == [0]


def test_a_run_refuses_data_that_changed_after_planning():
    make_frame().to_csv("t.csv", index=False)
    sweep = plan_sweep(
        [settings_for("model=dummy", "dataset=csv", "dataset.path=t.csv", "dataset.target=y")]
    )
    make_frame(seed=1).to_csv("t.csv", index=False)
    ((run, ending),) = run_in_workers(sweep.pending, 1, sweep.store_plan(sweep.pending))
    assert "t.csv has changed" in ending.error
    assert not run.folder.exists()


def test_a_sweep_passes_over_a_run_that_another_is_at_and_does_not_redo_it():
    cue(0, "hang")
    with started(*SWEEP) as other:
        until(fits)
        with started(*SWEEP, "seeds=3") as second:
            until(lambda: len(results()) == 2)
            assert f"running as process {fits()[0][1]}" in tabbench("status").out
            clear_cues()
            assert (other.wait(), second.wait()) == (0, 0)
            assert "3 done" in second.stdout.read()
    assert fitted_seeds() == [0, 1, 2]


def test_a_worker_killed_between_runs_costs_nothing():
    sweep = plan_sweep([settings_for("model=lightgbm", "model.n_estimators=2", "seeds=2")])
    endings = run_in_workers(sweep.pending, 1, sweep.store_plan(sweep.pending))
    next(endings)
    (worker,) = multiprocessing.active_children()
    worker.kill()
    until(lambda: is_gone(worker.pid))
    assert [ending.status for _, ending in endings] == ["done"]


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_sweep_leaves_no_worker_and_is_resumed(number, status):
    cue(1, "hang")
    with started(*SWEEP, "seeds=3") as sweep:
        until(lambda: 1 in fitted_seeds())
        # Ctrl-C reaches the whole group; `kill -9` only the process that it names.
        (os.killpg if number == signal.SIGINT else os.kill)(sweep.pid, number)
        _, errors = sweep.communicate()
    assert sweep.returncode == status
    assert "Traceback" not in errors
    until(lambda: is_gone(fits()[1][1]))
    shown = tabbench("status").out
    assert "1 done, 2 unfinished" in shown
    assert "seed 1: interrupted" in shown
    assert "seed 2: not started" in shown

    clear_cues()
    assert tabbench(*SWEEP, "seeds=3").status == 0
    assert fitted_seeds() == [0, 1, 1, 2]


def test_a_full_disk_names_the_path_and_loses_nothing():
    cue(1, "fill disk")
    outcome = tabbench(*SWEEP, "seeds=3")
    assert outcome.status == 1
    assert f"Could not write {folder_of(1) / 'model'}: No space left on device" in outcome.err
    assert [result["status"] for result in results()] == ["done"]
    assert not list(Path("results").rglob("*.tmp"))

    clear_cues()
    assert tabbench(*SWEEP, "seeds=3").status == 0
    assert fitted_seeds() == [0, 1, 1, 2]
