import errno
import fcntl
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sweep_helpers import until
from tabbench.store import locks
from tabbench.store.locks import BusyError, is_locked, locked, owner_of

FOLDER = Path("run")
HOLDER = """
import pathlib, sys
from tabbench.store import locks
from tabbench.store.locks import locked
with locked(pathlib.Path("run")):
    pathlib.Path("run/.result.json.1234.tmp").touch()
    print(flush=True)
    sys.stdin.read()
"""


def test_the_lock_names_its_host_and_job(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "42")
    with locked(FOLDER):
        assert owner_of(FOLDER) == f"process {os.getpid()} on {socket.gethostname()} (job 42)"
    assert owner_of(FOLDER) is None


def test_a_living_owner_keeps_the_lock_and_a_dead_one_loses_it():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER], **pipes) as holder:
        holder.stdout.readline()
        assert is_locked(FOLDER)
        with pytest.raises(BusyError), locked(FOLDER, wait=False):
            pass
        assert list(FOLDER.glob("*.tmp"))
        holder.kill()

    assert str(holder.pid) in owner_of(FOLDER)
    assert not is_locked(FOLDER)
    with locked(FOLDER, wait=False):
        assert not list(FOLDER.glob("*.tmp"))


def test_holders_take_turns_while_each_removes_the_empty_folder():
    inside, most = [], []

    def hold(number):
        with locked(FOLDER):
            inside.append(number)
            time.sleep(0.002)
            most.append(len(inside))
            inside.remove(number)

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(hold, range(200)))
    assert most == [1] * 200


def test_without_flock_a_lock_lasts_as_long_as_it_is_renewed(monkeypatch):
    def missing(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr(fcntl, "flock", missing)
    monkeypatch.setattr(locks, "_LEASE_SECONDS", 5)
    lease = FOLDER / ".lease"
    with locked(FOLDER):
        of_another_node = lease.read_text().replace(socket.gethostname(), "elsewhere")
        os.utime(lease, (0, 0))
        until(lambda: lease.stat().st_mtime)
        assert is_locked(FOLDER)
    assert not FOLDER.exists()

    FOLDER.mkdir()
    lease.write_text(of_another_node)
    with pytest.raises(BusyError), locked(FOLDER, wait=False):
        pass
    os.utime(lease, (0, 0))  # its job was killed long ago
    with locked(FOLDER, wait=False):
        pass


def test_a_folder_stays_only_if_something_was_stored():
    with locked(FOLDER):
        pass
    assert not FOLDER.exists()
    with locked(FOLDER):
        (FOLDER / "result.json").touch()
    assert (FOLDER / "result.json").exists()
