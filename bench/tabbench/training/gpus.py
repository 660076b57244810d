"""The GPUs of this process: which it has, and whether they still work. Nothing here loads torch."""

import os
import re
import runpy
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from tabbench.errors import DeviceError, NoDeviceError, TooLargeError
from tabbench.specs import Settings

# How torch, XGBoost, CatBoost and LightGBM word an error of CUDA itself.
_CUDA_ERROR = re.compile(r"CUDA error|cudaError[A-Z]|\[CUDA\]|device-side assert|illegal memory")
# Errors of a GPU that is full or absent, which do not affect later fits.
_FULL = re.compile(r"[Oo]ut of memory|MemoryAllocation|ALLOC_FAILED")
_ABSENT = re.compile(r"[Ii]nsufficient|no CUDA-capable|NoDevice")

# A worker's CUDA_VISIBLE_DEVICES. With None, it sees the same GPUs as the command.
Card = str | None
NO_CARD: Card = ""

# The error that has made CUDA unusable in this process. Only a new process can use it again.
fault: str | None = None


def visible() -> list[str]:
    """The GPUs' names for CUDA_VISIBLE_DEVICES. CUDA is not started, as it reads that only once."""
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name for name in listed.replace(" ", "").split(",") if name not in ("", "-1")]
    try:
        done = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return []
    cards = [re.findall(r"UUID: ([^)]+)", card) for card in re.split(r"\n(?=GPU )", done.stdout)]
    return [name for card in cards for name in card[1:] or card]  # MIG slices stand for their card


def may_use(settings: Settings) -> bool:
    """Whether a fit with these settings takes a CUDA device, if there is one."""
    return settings.about.gpu and settings.device not in ("cpu", "mps")


def cards_for(everything: Sequence[Settings]) -> list[Card]:
    """The GPUs that workers can be given for these fits. A fit that names one needs to see all."""
    devices = {settings.device for settings in everything if may_use(settings)}
    if not devices or not (names := visible()):
        return []
    return [*names] if devices <= {"auto", "cuda"} else [None]


def in_turn(everything: Sequence[Settings], workers: int) -> list[Card]:
    """A GPU for each of so many workers, who share them if they are more."""
    cards = cards_for(everything) or [None]
    return [cards[number % len(cards)] for number in range(workers)]


@cache
def is_built_into_torch() -> bool:
    """Whether the installed PyTorch has any support for GPUs."""
    if not ((torch := find_spec("torch")) and torch.origin):
        return False
    build = runpy.run_path(str(Path(torch.origin).with_name("version.py")))
    return bool(build.get("cuda") or build.get("hip"))


def granted_by_slurm() -> bool:
    names = "SLURM_JOB_GPUS", "SLURM_STEP_GPUS"
    return any(map(os.environ.get, names)) and os.environ.get("CUDA_VISIBLE_DEVICES") != ""


@contextmanager
def watched(settings: Settings) -> Iterator[None]:
    """Watch a fit for errors that leave the GPU unusable.

    That fit fails with its own error. Later fits that need the GPU raise `DeviceError`, which is
    not recorded as their failure.
    """
    global fault
    fault = fault or _pending_error()
    if fault and may_use(settings):
        raise DeviceError(
            f"An earlier fit has left this process unable to use the GPU ({fault}). Repeat the "
            "command to go on, or use `tabbench sweep`, which starts a new process by itself."
        )
    try:
        yield
    except DeviceError:
        raise
    except Exception as error:
        is_harmless = _FULL.search(str(error)) or _ABSENT.search(str(error))
        is_lasting = _CUDA_ERROR.search(str(error)) and not is_harmless
        fault = fault or (first_line(error) if is_lasting else _pending_error())
        raise


def raise_if_from_gpu(error: Exception) -> None:
    """Raise a library's error as a full, an absent or a faulty GPU, if it speaks of one."""
    is_from_cuda = _CUDA_ERROR.search(str(error))
    if _FULL.search(str(error)):
        raise TooLargeError("ran out of GPU memory") from error
    if is_from_cuda and _ABSENT.search(str(error)):
        raise NoDeviceError(f"model.gpu=true needs a GPU: {first_line(error)}.") from error
    if is_from_cuda:
        raise error


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")


def _pending_error() -> str | None:
    """The error that has left CUDA unusable, if any. CUDA repeats it on every call."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        try:
            for index in range(torch.cuda.device_count()):
                if torch.cuda.memory_reserved(index):  # or asking would claim memory on it
                    torch.cuda.synchronize(index)
        except RuntimeError as error:
            return first_line(error)
    return None
