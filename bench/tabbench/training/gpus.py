"""The GPUs of this process: which it has, and whether they still work. Nothing here loads torch."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tabbench.errors import DeviceError
from tabbench.specs import Settings

# How torch, XGBoost, CatBoost and LightGBM word an error of CUDA itself.
_CUDA_ERROR = re.compile(r"CUDA error|cudaError[A-Z]|\[CUDA\]|device-side assert|illegal memory")
# Errors of a GPU that is full or absent, which do not affect later fits.
_HARMLESS = re.compile(
    r"out of memory|MemoryAllocation|ALLOC_FAILED|[Ii]nsufficient|no CUDA-capable|NoDevice"
)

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
    if fault and settings.about.gpu and settings.device != "cpu":
        raise DeviceError(
            f"An earlier fit has left this process unable to use the GPU ({fault}). Repeat the "
            "command to go on, or use `tabbench sweep`, which starts a new process by itself."
        )
    try:
        yield
    except DeviceError:
        raise
    except Exception as error:
        is_lasting = _CUDA_ERROR.search(str(error)) and not _HARMLESS.search(str(error))
        fault = fault or (first_line(error) if is_lasting else _pending_error())
        raise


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
