"""What a Slurm job's log says of its end. A killed job leaves no other word."""

import re
from pathlib import Path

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


def cause_of_death(job: str, log: Path) -> str | None:
    """None if, for all that the log says, the job is queued or running."""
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
