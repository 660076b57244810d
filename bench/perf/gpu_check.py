"""Run every check and timing that needs a GPU, the most telling first, and print one table.

It uses no network, and ends within its time limit. Without a GPU it runs in a reduced form on the
CPU. The exit status is 1 if a check failed or ran out of time.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from subprocess import TimeoutExpired
from tempfile import mkdtemp

import torch
from gpu_parts import PARTS, Bench, Failure, Row


def rows_of(names: list[str], device: str, seconds: float, folder: Path) -> Iterator[Row]:
    """Each part gets its share of the time that is left, so that one which hangs costs no other."""
    deadline = time.monotonic() + seconds
    for number, name in enumerate(names):
        share = PARTS[name].share / sum(PARTS[later].share for later in names[number:])
        until = time.monotonic() + min(1, 1.5 * share) * (deadline - time.monotonic())
        try:
            yield from PARTS[name].check(Bench(device, folder / name, until))
        except TimeoutExpired:
            yield Row(name, "FAILED", "out of time")
        except Failure as failure:
            yield Row(name, "FAILED", str(failure))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--seconds", type=float, default=460, help="the time limit (460)")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    folder = Path(mkdtemp(prefix="gpu-check-"))
    if device == "cuda":
        print(f"{torch.cuda.get_device_name()}, with PyTorch {torch.__version__}.")
    else:
        print(
            "PyTorch sees no GPU. This is the reduced form on the CPU, and proves nothing of one."
        )
    print(f"Runs and logs are in {folder}.\n\n| Check | Outcome | Found |\n|---|---|---|")
    has_failed = False
    for row in rows_of(arguments.parts, device, arguments.seconds, folder):
        print(f"| {row.check} | {row.outcome} | {row.found} |", flush=True)
        has_failed |= row.outcome == "FAILED"
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
