"""Hydra's own multirun. It configures the logging of its whole process, so each test starts one."""

from pathlib import Path

import pytest

from helpers import make_frame, tabbench
from sweep_helpers import SCRIPTED, cue, results, started


@pytest.mark.parametrize("launcher", ["basic", "joblib", "submitit_local"])
def test_a_launcher_writes_to_the_same_store_and_goes_on_after_a_failure(launcher):
    make_frame().rename(columns={"y": "Price ($)"}).to_csv("houses (1).csv", index=False)
    words = (*SCRIPTED, "dataset.path=houses (1).csv", "dataset.target=Price ($)", "seed=0,1")
    cue(0, "raise")
    with started("run", *words, "-m", f"hydra/launcher={launcher}") as multirun:
        shown, errors = multirun.communicate()

    assert multirun.returncode == 1
    assert "Traceback" not in shown + errors
    assert [result["status"] for result in results()] == ["failed", "done"]
    assert "1 to run, 1 already done" in tabbench("sweep", *words, "--dry-run").out


def test_a_multirun_is_checked_before_it_starts():
    outcome = tabbench("run", "-m", *SCRIPTED, "dataset=iris,diabetes", "metric=accuracy")
    assert outcome.status == 2
    assert not results()


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        ("run cluster=slurm", "tabbench sweep"),
        ("tune cluster=slurm", "tabbench sweep"),
        ("run -m cluster=slurm", "hydra/launcher=submitit_slurm"),
        ("run cluster.run_time_limit=5", "trainer.time_limit"),
        ("run -m cluster.run_time_limit=5", "trainer.time_limit"),
        ("run hydra/launcher=submitit_slurm", "Add -m"),
    ],
)
def test_what_was_meant_for_a_cluster_is_not_trained_here(words, hint):
    outcome = tabbench(*words.split(), *SCRIPTED, "dataset=iris")
    assert (outcome.status, hint in outcome.err) == (2, True)
    assert not Path("results").exists()


def test_a_clusters_run_can_be_repeated_here():
    settings = tabbench("run", *SCRIPTED, "dataset=iris", "cluster=slurm", "--cfg", "job").out
    Path("config.yaml").write_text(settings)
    assert tabbench("run", "--from", "config.yaml", "--config-dir", "mine").status == 0


def test_a_closed_pipe_ends_a_multirun_quietly():
    with started("run", "-m", *SCRIPTED, "dataset=iris") as multirun:
        multirun.stdout.close()
        assert (multirun.stderr.read(), multirun.wait()) == ("", 141)
