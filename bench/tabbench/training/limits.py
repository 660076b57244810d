"""Ending a fit that outgrows its memory or its time with a message, whatever the model.

No setting adapts to a limit. So a limit can make a fit fail, but it never changes a result.
"""

import inspect
import math
import re
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from types import FrameType

import psutil

from tabbench.errors import TooLargeError
from tabbench.training.cgroups import limiting_groups

_TICK = 0.1  # CPU seconds between two checks
_GRACE = 10.0  # seconds past the deadline that a first step may take
_USABLE = 0.9  # of the memory: at 100% the system kills the process without a message
_CRITICAL = 0.96  # of a shared limit: past this share, every fit stops
# How torch and the boosters word a refused allocation.
_EXHAUSTED = re.compile(r"(can't|Cannot) allocate memory|bad_m?alloc|(CUDA|backend) out of memory")


@cache
def memory_limit() -> float:
    """The bytes that we may use of the machine, or of a container or Slurm job around us."""
    limits = [psutil.virtual_memory().total, *(group.limit for group in limiting_groups())]
    return _USABLE * min(limits)


def require_memory(needed: float) -> None:
    """Raise `TooLargeError` now if that many more bytes will not fit."""
    held = psutil.Process().memory_info()
    shared = (max(_USABLE * group.limit - group.used(), 0) for group in limiting_groups())
    spare = min([memory_limit() - held.rss, *shared])
    if sys.platform == "linux":
        address_space, _ = psutil.Process().rlimit(psutil.RLIMIT_AS)  # as `ulimit -v` sets it
        spare = min(spare, address_space - held.vms if address_space > 0 else math.inf)
    if needed > spare:
        raise TooLargeError(f"needs {needed / 1e9:,.1f} GB more, and {spare / 1e9:,.1f} GB is left")


@contextmanager
def within_memory() -> Iterator[None]:
    """Raise `TooLargeError` when an allocation is refused, or before the system would kill us."""
    process = psutil.Process()

    def complaint() -> str | None:
        held = process.memory_info().rss
        if held > memory_limit():
            return f"ran out of memory at {held / 1e9:,.1f} GB"
        for group in limiting_groups():
            share = group.used() / group.limit
            # The largest worker stops first, which usually makes room for the others.
            if share > _CRITICAL or (share > _USABLE and held >= _largest_sibling(process)):
                return (
                    f"ran out of memory at {held / 1e9:,.1f} GB, because other processes share "
                    f"the limit of {group.limit / 1e9:,.1f} GB (a lower `jobs` may help)"
                )
        return None

    try:
        with _watching(complaint):
            yield
    except Exception as error:
        if isinstance(error, MemoryError) or _EXHAUSTED.search(str(error)):
            where = "GPU memory" if type(error).__name__ == "OutOfMemoryError" else "memory"
            raise TooLargeError(f"ran out of {where}") from error
        raise


def _largest_sibling(process: psutil.Process) -> int:
    """The most bytes that another child of our parent holds. The workers of a pool are such."""
    sizes, parent = [0], process.parent()
    with suppress(psutil.Error):
        for sibling in parent.children() if parent else ():
            with suppress(psutil.Error):  # it may have ended
                sizes.append(sibling.memory_info().rss if sibling != process else 0)
    return max(sizes)


@contextmanager
def starting_in_time(
    deadline: float, has_started: Callable[[], object] = lambda: False, step: str = "its first step"
) -> Iterator[None]:
    """Stop a fit whose first step runs past the deadline. It checks later steps itself."""
    began = time.process_time()

    def complaint() -> str | None:
        worked = time.process_time() - began  # waiting for a crowded machine is not its fault
        overdue = time.monotonic() - deadline
        is_late = min(worked, overdue) > _GRACE and not has_started()
        return f"cannot finish {step} within trainer.time_limit" if is_late else None

    with _watching(complaint):
        yield


@contextmanager
def ending_by(deadline: float) -> Iterator[None]:
    """Give up on the block at the deadline, with `TimeoutError`."""

    def complaint() -> str | None:
        return "out of time" if time.monotonic() > deadline else None

    with _watching(complaint, TimeoutError):
        yield


def _imports_at(frame: FrameType | None) -> int:
    """Count the imports in progress. A library that is interrupted as it loads stays broken."""
    callers = traceback.walk_stack(frame)
    return sum(caller.f_code.co_name == "_find_and_load" for caller, _ in callers)


class _Interrupt(BaseException):
    """Stops a fit. Like Ctrl-C, it is not caught by a library's `except Exception`."""


@contextmanager
def _watching(
    complaint: Callable[[], str | None], error: type[Exception] = TooLargeError
) -> Iterator[None]:
    """Call `complaint` regularly, and interrupt the block with `error` if it returns a message.

    This works only in the main thread on Unix. Elsewhere the block is not watched.
    """
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
        return
    complaints: list[str] = []
    imports = _imports_at(inspect.currentframe())

    def look(number: int, frame: FrameType | None) -> None:
        if callable(outer):
            outer(number, frame)
        if not complaints and (found := complaint()) and _imports_at(frame) <= imports:
            complaints.append(found)
            raise _Interrupt

    # This timer counts CPU time, so it neither wakes a waiting process nor takes a user's alarm.
    outer: Callable[..., object] | int | None = signal.getsignal(signal.SIGVTALRM)
    signal.signal(signal.SIGVTALRM, look)
    timer = signal.setitimer(signal.ITIMER_VIRTUAL, _TICK, _TICK)
    try:
        yield
    except BaseException:  # a library may have turned the interrupt into an error of its own
        if complaints:
            raise error(complaints[0]) from None
        raise
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, *timer)
        # By default the signal kills, and a last one may still be on its way to another thread.
        signal.signal(signal.SIGVTALRM, outer or signal.SIG_IGN)
