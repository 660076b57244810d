"""Sweeps through a real Slurm."""

import os
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from helpers import make_frame, tabbench
from slurm_cluster import can_user_run_jobs, cancel_everything, running_slurm, slurm
from sweep_helpers import (
    SCRIPTED,
    add_scripted_model,
    clear_cues,
    cue,
    fits,
    fitted_seeds,
    results,
    started,
    until,
)

ON_SLURM = ("cluster=slurm", "cluster.cpus=1")


@pytest.fixture(scope="module")
def daemons():
    with running_slurm():
        yield


@pytest.fixture(autouse=True)
def in_empty_folder(monkeypatch):
    """One that the jobs' user can write to as well."""
    mask = os.umask(0)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o777)
        monkeypatch.chdir(folder)
        monkeypatch.setenv("HOME", folder)
        yield
    os.umask(mask)


@pytest.fixture(autouse=True)
def empty_queue(daemons, in_empty_folder):
    yield
    cancel_everything()


@pytest.fixture
def jobs_that_run(daemons, monkeypatch):
    if not can_user_run_jobs():  # then these tests are the administrator's
        monkeypatch.setenv("PATH", os.environ["PATH"].partition(":")[2])


def queue(columns="%i", *filters):
    return slurm("squeue", "--noheader", "--array", f"-o{columns}", *filters).splitlines()


def scores(root):
    return {result["run_id"]: result["scores"] for result in results(root)}


def test_a_requeued_sweep_resumes_and_scores_as_a_local_one(jobs_that_run):
    words = (
        *("sweep", *SCRIPTED, "model=scripted,lightgbm", "dataset=wine"),
        *("seeds=2", "tune.trials=3", "threads=1"),
    )
    cue("fit 3", "hang")
    with ThreadPoolExecutor() as threads:
        sweep = threads.submit(tabbench, *words, *ON_SLURM, "cluster.timeout_min=10")
        try:
            until(lambda: len(fits()) == 3 or sweep.done())
            (task,) = [job for job in queue() if job.endswith("_0")]
            slurm("scancel", "--signal=USR2", task)  # what Slurm sends before the time limit
            until(lambda: len(fits()) > 3 or sweep.done())
            assert "Restarts=1" in slurm("scontrol", "show", "job", task)
        finally:
            clear_cues()
    assert sweep.result().status == 0
    assert "Submitted 2 tasks" in sweep.result().out
    on_slurm = len(fits())

    assert tabbench(*words, "results_dir=local").status == 0
    assert on_slurm == len(fits()) - on_slurm + 1, "only the broken trial is done twice"
    assert [result["trials"] for result in results()] == [3] * 4
    assert scores("results") == scores("local")
    again = tabbench(*words, *ON_SLURM).out
    assert "0 to run, 4 already done" in again
    assert "Submitted" not in again


def test_a_protocols_tuned_regimes_share_a_task_and_a_study(jobs_that_run):
    words = "sweep", "model=linear", "dataset=iris", "protocol=tabarena", "bag.folds=2"
    words += "tune.trials=2", "threads=1", "save_model=false"
    outcome = tabbench(*words, *ON_SLURM)
    assert (outcome.status, "Submitted 2 tasks" in outcome.out) == (0, True)
    assert len(list(Path("results/studies").iterdir())) == 1
    assert tabbench("run", *words[1:], "results_dir=here").status == 0
    assert len(scores("results")) == 3
    assert scores("results") == scores("here")


def test_a_preempted_task_resumes_and_a_crash_costs_one_seed(jobs_that_run):
    cue(0, "segfault")
    cue(2, "hang")
    words = ("sweep", *SCRIPTED, "dataset=iris", "seeds=3", *ON_SLURM, "cluster.wait=false")
    assert tabbench(*words, "force=true").status == 0  # forced once, not on each restart
    until(lambda: 2 in fitted_seeds())
    slurm("sbatch", "--partition=urgent", "--cpus-per-task=2", "--wrap=true")
    until(lambda: fitted_seeds().count(2) == 2)
    assert [result["status"] for result in results()] == ["failed", "done"]
    clear_cues()
    until(lambda: not queue())

    assert fitted_seeds() == [0, 1, 2, 2]
    assert [result["status"] for result in results()] == ["failed", "done", "done"]
    assert "SIGSEGV" in results()[0]["error"]
    assert not list(Path("results").rglob("*.pkl"))


