"""The machine of a run: its usable cores, and the versions and memory use to record."""

import os
import platform
import re
import sys
from contextlib import suppress
from pathlib import Path

import joblib
import psutil

import tabbench

_PACKAGES = "numpy pandas sklearn torch lightgbm xgboost catboost optuna"
_PACKAGES += " tabpfn tabicl sdm interpret xrfm"

loaded_elsewhere: dict[str, str] = {}  # versions of the packages that a helper process loaded


def allocated_threads() -> int:
    """The cores that affinity, containers, Slurm and OMP_NUM_THREADS leave to this process."""
    limits = [os.environ.get(name, "") for name in ("SLURM_CPUS_PER_TASK", "OMP_NUM_THREADS")]
    stated = [int(limit) for limit in limits if limit.isdigit() and int(limit)]
    return min([joblib.cpu_count(only_physical_cores=True), *stated])


def versions() -> dict[str, str]:
    loaded = {name: sys.modules[name] for name in _PACKAGES.split() if name in sys.modules}
    here = {name: str(getattr(module, "__version__", "")) for name, module in loaded.items()}
    ours = {"tabbench": tabbench.__version__, "python": platform.python_version()}
    return ours | loaded_elsewhere | here


def cpu_name() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def peak_memory_mb() -> float:
    """Return this process's peak memory since it began, or since `reset_peak_memory`."""
    if sys.platform == "win32":
        return round(psutil.Process().memory_info().peak_wset / 2**20, 1)
    with suppress(OSError):  # on Linux, `getrusage` starts from the parent process's peak
        if peak := re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text()):
            return round(int(peak[1]) / 2**10, 1)
    import resource

    unit = 1 if sys.platform == "darwin" else 2**10
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20, 1)


def reset_peak_memory() -> None:
    """Reset the peak, so that it excludes a worker's earlier runs. Works only on Linux."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
