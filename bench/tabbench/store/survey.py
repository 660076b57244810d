"""The state of every run that a results folder knows of, planned ones included."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Literal

from tabbench.errors import StoreError
from tabbench.store.locks import is_locked, owner_of
from tabbench.store.result import Result, Status, read_result
from tabbench.store.runs import LOG_FILE, STARTED_FILE, RunStore
from tabbench.store.sweeps import PlannedRun, SweepFolder, cause_of_death, read_record


@dataclass(frozen=True)
class RunState:
    """A run's status. `remark` is the cause of a failure, or what is known of an unfinished run."""

    run: PlannedRun | Result
    status: Status | Literal["unfinished"]
    remark: str = ""
    log: Path | None = None


@dataclass(frozen=True)
class Survey:
    """The states of a folder's runs. `unreadable` has a message for each damaged result."""

    states: list[RunState]
    unreadable: list[str]


def survey(store: RunStore) -> Survey:
    """Find the state of every run from files alone, so that it works on a copied folder too."""
    # What a later sweep says of a run replaces what an earlier one said.
    states = {
        state.run.run_id: state
        for sweep in SweepFolder.all_in(store.root)
        for state in _planned_states(sweep)
    }
    unreadable = []
    for run_id, folder in store.folders.items():
        try:
            state = _stored_state(folder, states.get(run_id))
        except StoreError as error:
            unreadable.append(str(error))
            state = (
                RunState(states[run_id].run, "unfinished", "damaged") if run_id in states else None
            )
        if state:
            states[run_id] = state
    return Survey(list(states.values()), unreadable)


def _planned_states(sweep: SweepFolder) -> Iterator[RunState]:
    entries, jobs = sweep.entries(), sweep.jobs()
    endings = sweep.endings({entry.run_id for entry in entries})
    death_of = cache(lambda job: cause_of_death(job, sweep.job_log(job)))
    for entry in entries:
        job, ending = jobs.get(entry.run_id), endings.get(entry.run_id)
        log = sweep.job_log(job) if job and sweep.job_log(job).exists() else None
        if ending:
            # Other endings are read from the run's folder, so a deleted run is not listed.
            if ending.status == "failed" and not ending.is_stored:
                yield RunState(entry, "failed", ending.error or "", log)
        elif job is None:
            yield RunState(entry, "unfinished", "not started")
        elif cause := death_of(job):
            yield RunState(entry, "failed", cause, log)
        else:
            remark = (
                "has begun, and may be at another seed or requeued"
                if log
                else "is queued, or never started"
            )
            yield RunState(entry, "unfinished", f"Slurm job {job} {remark}", log)


def _stored_state(folder: Path, planned: RunState | None) -> RunState | None:
    result, log = read_result(folder), folder / LOG_FILE
    if result and result.status != "failed":
        return RunState(result, result.status, result.error or "")
    started = read_record(folder / STARTED_FILE, PlannedRun)
    run = started or result or (planned.run if planned else None)
    if run is None:
        return None
    if is_locked(folder):
        return RunState(run, "unfinished", f"running as {owner_of(folder)}", log)
    if planned and planned.status == "failed":
        return replace(planned, log=planned.log or (log if log.exists() else None))
    if result:
        return RunState(result, "failed", result.error or "", log)
    return RunState(run, "unfinished", "interrupted", log) if started else planned
