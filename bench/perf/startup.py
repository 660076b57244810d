"""What a command costs beyond its fit, and one row's prediction, beside an earlier release.

`--earlier` is the Python of an environment that holds the release. The two take turns, and the
fastest of several tries counts.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

_COMMANDS = [
    "run model=mlp dataset=wine",
    "run model=lightgbm dataset=adult",
    "sweep model=mlp,lightgbm,linear suite=quick --dry-run",
]
_ONE_ROW = """
import importlib.resources, timeit, pandas, tabbench
model = tabbench.load(tabbench.run("lightgbm", "adult", threads=1))
row = pandas.read_parquet(importlib.resources.files("tabbench.datasets") / "adult.parquet")[:1]
print(min(timeit.repeat(lambda: model.predict(row), number=20, repeat=10)) / 20)
"""


def beyond_fit(command: str, python: str, folder: Path) -> float:
    started = time.monotonic()
    words = [python, "-m", "tabbench", *command.split(), "threads=1"]
    subprocess.run(words, cwd=folder, check=True, capture_output=True)
    seconds = time.monotonic() - started
    results = [json.loads(path.read_text()) for path in folder.rglob("result.json")]
    return seconds - sum(result["seconds"]["fit"] for result in results)


def one_row(python: str, folder: Path) -> float:
    return float(subprocess.check_output([python, "-c", _ONE_ROW], cwd=folder))


def compare(name: str, measure: Callable[[str, Path], float], earlier: str, tries: int) -> None:
    seconds: dict[str, list[float]] = {earlier: [], sys.executable: []}
    for python in [*seconds] * tries:
        with tempfile.TemporaryDirectory() as folder:
            seconds[python].append(measure(python, Path(folder)))
    before, now = map(min, seconds.values())
    print(f"{name}: {now:.3g} s against {before:.3g} s, ratio {now / before:.2f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--earlier", required=True)
    parser.add_argument("--tries", type=int, default=3)
    arguments = parser.parse_args()
    for command in _COMMANDS:
        compare(command, partial(beyond_fit, command), arguments.earlier, arguments.tries)
    compare("one row through a saved lightgbm", one_row, arguments.earlier, 1)
