"""`tabbench status`, and what it makes of a Slurm job's log."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import tabbench
from sweep_helpers import SCRIPTED, cue, folder_of
from tabbench.store.sweeps import PlannedRun, SweepFolder

START = "submitit INFO (2025-01-01 10:00:00,000) - Starting with JobEnvironment(job_id=7_1)\n"
KILLED = "srun: error: node1: task 0: Killed\n"
CANCELLED = "slurmstepd: error: *** JOB 8 ON node1 CANCELLED AT 2025-01-01T11:00:00 {}***\n"
OUT_OF_MEMORY = "slurmstepd: error: Detected 1 oom-kill event(s) in StepId=8.0.\n"


def planned(*pairs):
    entries = [
        PlannedRun(run_id=str(number), label=label, dataset=dataset, fold=0, seed=0)
        for number, (label, dataset) in enumerate(pairs)
    ]
    return SweepFolder.create(Path("results"), entries)


def test_the_grid_has_a_cell_for_each_model_and_dataset():
    cue(1, "raise")
    tabbench("sweep", *SCRIPTED, "dataset=iris", "seeds=3")
    planned(("[bold]net", "[wine]"))
    rows = [line.split() for line in tabbench("status").out.splitlines()]
    assert rows[0] == ["model", "[wine]", "iris"]
    assert rows[2:5] == [
        ["[bold]net", "1", "unfinished", "-"],
        ["scripted", "-", "2", "done"],
        ["1", "failed"],
    ]


def test_many_datasets_fit_the_screen_unbroken():
    names = [f"dataset_number_{number}" for number in range(50)]
    planned(*(("mlp", name) for name in names))
    grid, _, listing = tabbench("status").out.partition("results: 50 unfinished")
    assert set(names) < set(grid.split())
    assert max(map(len, grid.splitlines())) <= 80
    assert "and 30 more" in listing
    assert tabbench("status", "--all").out.count("not started") == 50


@pytest.mark.parametrize(
    ("log", "status", "remark"),
    [
        (None, "unfinished", "is queued, or never started"),
        (START, "unfinished", "Slurm job 7_1"),
        (START + CANCELLED.format("DUE TO PREEMPTION ") + KILLED, "unfinished", "requeued"),
        (START + OUT_OF_MEMORY + START, "unfinished", "Slurm job 7_1"),
        (START + "Requeued job 7_1\n" + START + KILLED, "failed", "was killed"),
        (START + OUT_OF_MEMORY + KILLED, "failed", "Raise cluster.mem_gb"),
        (CANCELLED.format("DUE TO TIME LIMIT "), "failed", "ran out of time"),
        (START + "ImportError: no x\nsrun: error: exit code 1\n", "failed", "ImportError: no x"),
    ],
)
def test_a_jobs_log_says_whether_it_is_dead(log, status, remark):
    sweep = planned(("mlp", "iris"))
    sweep.add_jobs({"7_1": ["0"]})
    if log:
        sweep.slurm_folder.mkdir()
        sweep.job_log("7_1").write_text(log)
    shown = tabbench("status").out
    assert f"results: 1 {status}" in shown
    assert remark in shown


def test_a_deleted_run_is_forgotten():
    cue(1, "raise")
    tabbench("sweep", *SCRIPTED, "dataset=iris", "seeds=2")
    shutil.rmtree(folder_of(1))
    assert tabbench("status").out.endswith("results: 1 done\n")


def test_a_damaged_plan_is_named_and_passed_over():
    planned(("mlp", "iris"))
    damaged = planned(("mlp", "wine")).path / "plan.json"
    damaged.write_text("{")
    outcome = tabbench("status")
    assert "results: 1 unfinished" in outcome.out
    assert str(damaged) in outcome.err


def test_a_missing_folder_is_wrong_input_and_an_empty_one_is_not():
    assert tabbench("status", "nowhere").status == 2
    Path("results").mkdir()
    assert "no runs" in tabbench("status").out


def test_status_imports_nothing_heavy():
    tabbench("sweep", *SCRIPTED, "dataset=iris")
    code = "import sys, tabbench.cli.main as cli; cli.main(['status']); print(*sys.modules)"
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "1 done" in shown
    assert not {"torch", "sklearn", "pandas", "hydra"} & set(shown.split())
