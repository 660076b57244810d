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
    """pebble would wait for ever on a run whose process ends with status 0, as Fortran's STOP
    makes it. Our workers never retire, so every exit is reported as a death."""

    SUCCESS = 256

    @property
    def exitcode(self) -> int | None:
        code = super().exitcode
        return self.SUCCESS if code == 0 else code


class _ProcessWithoutScript(_Process):
    """A new process first runs its parent's script again, unless it is not told of one."""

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
    """For each worker. It sees only its own GPU from the start, unless a run names one."""
    devices = {settings.device for settings in everything if settings.about.gpu} - {"cpu", "mps"}
    names = gpus.visible() if devices and devices <= {"auto", "cuda"} else []
    own = [{"CUDA_VISIBLE_DEVICES": name} for name in names] or [{}]
    return [os.environ | own[number % len(own)] for number in range(count)]


def new_pool(environment: dict[str, str], then: Callable[[], None] | None = None) -> ProcessPool:
    """Of one process. With `then`, which it calls first, it needs nothing of the user's script."""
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
    """Sit out its imports with an empty process. A real worker, forked after we had been
    interrupted, would find its pool gone and print a traceback."""
    if _FORKING:
        empty = _ProcessWithoutScript()
        empty.start()
        empty.join()
