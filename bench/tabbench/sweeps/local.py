"""Runs in worker processes, so that one that crashes, hangs or is killed costs only itself."""

import time
from collections import Counter, deque
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from concurrent.futures.process import BrokenProcessPool

from pebble import ProcessExpired

from tabbench.errors import TabbenchError
from tabbench.models.apart import runs_apart
from tabbench.runs.plan import Run
from tabbench.store.sweeps import Ending, SweepFolder
from tabbench.sweeps.processes import (
    await_fork_server,
    describe_death,
    environments,
    new_pool,
    start_fork_server,
)
from tabbench.sweeps.worker import record_failure, refusal, work_on
from tabbench.training.machine import allocated_threads

_SECONDS_BETWEEN_TRIES = 0.5
_MOST_FALSE_STARTS = 3
_MOST_TIMED_TRIALS = 1000
_Report = Future[tuple[Ending | None, str | None]]
Endings = Generator[tuple[Run, Ending], None, None]


def run_in_workers(runs: Sequence[Run], jobs: int, sweep: SweepFolder) -> Endings:
    """Yield each run as it ends. Closing the generator kills the workers."""
    start_fork_server(_slow_imports(runs))
    await_fork_server()
    threads = max(1, allocated_threads() // jobs)
    own = environments([run.settings for run in runs], min(jobs, len(runs)))
    workers = [_Worker(threads, environment) for environment in own]
    idle, waiting = deque(workers), deque(runs)
    active: dict[_Report, tuple[_Worker, Run]] = {}
    put_off: set[str] = set()
    try:
        while waiting or active:
            while waiting and idle:
                worker, run = idle.popleft(), waiting.popleft()
                active[worker.start(run)] = worker, run
            for future in wait(active, return_when=FIRST_COMPLETED).done:
                worker, run = active.pop(future)
                idle.append(worker)
                if ending := worker.ending_of(run, future):
                    sweep.add_ending(ending)
                    yield run, ending
                else:  # another sweep is at it, or a trial has spoilt the GPU: do the rest first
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
    """A pool of one, so that the process that replaces a dead one keeps its GPU."""

    def __init__(self, threads: int, environment: dict[str, str]) -> None:
        self.threads, self.environment = threads, environment
        self.pool = new_pool(environment)
        self.faults: Counter[str] = Counter()
        self.false_starts = 0

    def start(self, run: Run) -> _Report:
        if not self.pool.active:  # its process was killed between two runs, or has lost its GPU
            self.pool.join()
            self.pool = new_pool(self.environment)
        share = {"threads": run.settings.threads or self.threads, "jobs": 1}  # the sweep has them
        settings = run.settings.model_copy(update=share)
        arguments = [run.model_copy(update={"settings": settings})]
        return self.pool.schedule(work_on, arguments, timeout=settings.cluster.run_time_limit)

    def ending_of(self, run: Run, future: _Report) -> Ending | None:
        """None if the run has to be started again."""
        error = future.exception()
        self.false_starts = self.false_starts + 1 if isinstance(error, BrokenProcessPool) else 0
        match error:
            case TimeoutError():
                limit = f"cluster.run_time_limit={run.settings.cluster.run_time_limit:g}"
                return record_failure(run, f"The run exceeded its time limit, {limit} seconds.")
            case ProcessExpired(exitcode=code):
                return record_failure(run, describe_death(code))
            case BrokenProcessPool() if self.false_starts < _MOST_FALSE_STARTS:
                return None
            case BrokenProcessPool():
                raise TabbenchError(
                    "Worker processes keep dying before they take a run. Memory may be short; or a "
                    'script that starts a sweep lacks `if __name__ == "__main__":`.'
                )
        ending, fault = future.result()
        if fault:
            self.pool.stop()
            self.faults[run.run_id] += 1
            # Each new process gets past at least one trial, unless the fault is the card's.
            trials = run.settings.tune.trials
            most = _MOST_FALSE_STARTS + (_MOST_TIMED_TRIALS if trials is None else trials)
            if not ending and self.faults[run.run_id] > most:
                return refusal(run, f"The GPU keeps failing: {fault}.")
        return ending


def _slow_imports(runs: Sequence[Run]) -> list[str]:
    """Nothing that might touch a GPU, which would be of no use after a fork, and none of the
    user's own code, which is checked before it is imported."""
    modules = [__name__, "tabbench.runs.outcome", "sklearn.preprocessing"]
    for settings in (run.settings for run in runs):
        if settings.tune.enabled:
            modules.append("tabbench.tuning.search")
        if runs_apart(settings):
            continue
        if settings.about.gpu:
            modules.append("torch")
        elif settings.model_class.startswith("tabbench."):
            modules.append(settings.model_class.rpartition(".")[0])
    return list(dict.fromkeys(modules))
