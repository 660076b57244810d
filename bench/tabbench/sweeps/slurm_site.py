"""Querying Slurm, and building the options that jobs are submitted with."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from tabbench.errors import InputError, TabbenchError
from tabbench.runs.plan import Run
from tabbench.specs import ClusterSpec

_DEFAULT_CPUS = 2
_WARNING_SECONDS = 120  # before the time limit, for a task to requeue itself

_SITE_VARIABLES = ("SLURM_CONF", "SLURM_CLUSTERS", "SBATCH_")
_ALWAYS_OURS = "SBATCH_(JOB_NAME|OUTPUT|ERROR|OPEN_MODE|ARRAY_INX|SIGNAL|WAIT|GPUS.*|CPUS_PER_GPU)"
# The SBATCH_ variables that override an option, where they are not just its name in capitals.
_VARIABLES = {"time": "TIMELIMIT", "requeue": "(NO_)?REQUEUE"}
_VARIABLES |= dict.fromkeys(("mem", "mem_per_cpu", "mem_per_gpu"), "MEM_PER_.*")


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
        self.options = {k.replace("_", "-"): v for k, v in cluster.sbatch.items() if v is not False}

    def queue(self) -> set[tuple[str, str]]:
        """The id and name of each of our jobs that is waiting or running."""
        # Without --all, only administrators see jobs in hidden partitions.
        listing = _ask("squeue", "--noheader", "--array", "--all", "--me", "-o%i %j")
        return {(line.partition(" ")[0], line.partition(" ")[2]) for line in listing.splitlines()}

    @cached_property
    def max_array_size(self) -> int:
        if self.cluster.max_array_size:
            return self.cluster.max_array_size
        config = _ask("scontrol", "show", "config")
        limits = re.findall(r"(?:MaxArraySize|max_array_tasks)\s*=\s*(\d+)", config, re.IGNORECASE)
        return max(1, min(map(int, limits), default=1))

    @cached_property
    def gpus(self) -> int:
        """How many GPUs to request for a task that can use them."""
        if self.cluster.gpus != "auto":
            return self.cluster.gpus
        if any(_asks_for_gpus(*option) for option in self.options.items()):
            return 1
        named = self.options.get("partition") or self.cluster.partition
        partition = str(named or os.environ.get("SBATCH_PARTITION", ""))
        for line in _ask("sinfo", "--noheader", "--all", "-o%P %G").splitlines():
            name, _, resources = line.partition(" ")
            is_default = name.endswith("*") and not partition
            if (
                is_default or name.removesuffix("*") in partition.split(",")
            ) and "gpu" in resources:
                return 1
        return 0

    def needs(self, run: Run) -> tuple[int, int]:
        """The CPUs and GPUs of a task."""
        settings, about = run.settings, run.settings.about
        uses_gpu = about.gpu and settings.device != "cpu" and run.task in about.tasks
        return self.cluster.cpus or settings.threads or _DEFAULT_CPUS, self.gpus if uses_gpu else 0

    def parameters(self, cpus: int, gpus: int) -> dict[str, Any]:
        """Build the parameters of submitit's `SlurmExecutor`."""
        cluster = self.cluster
        # A GPU type among the options must not make the CPU-only models ask for one.
        options = {key: value for key, value in self.options.items() if gpus or "gpu" not in key}
        listed = str(options.pop("gres", "")).split(",")
        resources = [name for name in listed if name and (gpus or "gpu" not in name)]
        if gpus and not any(_asks_for_gpus(*option) for option in self.options.items()):
            resources.append(f"gpu:{gpus}")  # Slurm refuses this beside --gpus-per-node
        return {
            "partition": cluster.partition if gpus else cluster.cpu_partition or cluster.partition,
            "account": cluster.account,
            "qos": cluster.qos,
            "gres": ",".join(resources) or None,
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


def inherited_variables(parameters: Mapping[str, Any]) -> dict[str, str]:
    """Return the Slurm variables to pass on: those that do not override the job's own options."""
    given = {**parameters, **parameters["additional_parameters"]}
    names = {name.replace("-", "_") for name, value in given.items() if value is not None}
    ours = [f"SBATCH_({_VARIABLES.get(name, re.escape(name.upper()))})" for name in names]
    if not any(_asks_for_gpus(*option) for option in given.items()):
        ours.append("SBATCH_.*GPU.*")
    if "gpu" in os.environ.get("SBATCH_GRES", ""):
        ours.append("SBATCH_GRES")
    taken = re.compile("|".join([_ALWAYS_OURS, *ours]))
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_SITE_VARIABLES) and not taken.fullmatch(name)
    }


def _asks_for_gpus(option: str, value: object) -> bool:
    return option.startswith("gpus") or (option == "gres" and "gpu" in str(value))


def _ask(*command: str) -> str:
    # A user's defaults for these commands would filter what they list.
    plain = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SINFO_"))}
    done = subprocess.run(command, capture_output=True, text=True, check=False, env=plain)
    if done.returncode:
        raise SlurmError(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout
