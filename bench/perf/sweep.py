"""The CPU time that a sweep spends outside training: planning, and the overhead of each run."""

import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager

import psutil

from tabbench.config.catalog import Catalog
from tabbench.config.compose import compose_settings
from tabbench.config.overrides import parse_override
from tabbench.specs import Settings
from tabbench.sweeps.local import run_in_workers
from tabbench.sweeps.plan import plan_sweep

LARGE = (
    "model=dummy,linear,knn,random_forest,lightgbm,mlp,resnet,snn,ftt,tabm "
    "suite=quick split=cv split.folds=10 seeds=20"
)
TINY = "model=mlp dataset=iris seeds=41 trainer.max_epochs=1 threads=1"


def cpu_seconds() -> float:
    """Of this process and its workers."""
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(sum(process.cpu_times()[:4]) for process in family)


@contextmanager
def timed(step: str, repeats: int = 1) -> Iterator[None]:
    before = cpu_seconds()
    yield
    print(f"{(cpu_seconds() - before) / repeats:6.2f} s  {step}")


def compose(command: str) -> list[Settings]:
    return compose_settings([parse_override(word) for word in command.split()], Catalog())


def main() -> None:
    with timed("composing 10 models and 5 datasets"):
        everything = compose(LARGE)
    with timed("planning 10,000 runs"):
        assert len(plan_sweep(everything).pending) == 10_000
    sweep = plan_sweep(compose(TINY))
    endings = run_in_workers(sweep.pending, 1, sweep.store_plan(sweep.pending))
    with timed("starting a worker, and its first run"):
        next(endings)
    with timed("each further run", repeats=40):
        assert all(next(endings)[1].status == "done" for _ in range(40))
    endings.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        main()
