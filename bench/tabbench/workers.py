"""The worker processes of sweeps, races and bags.

If a worker crashes, hangs or is killed, only its current job is lost.
"""

import faulthandler
import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from concurrent.futures.process import BrokenProcessPool
from copy import copy
from dataclasses import dataclass
from multiprocessing import forkserver, resource_tracker
from pathlib import Path
from tempfile import mkdtemp
from types import ModuleType
from typing import Any, Generic, Self, TypeVar

import joblib
from pebble import ProcessExpired, ProcessPool

from tabbench.models.adapters.apart import runs_apart
from tabbench.specs import Settings
from tabbench.store.files import remove, writing
from tabbench.training import gpus

_Job = TypeVar("_Job")

# On Linux, workers are forked from a clean process that has done the slow imports.
_FORKING = sys.platform == "linux"
_CONTEXT: Any = copy(multiprocessing.get_context("forkserver" if _FORKING else "spawn"))
_SHARED_FILE = "shared.joblib"

_shared: tuple[Any, ...] = ()  # in a worker, the further arguments of every job


@dataclass(frozen=True)
class Ended(Generic[_Job]):
    """How a job ended: with a `value`, by running out of time, or by the `death` of its process.

    After a `gpu_fault` the worker gets a new process. `never_began` means that the process died
    before it took the job.
    """

    job: _Job
    seconds: float
    value: Any = None
    is_late: bool = False
    death: str | None = None
    never_began: bool = False
    gpu_fault: str | None = None


class Workers(Generic[_Job]):
    """Processes that call `work(job, *shared)`. Leaving the `with` block kills them.

    There is one for each of the `cards`, which is the GPU that it sees. The arrays in `shared`,
    such as a table's, are mapped into each worker's memory, not copied.
    """

    def __init__(
        self, work: Callable[..., Any], cards: Sequence[gpus.Card], shared: tuple[Any, ...] = ()
    ) -> None:
        self.work, self.count, self._shared = work, len(cards), shared
        own = ({} if card is None else {"CUDA_VISIBLE_DEVICES": card} for card in cards)
        self._environments = [os.environ | variables for variables in own]
        self._pools: dict[int, ProcessPool] = {}  # one per worker, so that each keeps its GPU
        self._active: dict[Future[Any], tuple[int, _Job, float]] = {}
        self._folder: Path | None = None

    def __enter__(self) -> Self:
        _await_fork_server()
        return self

    def __exit__(self, *exception: object) -> None:
        for pool in self._pools.values():
            pool.stop()
        for pool in self._pools.values():
            pool.join()
        if self._folder:
            remove(self._folder)
        self._pools, self._active, self._folder = {}, {}, None

    @property
    def busy(self) -> int:
        return len(self._active)

    def idle(self, among: range | None = None) -> list[int]:
        """The places of the workers that have no job, `among` some or all of them."""
        taken = {place for place, *_ in self._active.values()}
        return [place for place in among or range(self.count) if place not in taken]

    def start(self, job: _Job, timeout: float | None = None, among: range | None = None) -> None:
        """Give a job to an idle worker, which is killed if the job exceeds `timeout` seconds."""
        place = self.idle(among)[0]
        if place not in self._pools or not self._pools[place].active:
            if place in self._pools:
                self._pools[place].join()
            is_ignored = signal.getsignal(signal.SIGTERM) == signal.SIG_IGN
            arguments = self._environments[place], is_ignored, self._shared_folder()
            self._pools[place] = ProcessPool(1, 0, _start_worker, arguments, _CONTEXT)
        future = self._pools[place].schedule(_call, [self.work, job], timeout=timeout)
        self._active[future] = place, job, time.monotonic()

    def ended(self, seconds: float | None = None) -> Iterator[Ended[_Job]]:
        """Wait up to so many seconds for a job to end, and yield all that have.

        An exception from `work` is raised here.
        """
        for future in wait(self._active, seconds, FIRST_COMPLETED).done:
            place, job, started = self._active.pop(future)
            spent = time.monotonic() - started
            match future.exception():
                case TimeoutError():
                    yield Ended(job, spent, is_late=True)
                case ProcessExpired(exitcode=code):
                    death = describe_exit(0 if code == _Process.SUCCESS else code)
                    yield Ended(job, spent, death=death)
                case BrokenProcessPool():
                    death = "Its process died, perhaps for lack of memory."
                    yield Ended(job, spent, death=death, never_began=True)
                case _:
                    value, fault = future.result()
                    if fault:
                        self._pools[place].stop()
                    yield Ended(job, spent, value, gpu_fault=fault)

    def _shared_folder(self) -> Path | None:
        if self._shared and not self._folder:
            self._folder = Path(mkdtemp(prefix="tabbench-"))
            with writing(self._folder):
                joblib.dump(self._shared, self._folder / _SHARED_FILE)
        return self._folder


