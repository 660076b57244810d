"""A sweep on Slurm: an array task for each model, dataset and fold, which runs all its seeds."""

import atexit
import io
import logging
import os
import signal
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, redirect_stderr
from dataclasses import dataclass

from submitit import JobEnvironment, SlurmExecutor
from submitit.core.utils import FailedJobError
from submitit.helpers import Checkpointable, clean_env

import tabbench
from tabbench.errors import InputError
from tabbench.runs.plan import Run
from tabbench.store.files import remove, writing
from tabbench.store.sweeps import Ending, SweepFolder, cause_of_death
from tabbench.sweeps.cost import tasks_of
from tabbench.sweeps.local import Endings, run_in_workers
from tabbench.sweeps.plan import Sweep
from tabbench.sweeps.slurm_site import SlurmError, SlurmSite, inherited_variables

logger = logging.getLogger(__name__)

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 30.0


@dataclass(frozen=True)
class Job:
    """An array task, or a job of its own where an array would hold just one."""

    id: str
    folder: SweepFolder
    runs: list[Run]

    @property
    def name(self) -> str:
        return _job_name(self.folder)


def find_queued(sweep: Sweep, site: SlurmSite) -> list[Job]:
    """Find the queued jobs of earlier sweeps that will do some of this sweep's runs."""
    queue, pending = site.queue(), {run.run_id: run for run in sweep.pending}
    names = {name for _, name in queue}
    jobs = []
    for folder in SweepFolder.all_in(sweep.store.root):
        if (name := _job_name(folder)) in names:
            runs, ended = defaultdict(list), folder.endings(pending)
            for run_id, job in folder.jobs().items():
                if (job, name) in queue and run_id in pending and run_id not in ended:
                    runs[job].append(pending.pop(run_id))
            jobs += [Job(job, folder, its_runs) for job, its_runs in runs.items()]
    return jobs


def submit(runs: Sequence[Run], folder: SweepFolder, site: SlurmSite) -> list[Job]:
    by_needs: dict[tuple[int, int], list[list[Run]]] = defaultdict(list)
    for task in (tasks := tasks_of(runs)):
        by_needs[site.needs(task[0])].append(task)
    jobs: list[Job] = []
    size = site.max_array_size
    try:
        for needs, alike in by_needs.items():
            executor = SlurmExecutor(folder.slurm_folder, site.cluster.requeues)
            executor.update_parameters(job_name=_job_name(folder), **site.parameters(*needs))
            for start in range(0, len(alike), size):
                jobs += _submit_array(alike[start : start + size], folder, executor)
    except FailedJobError as error:
        if not jobs:
            remove(folder.path)
        raise InputError(
            f"Slurm took {len(jobs):,} of {len(tasks):,} tasks. Check the cluster settings; the "
            f"same command submits the rest.\n{error}"
        ) from None
    return jobs


def wait_for(jobs: Sequence[Job], site: SlurmSite) -> Endings:
    """Yield each run as it ends. A run fails if its job leaves the queue without a result."""
    awaited: dict[SweepFolder, dict[str, tuple[Job, Run]]] = defaultdict(dict)
    for job in jobs:
        awaited[job.folder] |= {run.run_id: (job, run) for run in job.runs}
    gone: set[str] = set()
    pause = _FIRST_PAUSE
    while any(awaited.values()):
        time.sleep(pause)
        pause = min(pause * 1.05, _LONGEST_PAUSE)
        # A job counts as lost one round after it left, as a shared file system may lag behind.
        lost, gone = gone, _out_of_queue(jobs, site)
        for folder, runs in awaited.items():
            for ending in _new_endings(folder, runs, lost & gone):
                yield runs.pop(ending.run_id)[1], ending


class _Task(Checkpointable):
    """What a job runs. submitit requeues only a `Checkpointable`, and then calls it again."""

    def __call__(self, runs: list[Run], folder: SweepFolder, version: str) -> None:
        if version != tabbench.__version__:
            raise InputError(f"This job was planned by tabbench {version}. Repeat the command.")
        # Preemption sends SIGTERM to every process, and SIGKILL later. Workers inherit this, so
        # that their runs are left unfinished for the requeued job and not stored as failed.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        ended = folder.endings({run.run_id for run in runs})
        left = [run for run in runs if run.run_id not in ended]
        with closing(run_in_workers(left, 1, folder)) as endings:
            for run, ending in endings:
                print(f"{run.folder}: {ending.status}.", ending.error or ending.device)
        paths = JobEnvironment().paths
        for message in (paths.submitted_pickle, paths.result_pickle):  # submitit is done with them
            atexit.register(remove, message)


def _submit_array(
    tasks: list[list[Run]], folder: SweepFolder, executor: SlurmExecutor
) -> list[Job]:
    # submitit prints sbatch's complaints as well as raising them.
    quietly = redirect_stderr(io.StringIO())
    with writing(folder.slurm_folder), _outside_any_job(executor), quietly, executor.batch():
        handles = [executor.submit(_Task(), runs, folder, tabbench.__version__) for runs in tasks]
    jobs = [Job(handle.job_id, folder, runs) for handle, runs in zip(handles, tasks, strict=True)]
    folder.add_jobs({job.id: [run.run_id for run in job.runs] for job in jobs})
    return jobs


@contextmanager
def _outside_any_job(executor: SlurmExecutor) -> Iterator[None]:
    """Hide the variables of any Slurm job that we are in, since they would confuse the new jobs."""
    kept = inherited_variables(executor.parameters)
    with clean_env():
        os.environ.update(kept)
        yield


def _out_of_queue(jobs: Sequence[Job], site: SlurmSite) -> set[str]:
    try:
        queue = site.queue()
    except SlurmError as error:  # a controller that is busy or restarting has lost no job
        logger.warning("%s", error)
        return set()
    return {job.id for job in jobs if (job.id, job.name) not in queue}


def _new_endings(
    folder: SweepFolder, awaited: dict[str, tuple[Job, Run]], lost: set[str]
) -> Iterator[Ending]:
    endings = folder.endings(awaited)
    for run_id, (job, _) in awaited.items():
        if job.id in lost and run_id not in endings:
            log = folder.job_log(job.id)
            vanished = f"Slurm job {job.id} left the queue without a result."
            error = cause_of_death(job.id, log) or vanished
            endings[run_id] = Ending(
                run_id=run_id, status="failed", error=error, log=log, is_stored=False
            )
            folder.add_ending(endings[run_id])
    yield from endings.values()


def _job_name(folder: SweepFolder) -> str:
    return f"tabbench-{folder.path.name}"
