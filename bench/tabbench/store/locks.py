"""Locks that let only one worker at a time work on a run or study."""

import errno
import logging
import os
import socket
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

from tabbench.store.files import remove_drafts, write_text, writing

logger = logging.getLogger(__name__)

_LOCK_FILE = ".lock"
_LEASE_FILE = ".lease"
_LEASE_SECONDS = 300.0
_OWNER_FILE = "owner.txt"
_SECONDS_BETWEEN_TRIES = 0.05


class BusyError(Exception):
    """A living process holds the lock."""


@contextmanager
def locked(folder: Path, wait: bool = True) -> Iterator[None]:
    """Hold a folder's lock. If a living owner has it, wait, or else raise `BusyError`.

    The operating system frees the lock when its owner dies, so the next worker takes over. On a
    file system without `flock`, the lock is a file that expires unless its owner renews it.
    `owner.txt` only tells people who holds it, or who held it and was killed. A folder in which
    nothing was stored is removed.
    """
    with writing(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        if not (lock := _try_to_take(folder)) and not wait:
            raise BusyError(folder)
        if not lock:
            owner = owner_of(folder) or "another process"
            logger.warning("Waiting for %s, which is working on %s.", owner, folder)
        while not lock:
            time.sleep(_SECONDS_BETWEEN_TRIES)
            lock = _try_to_take(folder)
    done = threading.Event()
    if isinstance(lock, SoftFileLock):
        threading.Thread(target=_renew, args=(folder / _LEASE_FILE, done), daemon=True).start()
    try:
        remove_drafts(folder)
        write_text(folder / _OWNER_FILE, _this_process())
        yield
    finally:
        done.set()
        with suppress(OSError):
            (folder / _OWNER_FILE).unlink(missing_ok=True)
            if all(path.name in (_LOCK_FILE, _LEASE_FILE) for path in folder.iterdir()):
                (folder / _LOCK_FILE).unlink()
        lock.release()
        with suppress(OSError):
            folder.rmdir()


def owner_of(folder: Path) -> str | None:
    """Name the process that holds the lock, or that died holding it."""
    with suppress(FileNotFoundError):
        return (folder / _OWNER_FILE).read_text(encoding="utf-8", errors="replace")
    return None


def is_locked(folder: Path) -> bool:
    """Whether a living process is working on the folder."""
    if owner_of(folder) is None:
        return False
    try:
        if lock := _try_to_take(folder):
            lock.release()
    except OSError:  # a read-only folder cannot be locked, so trust `owner.txt`
        return True
    return lock is None


def _try_to_take(folder: Path) -> BaseFileLock | None:
    lock: BaseFileLock = FileLock(folder / _LOCK_FILE, fallback_to_soft=False)
    # The lock makes its folder, which the last holder may be removing at this very moment.
    with suppress(Timeout, FileNotFoundError, FileExistsError):
        try:
            lock.acquire(blocking=False)
        except OSError as error:
            if error.errno not in (errno.ENOSYS, errno.EOPNOTSUPP):
                raise
            with warnings.catch_warnings(action="ignore"):  # filelock warns that it can expire
                lock = SoftFileLock(folder / _LEASE_FILE, lifetime=_LEASE_SECONDS)
            lock.acquire(blocking=False)
    return lock if lock.is_locked else None


def _renew(lease: Path, done: threading.Event) -> None:
    while not done.wait(_LEASE_SECONDS / 10):
        with suppress(OSError):
            os.utime(lease)


def _this_process() -> str:
    job = os.environ.get("SLURM_JOB_ID")
    return f"process {os.getpid()} on {socket.gethostname()}" + (f" (job {job})" if job else "")
