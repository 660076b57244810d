"""Hydra's own multirun. It configures the logging of its whole process, so each test starts one."""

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
