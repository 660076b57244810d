"""One worker at a time on a run or study."""

import logging
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from tabbench.store.files import remove_drafts, write_text, writing

logger = logging.getLogger(__name__)

_LOCK_FILE = ".lock"
_OWNER_FILE = "owner.txt"
_SECONDS_BETWEEN_TRIES = 0.05


class BusyError(Exception):
    """A living process holds the lock."""


@contextmanager
def locked(folder: Path, wait: bool = True) -> Iterator[None]:
    """Hold a folder's lock. If a living owner has it, wait, or else raise `BusyError`.

    The operating system frees the lock when its owner dies, so the next worker takes over.
    `owner.txt` only tells people who holds it, or who held it and was killed. A folder in which
    nothing was stored is removed.
    """
    lock = FileLock(folder / _LOCK_FILE)
    with writing(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        if not _try_to_take(lock):
            if not wait:
                raise BusyError(folder)
            owner = owner_of(folder) or "another process"
            logger.warning("Waiting for %s, which is working on %s.", owner, folder)
            while not _try_to_take(lock):
                time.sleep(_SECONDS_BETWEEN_TRIES)
    try:
        remove_drafts(folder)
        write_text(folder / _OWNER_FILE, _this_process())
        yield
    finally:
        with suppress(OSError):
            (folder / _OWNER_FILE).unlink(missing_ok=True)
            if all(path.name == _LOCK_FILE for path in folder.iterdir()):
                (folder / _LOCK_FILE).unlink()
        lock.release()
        with suppress(OSError):
            folder.rmdir()


def owner_of(folder: Path) -> str | None:
    """The process that holds the lock, or that died holding it."""
    with suppress(FileNotFoundError):
        return (folder / _OWNER_FILE).read_text(encoding="utf-8")
    return None


def is_locked(folder: Path) -> bool:
    """Whether a living process is working on the folder."""
    if owner_of(folder) is None:
        return False
    lock = FileLock(folder / _LOCK_FILE)
    try:
        return not _try_to_take(lock)
    except OSError:  # in a folder that we may only read, the owner's note is all there is to go by
        return True
    finally:
        lock.release()


def _try_to_take(lock: FileLock) -> bool:
    # The lock makes its folder, which the last holder may be removing at this very moment.
    with suppress(Timeout, FileNotFoundError, FileExistsError):
        lock.acquire(blocking=False)
    return lock.is_locked


def _this_process() -> str:
    job = os.environ.get("SLURM_JOB_ID")
    return f"process {os.getpid()} on {socket.gethostname()}" + (f" (job {job})" if job else "")
