"""A sweep's runs in worker processes on this machine."""

import time
from collections import Counter, deque
from collections.abc import Generator, Sequence

from tabbench.errors import TabbenchError
from tabbench.runs.plan import Run
from tabbench.store.sweeps import Ending, SweepFolder
from tabbench.sweeps.worker import record_failure, refusal, work_on
from tabbench.training import gpus
from tabbench.training.machine import allocated_threads
from tabbench.workers import Ended, Workers, preload

_SECONDS_BETWEEN_TRIES = 0.5
_MOST_FALSE_STARTS = 3
_MOST_TIMED_TRIALS = 1000

Endings = Generator[tuple[Run, Ending], None, None]


def run_in_workers(runs: Sequence[Run], jobs: int, sweep: SweepFolder) -> Endings:
    """Yield each run as it ends. Closing the generator kills the workers."""
    everything, threads = [run.settings for run in runs], max(1, allocated_threads() // jobs)
    tuning = ["tabbench.tuning.search"] if any(s.tune.enabled for s in everything) else []
    preload([__name__, "tabbench.runs.outcome", "sklearn.preprocessing", *tuning], everything)
    waiting = deque(_with_threads(run, threads) for run in runs)
    attempts: Counter[str] = Counter()
    setbacks: Counter[str] = Counter()
    with Workers[Run](work_on, gpus.in_turn(everything, min(jobs, len(runs)))) as workers:
        while waiting or workers.busy:
            while waiting and workers.idle():
                run = waiting.popleft()
                attempts[run.run_id] += 1
                workers.start(run, run.settings.cluster.run_time_limit)
            for ended in workers.ended():
                run = ended.job
                setbacks[run.run_id] += bool(ended.never_began or ended.gpu_fault)
                if ending := _ending_of(ended, setbacks[run.run_id]):
                    sweep.add_ending(ending)
                    yield run, ending
                else:  # another sweep holds its lock, or it needs a new process: retry it last
                    time.sleep(_SECONDS_BETWEEN_TRIES if attempts[run.run_id] > 1 else 0)
                    waiting.append(run)


def _with_threads(run: Run, threads: int) -> Run:
    """Give a run its share of the threads, and one job: the sweep itself runs in parallel."""
    share = {"threads": run.settings.threads or threads, "jobs": 1}
    return run.model_copy(update={"settings": run.settings.model_copy(update=share)})


def _ending_of(ended: Ended[Run], setbacks: int) -> Ending | None:
    """Return how a run ended, or None to start it again. `setbacks` counts its lost processes."""
    run = ended.job
    if ended.is_late:
        limit = f"cluster.run_time_limit={run.settings.cluster.run_time_limit:g}"
        return record_failure(run, f"The run exceeded its time limit, {limit} seconds.")
    if ended.never_began:
        if setbacks < _MOST_FALSE_STARTS:
            return None
        raise TabbenchError(
            "Worker processes keep dying before they take a run. Memory may be short."
        )
    if ended.death:
        return record_failure(run, ended.death)
    # Each new process gets through at least one trial, unless the GPU itself is faulty.
    trials = run.settings.tune.trials
    most = _MOST_FALSE_STARTS + (_MOST_TIMED_TRIALS if trials is None else trials)
    if ended.gpu_fault and not ended.value and setbacks > most:
        return refusal(run, f"The GPU keeps failing: {ended.gpu_fault}.")
    return ended.value
