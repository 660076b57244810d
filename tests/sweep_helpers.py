"""What the sweep tests share: the scripted model, and reading what a sweep has left."""

import json
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

SCRIPTED = ("--config-dir", "mine", "model=scripted")


def add_scripted_model(name="scripted", about="{gpu: false}"):
    Path("mine/model").mkdir(parents=True, exist_ok=True)
    shutil.copy(Path(__file__).parent / "sweeps" / "scripted.py", "mine")
    Path(f"mine/model/{name}.yaml").write_text(
        f"# @package _global_\nabout: {about}\nmodel: {{_target_: scripted.Scripted, size: 1}}\n"
        "space: {model: {size: {type: int, low: 1, high: 1000}}}\n"
    )


def cue(when, action):
    Path("cues").mkdir(exist_ok=True)
    Path("cues", str(when)).write_text(action)


def clear_cues():
    shutil.rmtree("cues")


def fits():
    """The seed and process of each fit of the scripted model that has begun."""
    lines = Path("fits.txt").read_text().splitlines() if Path("fits.txt").exists() else []
    return [tuple(map(int, line.split())) for line in lines]


def fitted_seeds():
    return [seed for seed, _ in fits()]


def results(root="results"):
    found = [json.loads(path.read_text()) for path in Path(root).glob("runs/*/result.json")]
    return sorted(found, key=lambda r: (r["dataset"], r["model"], r["fold"], r["seed"]))


def folder_of(seed, root="results"):
    (folder,) = Path(root).glob(f"runs/*-s{seed}-*")
    return folder


def until(condition, seconds=240):
    """Wait for another process. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return value


@contextmanager
def started(*words, **options):
    """A command in a process group of its own, as a shell would start it."""
    command = [sys.executable, "-m", "tabbench", *words]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, start_new_session=True, **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()
