"""The folders under `results_dir/sweeps/`: what each sweep set out to do, and how that ended.

No file here has two writers, so sweeps can share a results folder and folders merge by copying.
"""

import logging
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self, TypeVar
from uuid import uuid4

from pydantic import ValidationError

from tabbench.store.files import write_text
from tabbench.store.result import FORMAT, Record, Status

logger = logging.getLogger(__name__)

R = TypeVar("R", bound=Record)

_START = "Starting with JobEnvironment"  # submitit's first line, again after each requeue
_TAIL_BYTES = 200_000
_REQUEUED = re.compile(r"Requeued job|DUE TO (JOB REQUEUE|PREEMPTION|NODE FAILURE)")
_CAUSES = {
    r"oom[-_]kill|Out Of Memory|Exceeded job memory": "ran out of memory. Raise cluster.mem_gb",
    r"DUE TO TIME LIMIT|timed-out too many times": (
        "ran out of time. Raise cluster.timeout_min or cluster.requeues"
    ),
    r"\*\*\* (JOB|STEP) .* CANCELLED": "was cancelled",
    r"srun: error: .*: (Killed|Terminated)": "was killed",
}
_ERROR_LINE = re.compile(r"^(?:[\w.]+Error|srun: error): .*", re.MULTILINE)


class PlannedRun(Record):
    """The names of a run that has no result yet."""

    run_id: str
    label: str
    dataset: str
    fold: int
    seed: int


class Ending(Record):
    """How one sweep's attempt at a run ended.

    `is_stored` is False if the run has no result, because it was refused or the scheduler killed
    its job. `log` is the job's log, where that says more than the run's. `notes` are warnings about
    the machine.
    """

    run_id: str
    status: Status
    error: str | None = None
    log: Path | None = None
    is_stored: bool = True
    wrong_input: bool = False
    device: str = ""
    notes: list[str] = []


class _Plan(Record):
    format: int = FORMAT
    runs: list[PlannedRun]


class _Array(Record):
    jobs: dict[str, list[str]]


@dataclass(frozen=True)
class SweepFolder:
    path: Path

    @classmethod
    def create(cls, results_dir: Path, entries: Iterable[PlannedRun]) -> Self:
        name = f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{uuid4().hex[:4]}"
        sweep = cls(results_dir / "sweeps" / name)
        write_text(sweep.path / "plan.json", _Plan(runs=list(entries)).model_dump_json())
        return sweep

    @classmethod
    def all_in(cls, results_dir: Path) -> list[Self]:
        """List the sweeps of a results folder, oldest first."""
        return [cls(plan.parent) for plan in sorted(results_dir.glob("sweeps/*/plan.json"))]

    def entries(self) -> list[PlannedRun]:
        plan = read_record(self.path / "plan.json", _Plan)
        return plan.runs if plan else []

    def add_ending(self, ending: Ending) -> None:
        write_text(self.path / "ended" / f"{ending.run_id}.json", ending.model_dump_json())

    def endings(self, run_ids: Collection[str]) -> dict[str, Ending]:
        """Return the endings of those runs in `run_ids` that have ended."""
        paths = (path for path in self.path.glob("ended/*.json") if path.stem in run_ids)
        return {ending.run_id: ending for path in paths if (ending := read_record(path, Ending))}

    def add_jobs(self, run_ids_by_job: Mapping[str, list[str]]) -> None:
        path = self.path / "jobs" / f"{next(iter(run_ids_by_job))}.json"
        write_text(path, _Array(jobs=dict(run_ids_by_job)).model_dump_json())

    def jobs(self) -> dict[str, str]:
        """The Slurm job of each submitted run, by run id."""
        arrays = filter(None, (read_record(path, _Array) for path in self.path.glob("jobs/*.json")))
        return {run: job for array in arrays for job, runs in array.jobs.items() for run in runs}

    @property
    def slurm_folder(self) -> Path:
        return self.path / "slurm"

    def job_log(self, job: str) -> Path:
        return self.slurm_folder / f"{job}_0_log.out"


def read_record(path: Path, kind: type[R]) -> R | None:
    """Read a record, or return None if it is missing or damaged. Damage gets only a warning."""
    try:
        return kind.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, ValidationError):
        logger.warning("%s cannot be read, and is ignored.", path)
        return None


def cause_of_death(job: str, log: Path) -> str | None:
    """Read from a Slurm job's log why it was killed. Returns None if it may still be alive."""
    try:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - _TAIL_BYTES))
            text = file.read().decode(errors="replace").rpartition(_START)[2]
    except OSError:
        return None
    if _REQUEUED.search(text):
        return None
    for pattern, cause in _CAUSES.items():
        if re.search(pattern, text):
            return f"Slurm job {job} {cause}."
    if "srun: error" in text and (error := _ERROR_LINE.search(text)):
        return f"Slurm job {job} stopped: {error[0]}"
    return None
