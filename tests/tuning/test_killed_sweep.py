"""A tuning sweep that is killed again and again ends as one that never was."""

import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

from helpers import tabbench
from tabbench.store.runs import RunStore

TRIALS, STUDIES, KILLS = 12, 4, 3
SETTINGS = [
    *("--config-dir", str(Path(__file__).parent / "toy"), "dataset=diabetes", "threads=1"),
    *("split=cv", "split.folds=2", "seeds=2", f"tune.trials={TRIALS}"),
]
SWEEP = [sys.executable, "-m", "tabbench", "sweep", "model=toy,short_lightgbm", *SETTINGS]


def journals():
    return {path: path.read_bytes() for path in Path("results/studies").glob("*/journal.log")}


def kill_after(finished_trials, delay):
    sweep = subprocess.Popen(SWEEP, stdout=subprocess.DEVNULL, start_new_session=True)
    try:
        while sum(text.count(b'"val_score"') for text in journals().values()) < finished_trials:
            assert sweep.poll() is None
            time.sleep(0.005)
        time.sleep(delay)
    finally:
        os.killpg(sweep.pid, signal.SIGKILL)
    assert sweep.wait() == -signal.SIGKILL


def outcome(results_dir):
    runs = {
        folder.name: (result.status, result.trials, result.scores, result.details)
        for folder, result in RunStore(results_dir).results()
    }
    studies = {
        path.parent.name: pd.read_csv(path).drop(columns="seconds").to_csv()
        for path in Path(results_dir).glob("studies/*/trials.csv")
    }
    return runs, studies


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_every_run_is_there_once_with_all_its_trials(toy):
    seeded, kept = random.Random(0), {}
    for part in range(KILLS):
        kill_after(part * TRIALS + seeded.randint(1, TRIALS), delay=seeded.uniform(0, 0.02))
        assert all(journals()[path].startswith(text) for path, text in kept.items())
        kept = {path: text[: text.rfind(b"\n") + 1] for path, text in journals().items()}
        # A signal seldom lands inside a write, so leave what it would have left.
        newest = max(kept, key=lambda path: path.stat().st_mtime_ns)
        newest.write_bytes(kept[newest] + b'{"op_code":4,"worker_')
        newest.with_name("journal.log.lock").touch()
    subprocess.run(SWEEP, check=True, stdout=subprocess.DEVNULL)

    assert all(journals()[path].startswith(text) for path, text in kept.items())
    runs, studies = outcome("results")
    assert len(list(Path("results/runs").iterdir())) == 2 * STUDIES
    assert [run[:2] for run in runs.values()] == [("done", TRIALS)] * 2 * STUDIES
    for model in "toy", "short_lightgbm":
        tabbench("run", f"model={model}", *SETTINGS, "results_dir=undisturbed")
    assert (runs, studies) == outcome("undisturbed")
