"""Where the jobs of a sweep run."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from tabbench.specs.base import Spec


class ClusterSpec(Spec):
    """The `cluster` settings. configs/cluster/slurm.yaml documents each key."""

    kind: Literal["local", "slurm"] = "local"
    run_time_limit: PositiveFloat | None = None
    partition: str | None = None
    cpu_partition: str | None = None
    account: str | None = None
    qos: str | None = None
    gpus: NonNegativeInt | Literal["auto"] = "auto"
    cpus: PositiveInt | None = None
    mem_gb: PositiveFloat | None = None
    timeout_min: PositiveInt = 240
    requeues: NonNegativeInt = 3
    max_array_size: PositiveInt | None = None
    max_parallel: PositiveInt = 256
    setup: tuple[str, ...] = ()
    sbatch: dict[str, str | int | bool] = {}
    wait: bool = True
