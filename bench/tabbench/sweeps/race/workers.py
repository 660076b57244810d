"""A race's worker processes. Each holds the table, and keeps its imports from job to job."""

import math
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from functools import partial
from typing import Generic, Self, TypeVar

import psutil
from pebble import ProcessExpired, ProcessPool

from tabbench.data.splits import Split
from tabbench.data.table import Table
from tabbench.specs.race import RaceSpec
from tabbench.sweeps.processes import await_fork_server, describe_death, environments, new_pool
from tabbench.sweeps.race.jobs import Job, Report, carry_out, take_rows
from tabbench.training.limits import memory_limit
from tabbench.training.machine import allocated_threads

IMPORTS = [__name__, "tabbench.runs.outcome", "sklearn.linear_model"]
_MOST_WORKERS = 16
_BYTES_OF_LIBRARIES, _BYTES_A_CELL = 7e8, 40
_GRACE = 20.0  # for imports, and for a library that does not come back to Python

_Owner = TypeVar("_Owner")


def worker_count(spec: RaceSpec, table: Table) -> int:
    """As many as there are cores and memory for, unless `jobs` says otherwise."""
    if "jobs" in spec.typed:
        return spec.settings.jobs
    spare = memory_limit() - psutil.Process().memory_info().rss
    room = int(spare // (_BYTES_OF_LIBRARIES + _BYTES_A_CELL * table.features.size))
    return max(1, min(allocated_threads() // (spec.settings.threads or 1), room, _MOST_WORKERS))


class Workers(Generic[_Owner]):
    def __init__(self, spec: RaceSpec, table: Table, split: Split) -> None:
        self.count = worker_count(spec, table)
        self.threads = spec.settings.threads or max(1, allocated_threads() // self.count)
        self._environments = environments([*spec.models.values()], self.count)
        self._rows = partial(take_rows, table, split)
        self._pools: dict[int, ProcessPool] = {}
        self._active: dict[Future[Report], tuple[int, _Owner, Job, float]] = {}

    def __enter__(self) -> Self:
        await_fork_server()
        return self

    def __exit__(self, *exception: object) -> None:
        for pool in self._pools.values():
            pool.stop()
        for pool in self._pools.values():
            pool.join()
        self._pools, self._active = {}, {}

    @property
    def busy(self) -> int:
        return len(self._active)

    def start(self, owner: _Owner, job: Job) -> None:
        place = min({*range(self.count)} - {place for place, *_ in self._active.values()})
        if place not in self._pools or not self._pools[place].active:
            self._pools[place] = new_pool(self._environments[place], self._rows)
        settings = job.run.settings.model_copy(update={"threads": self.threads})
        job = replace(job, run=job.run.model_copy(update={"settings": settings}))
        timeout = job.allowance + _GRACE if math.isfinite(job.allowance) else None
        future = self._pools[place].schedule(carry_out, [job], timeout=timeout)
        self._active[future] = place, owner, job, time.monotonic()

    def reports(self, seconds: float) -> Iterator[tuple[_Owner, Job, Report]]:
        """Of the jobs that have ended, after waiting that long at most for the first."""
        for future in wait(self._active, max(seconds, 0), FIRST_COMPLETED).done:
            place, owner, job, started = self._active.pop(future)
            report = _report_of(future, time.monotonic() - started)
            if report.needs_new_process:
                self._pools[place].stop()
                self._pools.pop(place).join()
            yield owner, job, report


def _report_of(future: Future[Report], seconds: float) -> Report:
    match future.exception():
        case TimeoutError():
            return Report(seconds, is_late=True)
        case ProcessExpired(exitcode=code):
            return Report(seconds, error=describe_death(code), was_killed=True)
        case BrokenProcessPool():
            cause = "Its process died, perhaps for lack of memory."
            return Report(seconds, error=cause, was_killed=True)
    return future.result()
