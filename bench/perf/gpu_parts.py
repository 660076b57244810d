"""The parts of `gpu_check.py`. Each works in processes of its own, since a GPU's errors last."""

import json
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import psutil

from tabbench.store.result import Result, read_result

HERE = Path(__file__).parent
PEERS = {
    "mlp": "rtdl_revisiting_models",
    "ftt_paper": "rtdl_revisiting_models",
    "tabm": "tabm",
    "realmlp": "pytabkit",
    "tabnet": "pytorch_tabnet",
    "resnet": "rtdl_revisiting_models",
}
FAST_MODES = "trainer.precision=tf32", "trainer.eval_batch_size=auto", "trainer.cuda_graph=true"
MOST_DIFFERENCE = 1e-4


class Failure(Exception):
    """A command ended with an error."""


@dataclass(frozen=True)
class Row:
    check: str
    outcome: Literal["ok", "FAILED", "skipped", "timed"]
    found: str


def judged(check: str, holds: bool, found: str) -> Row:
    return Row(check, "ok" if holds else "FAILED", found)


@dataclass(frozen=True)
class Bench:
    """Where a part runs: on a `device`, in a `folder`, `until` a reading of `time.monotonic`."""

    device: str
    folder: Path
    until: float

    @property
    def is_reduced(self) -> bool:
        return self.device == "cpu"

    def python(self, *words: object, may_fail: bool = False) -> str:
        """Run Python, and return what it printed. All of that also goes into the folder's log."""
        self.folder.mkdir(parents=True, exist_ok=True)
        log = self.folder / f"{len(list(self.folder.glob('*.log')))}.log"
        with log.open("w") as output:
            command = [sys.executable, *map(str, words)]
            process = subprocess.Popen(command, cwd=self.folder, stdout=output, stderr=output)
        try:
            status = process.wait(max(0, self.until - time.monotonic()))
        except subprocess.TimeoutExpired:
            for one in [*psutil.Process(process.pid).children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    one.kill()
            process.wait()
            raise
        if status and not may_fail:
            raise Failure(last_line(log.read_text()) or f"exit status {status}")
        return log.read_text()

    def tabbench(self, *words: str, into: str = "results") -> list[Result]:
        """Run a command on Adult, and return the results that it stored."""
        self.python("-m", "tabbench", *words, "dataset=adult", f"results_dir={into}")
        folders = sorted((self.folder / into / "runs").iterdir())
        return [result for folder in folders if (result := read_result(folder))]

    def is_on_device(self, result: Result) -> bool:
        return (device_of(result) == "cpu") == self.is_reduced


def device_of(result: Result) -> str:
    return str(result.hardware["device"])


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


def main_command(bench: Bench) -> Iterator[Row]:
    briefly, least = (["trainer.max_epochs=1"], 0.83) if bench.is_reduced else ([], 0.854)
    (result,) = bench.tabbench("run", "model=ftt", *briefly)
    accuracy = result.scores["test"]["accuracy"]
    yield judged(
        f"`{' '.join(['tabbench run model=ftt dataset=adult', *briefly])}`",
        accuracy >= least and bench.is_on_device(result),
        f"accuracy {accuracy:.4f} (at least {least}) on {device_of(result)}",
    )


def networks(bench: Bench) -> Iterator[Row]:
    printed = bench.python(HERE / "on_both_devices.py", bench.device)
    fits = json.loads(last_line(printed))
    bad = [fit for fit in fits if fit["error"] or not fit["difference"] <= MOST_DIFFERENCE]
    for fit in bad:
        found = fit["error"] or f"predictions differ by {fit['difference']:.1e}"
        yield Row(f"`{fit['model']}`, {fit['task']}", "FAILED", found)
    largest = max((fit["difference"] for fit in fits if not fit["error"]), default=0)
    yield judged(
        "Every network on three tasks, saved, and loaded on both devices",
        bool(fits) and not bad,
        f"{len(fits) - len(bad)} of {len(fits)} agree; largest difference {largest:.1e}",
    )


def cuda_tests(bench: Bench) -> Iterator[Row]:
    tests = HERE.parents[1] / "tests" / "training" / "test_accelerators.py"
    options = "--quiet", "--numprocesses", 2 if bench.is_reduced else 4, "-p", "no:cacheprovider"
    printed = bench.python("-m", "pytest", tests, "-m", "cuda", *options, may_fail=True)
    for name, reason in re.findall(r"^(?:FAILED|ERROR) \S*::(\S+)(.*)", printed, re.MULTILINE):
        yield Row(f"`{name}`", "FAILED", reason.strip(" -"))
    summary = last_line(printed)
    if bench.is_reduced and re.match(r"\d+ skipped", summary):
        yield Row("The tests that need CUDA", "skipped", summary)
    else:
        has_passed = "passed" in summary and not re.search("failed|error", summary)
        yield judged("The tests that need CUDA", has_passed, summary)


def bag(bench: Bench) -> Iterator[Row]:
    run = "run", "model=mlp", f"trainer.max_epochs={1 if bench.is_reduced else 5}"
    (bagged,) = bench.tabbench(*run, "bag.folds=8", "jobs=4", into="bag")
    score = bagged.scores["test"]["roc_auc"]
    holds = score > 0.88 and bench.is_on_device(bagged)
    yield judged("A bag of eight `mlp`s with `jobs=4`", holds, f"ROC AUC {score:.4f}")
    started = time.monotonic()
    bench.tabbench(*run, into="one")
    middle = time.monotonic()
    bench.tabbench(*run, "bag.folds=8", into="eight")
    ratio = (time.monotonic() - middle) / (middle - started)
    yield Row("A bag of eight `mlp`s in one process", "timed", f"{ratio:.1f} times one's command")


def race(bench: Bench) -> Iterator[Row]:
    results = bench.tabbench("race", "time_limit=30", "model=lightgbm,mlp", "jobs=2")
    places = Counter((r.model, device_of(r)) for r in results if r.status == "done" and r.protocol)
    trees = [result for result in results if result.model == "lightgbm"]
    nets = [result for result in results if result.model == "mlp"]
    yield judged(
        "A race of 30 s, with networks on the device and trees on the cores",
        bool(trees and nets)
        and all(result.status == "done" for result in results)
        and all(device_of(result) == "cpu" for result in trees)
        and all(map(bench.is_on_device, nets)),
        ", ".join(f"{count} of `{model}` on {device}" for (model, device), count in places.items()),
    )


def timings(bench: Bench) -> Iterator[Row]:
    models = list(PEERS)[:1] if bench.is_reduced else list(PEERS)
    if absent := [model for model in models if not find_spec(PEERS[model])]:
        found = "the peers are not installed: `make perf-gpu` installs them"
        yield Row(f"Timings of {', '.join(absent)}", "skipped", found)
    for label, modes in (("", ()), (", fast modes", FAST_MODES)):
        options = "--device", bench.device, "--turns", 2, *(f"--set={mode}" for mode in modes)
        for model in (model for model in models if model not in absent):
            try:
                table = bench.python(HERE / "versus.py", model, *options)
            except subprocess.TimeoutExpired:
                yield Row("Further timings", "skipped", "no time left: `make perf-gpu` has more")
                return
            _, peer, ratio, _, _, scores = last_line(table).strip("| ").split(" | ")
            found = f"{ratio.split()[0]} as fast; ROC AUC {scores}"
            yield Row(f"`{model}` beside {peer}{label}", "timed", found)


@dataclass(frozen=True)
class Part:
    """A `check`, and its `share` of the time."""

    check: Callable[[Bench], Iterator[Row]]
    share: float


PARTS = {
    "main": Part(main_command, 2),
    "networks": Part(networks, 3),
    "tests": Part(cuda_tests, 2),
    "bag": Part(bag, 2),
    "race": Part(race, 1.5),
    "timings": Part(timings, 4),
}
