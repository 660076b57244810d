"""Starting the worker processes of sweeps and races."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Sequence
from copy import copy
from multiprocessing import forkserver, resource_tracker
from types import ModuleType
from typing import Any

from pebble import ProcessPool

from tabbench.fitting.failures import describe_exit
from tabbench.specs import Settings
from tabbench.sweeps.worker import start_worker
from tabbench.training import gpus

# On Linux, workers are forked from a clean process that has done the slow imports.
_FORKING = sys.platform == "linux"
_CONTEXT: Any = copy(multiprocessing.get_context("forkserver" if _FORKING else "spawn"))


class _Process(_CONTEXT.Process):
    """A worker process that reports exit status 0 as a death.

    Our workers never exit by themselves. pebble would wait for ever on one that ends with status 0,
    as Fortran's STOP makes it.
    """

    SUCCESS = 256

    @property
    def exitcode(self) -> int | None:
        code = super().exitcode
        return self.SUCCESS if code == 0 else code


class _ProcessWithoutScript(_Process):
    """A process that does not run its parent's script again, as a new process normally does."""

    def start(self) -> None:
        script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            super().start()
        finally:
            sys.modules["__main__"] = script


_WITHOUT_SCRIPT = copy(_CONTEXT)
_CONTEXT.Process, _WITHOUT_SCRIPT.Process = _Process, _ProcessWithoutScript


def describe_death(code: int) -> str:
    return describe_exit(0 if code == _Process.SUCCESS else code)


def environments(everything: Sequence[Settings], count: int) -> list[dict[str, str]]:
    """Each worker's environment. A worker sees only its own GPU, unless a run names one."""
    devices = {settings.device for settings in everything if settings.about.gpu} - {"cpu", "mps"}
    names = gpus.visible() if devices and devices <= {"auto", "cuda"} else []
    own = [{"CUDA_VISIBLE_DEVICES": name} for name in names] or [{}]
    return [os.environ | own[number % len(own)] for number in range(count)]


def new_pool(environment: dict[str, str], then: Callable[[], None] | None = None) -> ProcessPool:
    """Make a pool of one worker process.

    If `then` is given, the worker calls it first, and does not import the user's script.
    """
    is_ignored = signal.getsignal(signal.SIGTERM) == signal.SIG_IGN
    arguments = environment, signal.SIG_IGN if is_ignored else signal.SIG_DFL, then
    context = _WITHOUT_SCRIPT if then else _CONTEXT
    return ProcessPool(1, initializer=start_worker, initargs=arguments, context=context)


def start_fork_server(imports: list[str]) -> None:
    if not _FORKING:
        return
    forkserver.set_forkserver_preload(imports)
    # Both inherit the mask, and so leave Ctrl-C and Slurm's time warning to this process.
    for helper in (resource_tracker, forkserver):
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGUSR2})
        # Or it would report, as it cleans up, each lock that a library held in a killed worker.
        sys.warnoptions.append("ignore:resource_tracker")
        try:
            helper.ensure_running()
        finally:
            sys.warnoptions.pop()
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def await_fork_server() -> None:
    """Wait until the fork server has done its imports, by starting an empty process.

    A real worker that is forked after an interrupt would find its pool gone and print a traceback.
    """
    if _FORKING:
        empty = _ProcessWithoutScript()
        empty.start()
        empty.join()