def test_tasks_ask_for_what_their_model_needs_in_arrays_of_the_sites_size():
    add_scripted_model("network", about="{gpu: true}")
    words = (
        *("sweep", *SCRIPTED, "model=scripted,network", "dataset=iris", "seeds=2"),
        *("split=cv", "split.folds=3", "cluster=slurm", "cluster.wait=false", "cluster.mem_gb=1.5"),
        *("cluster.partition=gpu", "cluster.cpu_partition=closed", "cluster.account=lab"),
        "cluster.timeout_min=90",
    )
    assert "Submitted 6 tasks" in tabbench(*words).out
    asked = sorted(queue("%P %b %c %m %l %a"))
    assert (
        asked == ["closed N/A 2 1.50G 1:30:00 lab"] * 3 + ["gpu gres:gpu:1 2 1.50G 1:30:00 lab"] * 3
    )
    assert len(set(queue("%F"))) == 4
    assert "12 unfinished" in tabbench("status").out

    slurm("scancel", queue()[0])
    again = tabbench(*words).out
    assert "from an earlier sweep: 5 tasks" in again
    assert "Submitted 1 task." in again
    assert len(queue()) == 6


def test_cluster_settings_beat_inherited_variables_which_fill_in_the_rest(monkeypatch):
    inherited = {"PARTITION": "main", "TIMELIMIT": "5", "MEM_PER_CPU": "10", "JOB_NAME": "mine"}
    for name, value in (inherited | {"GRES": "gpu:1", "ACCOUNT": "lab"}).items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    words = ("sweep", *SCRIPTED, "dataset=iris", *ON_SLURM, "cluster.wait=false")
    words += ("cluster.partition=closed", "cluster.mem_gb=1")
    assert tabbench(*words).status == 0
    assert queue("%P %l %m %b %a") == ["closed 4:00:00 1G N/A lab"]
    monkeypatch.setenv("SQUEUE_PARTITION", "main")
    again = tabbench(*words).out
    monkeypatch.delenv("SQUEUE_PARTITION")
    assert "from an earlier sweep: 1 task" in again


@pytest.mark.parametrize(
    ("option", "asked"),
    [
        ("gpus-per-node=1", ["--gpus-per-node=1"]),
        ("gpus_per_node=1", ["--gpus-per-node=1"]),
        ("gres='gpu:1'", ["--gres=gpu:1"]),
    ],
)
def test_a_users_way_to_ask_for_gpus_replaces_ours(option, asked):
    add_scripted_model("network", about="{gpu: true}")
    words = ("sweep", *SCRIPTED, "model=scripted,network", "dataset=iris", "cluster.partition=gpu")
    tabbench(*words, *ON_SLURM, "cluster.wait=false", f"+cluster.sbatch.{option}")
    scripts = [slurm("scontrol", "write", "batch_script", job, "-") for job in queue()]
    assert sorted(re.findall(r"--g\S+", script) for script in scripts) == [[], asked]


def test_a_task_that_vanishes_from_the_queue_is_a_failure():
    words = ("sweep", *SCRIPTED, "dataset=iris", *ON_SLURM, "cluster.partition=closed")
    with ThreadPoolExecutor() as threads:
        sweep = threads.submit(tabbench, *words)
        (job,) = until(queue)
        slurm("scancel", job)

    assert sweep.result().status == 1
    for shown in (sweep.result().out, tabbench("status").out):
        assert f"Slurm job {job} left the queue without a result" in shown


def test_status_explains_a_task_killed_before_it_wrote_anything():
    setup = "cluster.setup=['touch began; sleep 600']"
    tabbench("sweep", *SCRIPTED, "dataset=iris", *ON_SLURM, "cluster.wait=false", setup)
    until(Path("began").exists)
    (job,) = queue()
    cancel_everything()

    shown = tabbench("status").out
    assert not Path("results/runs").exists()
    assert "1 failed" in shown
    assert f"Slurm job {job} was cancelled" in shown
    assert "CANCELLED" in Path(re.search(r"Log: (.*)", shown)[1]).read_text()


def test_a_queued_task_refuses_data_that_has_changed(jobs_that_run):
    make_frame().to_csv("my table.csv", index=False)
    data = ("dataset.path=my table.csv", "dataset.target=y", "results_dir=my results")
    tabbench(
        "sweep", *SCRIPTED, *data, *ON_SLURM, "cluster.wait=false", "+cluster.sbatch.hold=true"
    )
    make_frame(seed=1).to_csv("my table.csv", index=False)
    slurm("scontrol", "release", *queue())
    until(lambda: not queue())

    assert "my table.csv has changed since" in tabbench("status", "my results").out
    assert not list(Path("my results").glob("runs/*"))


def test_settings_that_slurm_refuses_are_wrong_input():
    outcome = tabbench("sweep", *SCRIPTED, "dataset=iris", *ON_SLURM, "cluster.partition=nope")
    assert outcome.status == 2
    assert outcome.err.count("invalid partition specified: nope") == 1
    assert not list(Path("results").glob("*/*"))


def test_hydras_slurm_launcher_writes_to_the_same_store(jobs_that_run):
    words = (*SCRIPTED, "dataset=iris", "seeds=2")
    with started("run", "-m", *words, "hydra/launcher=submitit_slurm") as multirun:
        _, errors = multirun.communicate(timeout=300)
    assert multirun.returncode == 0, errors
    assert "0 to run, 2 already done" in tabbench("sweep", *words).out
