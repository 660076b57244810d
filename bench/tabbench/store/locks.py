"""One worker at a time on a run or study."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from tabbench.store.files import write_text, writing

logger = logging.getLogger(__name__)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a folder's lock, waiting for a living owner.

    The operating system frees the lock when its owner dies, so the next worker takes over.
    `owner.txt` only tells people who holds it, or who held it and was killed.
    """
    lock, owner = FileLock(folder / ".lock"), folder / "owner.txt"
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            logger.warning("Waiting for %s, which is working on %s.", owner_of(folder), folder)
            lock.acquire()
    try:
        write_text(owner, _this_process())
        yield
    finally:
        owner.unlink(missing_ok=True)
        lock.release()


def owner_of(folder: Path) -> str:
    with suppress(FileNotFoundError):
        return (folder / "owner.txt").read_text(encoding="utf-8")
    return "another process"


def _this_process() -> str:
    job = os.environ.get("SLURM_JOB_ID")
    return f"process {os.getpid()} on {socket.gethostname()}" + (f" (job {job})" if job else "")
