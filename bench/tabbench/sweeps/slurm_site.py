"""What we ask of Slurm, and what we ask it for."""

import getpass
import re
import shutil
import subprocess
from functools import cached_property
from typing import Any

from tabbench.errors import InputError, TabbenchError
from tabbench.runs.plan import Run
from tabbench.specs import ClusterSpec

_DEFAULT_CPUS = 2
_WARNING_SECONDS = 120  # before the time limit, for a task to requeue itself


class SlurmError(TabbenchError):
    """A Slurm command failed."""


class SlurmSite:
    def __init__(self, cluster: ClusterSpec) -> None:
        if shutil.which("sbatch") is None:
            raise InputError(
                "cluster=slurm: there is no sbatch command here. Run this on a login node, "
                "or use jobs=N for this machine."
            )
        self.cluster = cluster

    def queue(self) -> set[tuple[str, str]]:
        """The id and name of each of our jobs that is waiting or running."""
        listing = _ask("squeue", "--noheader", "--array", f"--user={getpass.getuser()}", "-o%i %j")
        return {(line.partition(" ")[0], line.partition(" ")[2]) for line in listing.splitlines()}

    @cached_property
    def max_array_size(self) -> int:
        if self.cluster.max_array_size:
            return self.cluster.max_array_size
        stated = re.search(r"MaxArraySize\s*=\s*(\d+)", _ask("scontrol", "show", "config"))
        return max(1, int(stated[1])) if stated else 1

    @cached_property
    def gpus(self) -> int:
        """For a task that can use them."""
        if self.cluster.gpus != "auto":
            return self.cluster.gpus
        wanted = (self.cluster.partition or "").split(",")
        for line in _ask("sinfo", "--noheader", "--all", "-o%P %G").splitlines():
            name, _, resources = line.partition(" ")
            is_default = name.endswith("*") and not self.cluster.partition
            if (is_default or name.removesuffix("*") in wanted) and "gpu" in resources:
                return 1
        return 0

    def needs(self, run: Run) -> tuple[int, int]:
        """The CPUs and GPUs of a task."""
        settings, about = run.settings, run.settings.about
        uses_gpu = about.gpu and settings.device != "cpu" and run.task in about.tasks
        return self.cluster.cpus or settings.threads or _DEFAULT_CPUS, self.gpus if uses_gpu else 0

    def parameters(self, cpus: int, gpus: int) -> dict[str, Any]:
        """For submitit's `SlurmExecutor`."""
        cluster = self.cluster
        # A GPU type, given as `gres`, must not make the CPU-only models ask for one.
        options = {
            key: value
            for key, value in cluster.sbatch.items()
            if value is not False and (gpus or not key.startswith(("gres", "gpu")))
        }
        return {
            "partition": cluster.partition if gpus else cluster.cpu_partition or cluster.partition,
            "account": cluster.account,
            "qos": cluster.qos,
            "gres": f"gpu:{gpus}" if gpus else None,
            "cpus_per_task": cpus,
            "srun_args": [f"--cpus-per-task={cpus}"],  # Slurm 22.05 does not hand it down
            "mem": cluster.mem_gb and f"{round(cluster.mem_gb * 1024)}M",
            "time": cluster.timeout_min,
            "signal_delay_s": min(_WARNING_SECONDS, cluster.timeout_min * 60 // 4),
            "array_parallelism": cluster.max_parallel,
            "setup": list(cluster.setup),
            "stderr_to_stdout": True,
            "wckey": None,
            "additional_parameters": {"requeue": True} | options,
        }


def _ask(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SlurmError(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout
