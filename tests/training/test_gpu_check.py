"""`make gpu-check`, in the form that this machine allows."""

import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "bench" / "perf" / "gpu_check.py"


def check(*words):
    done = subprocess.run([sys.executable, SCRIPT, *words], capture_output=True, text=True)
    rows = [line.strip("| ").split(" | ") for line in done.stdout.splitlines() if "| " in line]
    return done.returncode, rows[1:]


def test_a_part_that_holds_gives_its_row(monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    status, rows = check("main")
    assert (status, [outcome for _, outcome, _ in rows]) == (0, ["ok"])


def test_a_part_that_runs_out_of_time_fails_and_the_next_is_tried(monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    status, rows = check("main", "race", "--seconds", "0")
    assert status == 1
    assert rows == [["main", "FAILED", "out of time"], ["race", "FAILED", "out of time"]]