def describe_exit(code: int) -> str:
    """Say why a process ended. A negative exit code is the signal that killed it."""
    if code >= 0:
        return f"The process exited with status {code}."
    name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
    if name == "SIGKILL":
        return "The process was killed by SIGKILL, most often for lack of memory."
    return f"The process was killed by {name} ({signal.strsignal(-code)})."


def preload(modules: Sequence[str], everything: Sequence[Settings] = ()) -> None:
    """Start importing these modules, and those that the settings need, once for all workers.

    The user's own code is left out, because it is checked before it is imported.
    """
    if not _FORKING:
        return
    imports = [__name__, *modules]
    for settings in (settings for settings in everything if not runs_apart(settings)):
        if settings.about.gpu:  # its own module might initialise CUDA, which cannot be forked
            imports.append("torch")
        elif settings.model_class.startswith("tabbench."):
            imports.append(settings.model_class.rpartition(".")[0])
    forkserver.set_forkserver_preload(list(dict.fromkeys(imports)))
    # Both helpers inherit the mask, and so leave Ctrl-C and Slurm's time warning to this process.
    for helper in (resource_tracker, forkserver):
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGUSR2})
        # The tracker would otherwise report each lock that a library held in a killed worker.
        sys.warnoptions.append("ignore:resource_tracker")
        try:
            helper.ensure_running()
        finally:
            sys.warnoptions.pop()
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)


class _Process(_CONTEXT.Process):
    # pebble would wait for ever on a process that ends with status 0, as Fortran's STOP makes it.
    SUCCESS = 256

    @property
    def exitcode(self) -> int | None:
        code = super().exitcode
        return self.SUCCESS if code == 0 else code

    def start(self) -> None:
        """Hide the user's script, which a new process would otherwise run again."""
        script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            super().start()
        finally:
            sys.modules["__main__"] = script


_CONTEXT.Process = _Process


def _await_fork_server() -> None:
    """Wait until the fork server has done its imports, by running an empty process.

    A real worker might be forked after Ctrl-C, find its pool gone and print a traceback.
    """
    if _FORKING:
        empty = _Process()
        empty.start()
        empty.join()


def _start_worker(environment: dict[str, str], ignore_sigterm: bool, folder: Path | None) -> None:
    global _shared
    os.environ.clear()  # a fork server has the environment of the first pool that it served
    os.environ.update(environment)
    signal.signal(signal.SIGTERM, signal.SIG_IGN if ignore_sigterm else signal.SIG_DFL)
    faulthandler.enable()
    logging.getLogger("tabbench").addHandler(logging.NullHandler())  # the parent shows notices
    threading.Thread(target=_die_with_parent, args=[folder], daemon=True).start()
    if folder:
        _shared = joblib.load(folder / _SHARED_FILE, mmap_mode="c")


def _call(work: Callable[..., Any], job: object) -> tuple[Any, str | None]:
    return work(job, *_shared), gpus.fault


def _die_with_parent(folder: Path | None) -> None:
    """Exit when the parent dies, so that no fit, lock or temporary file outlasts the command."""
    if parent := multiprocessing.parent_process():
        parent.join()
        try:
            if folder:
                remove(folder)
        finally:
            os._exit(1)
