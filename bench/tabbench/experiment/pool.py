"""Runs in worker processes, so that one that crashes, hangs or is killed costs only itself."""

import multiprocessing
import os
import signal
import sys
import time
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import forkserver, resource_tracker
from typing import Any

from pebble import ProcessExpired, ProcessPool

from tabbench.experiment.failures import describe_exit
from tabbench.experiment.machine import allocated_threads
from tabbench.experiment.plan import Run
from tabbench.experiment.worker import record_failure, start_worker, work_on
from tabbench.store.sweeps import Ending, SweepFolder

_SECONDS_BETWEEN_TRIES = 0.5

Endings = Generator[tuple[Run, Ending], None, None]


def run_in_workers(runs: Sequence[Run], jobs: int, sweep: SweepFolder) -> Endings:
    """Yield each run as it ends. Closing the generator kills the workers."""
    threads = max(1, allocated_threads() // jobs)
    context = _context(needs_torch=any(run.settings.about.gpu for run in runs))
    workers = [_Worker(number, threads, context) for number in range(min(jobs, len(runs)))]
    idle, waiting = deque(workers), deque(runs)
    active: dict[Future[Ending | None], tuple[_Worker, Run]] = {}
    put_off: set[str] = set()
    try:
        while waiting or active:
            while waiting and idle:
                worker, run = idle.popleft(), waiting.popleft()
                active[worker.start(run)] = worker, run
            for future in wait(active, return_when=FIRST_COMPLETED).done:
                worker, run = active.pop(future)
                idle.append(worker)
                if ending := _ending_of(run, future):
                    sweep.add_ending(ending)
                    yield run, ending
                else:  # another sweep is at it: do the rest first
                    if run.run_id in put_off:
                        time.sleep(_SECONDS_BETWEEN_TRIES)
                    put_off.add(run.run_id)
                    waiting.append(run)
    finally:
        for worker in workers:
            worker.pool.stop()
        for worker in workers:
            worker.pool.join()


class _Worker:
    """A pool of one, so that the process that replaces a dead one keeps its number and GPU."""

    def __init__(self, number: int, threads: int, context: Any) -> None:
        self.number, self.threads, self.context = number, threads, context
        self.pool = self._new_pool()

    def start(self, run: Run) -> Future[Ending | None]:
        if not self.pool.active:  # its process was killed between two runs
            self.pool.join()
            self.pool = self._new_pool()
        settings = run.settings.model_copy(update={"threads": run.settings.threads or self.threads})
        arguments = run.model_copy(update={"settings": settings}), self.number
        return self.pool.schedule(work_on, arguments, timeout=settings.cluster.run_time_limit)

    def _new_pool(self) -> ProcessPool:
        is_ignored = signal.getsignal(signal.SIGTERM) == signal.SIG_IGN
        arguments = dict(os.environ), signal.SIG_IGN if is_ignored else signal.SIG_DFL
        return ProcessPool(1, initializer=start_worker, initargs=arguments, context=self.context)


def _ending_of(run: Run, future: Future[Ending | None]) -> Ending | None:
    match future.exception():
        case TimeoutError():
            limit = run.settings.cluster.run_time_limit
            cause = f"The run exceeded its time limit, cluster.run_time_limit={limit:g} seconds."
        case ProcessExpired(exitcode=code):
            cause = describe_exit(code)
        case BrokenProcessPool():
            cause = "The worker process died as the run began."
        case _:
            return future.result()
    return record_failure(run, cause)


def _context(needs_torch: bool) -> Any:
    """On Linux, workers are forked from a clean process that has done the slow imports."""
    if sys.platform != "linux":
        return multiprocessing.get_context("spawn")
    modules = ["tabbench.experiment.worker", "tabbench.experiment.attempt"]
    forkserver.set_forkserver_preload(modules + ["tabbench.models.neural"] * needs_torch)
    # The server inherits the mask, so Ctrl-C during its imports prints no traceback. The tracker
    # goes first because starting it resets the mask.
    resource_tracker.ensure_running()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return multiprocessing.get_context("forkserver")
