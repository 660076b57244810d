"""For each network: seconds an epoch on Adult, the share of matrix products, and scaling.

The small table is a tenth of Adult's training and validation rows. Memory is the rise of the
process's peak above what it held before the fit.
"""

import argparse
import multiprocessing
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import torch
from workload import Workload, measure, ours

from tabbench.experiment.machine import peak_memory_mb, reset_peak_memory

NETWORKS = (
    "mlp resnet snn ftt tabnet node grande grownet excelformer tangos "
    "modernnca tabr protogate mlp_plr tabm realmlp"
)
PRODUCTS = ("::mm", "::addmm", "::bmm", "::baddbmm", "::addmv", "::mv", "_flash_attention")


def profile_of(work: Workload) -> tuple[str, str]:
    """The share of matrix products, and the dearest other operations."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        ours(work)
    seconds = Counter({event.key: event.self_cpu_time_total for event in profile.key_averages()})
    total = seconds.total()
    products = sum(seconds.pop(name) for name in list(seconds) if any(p in name for p in PRODUCTS))
    others = (f"`{n.removeprefix('aten::')}` {t / total:.0%}" for n, t in seconds.most_common(3))
    return f"{products / total:.0%}", ", ".join(others)


def row_for(model: str, threads: int) -> str:
    keys = {"trainer.max_epochs": 1, "trainer.batch_size": 256, "threads": threads, "device": "cpu"}
    whole = Workload.of(model, keys)
    tenth, tiny = whole.part(0.1), whole.part(0.01)
    _ = whole.prepared, tenth.prepared  # off the clock
    measure(ours, tiny)  # pays for the imports
    reset_peak_memory()
    before = peak_memory_mb()
    small, large = measure(ours, tenth), measure(ours, whole)
    cells = [
        f"`{model}`",
        f"{large.seconds:.2f}",
        f"{large.seconds / small.seconds:.1f}x",
        f"{small.peak_mb - before:.0f} / {large.peak_mb - before:.0f}",
        *profile_of(tenth),
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=NETWORKS.split())
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    print("| Model | Seconds an epoch | Time, 10x rows | MB, 1x / 10x | Products | Then |")
    print("|---|---|---|---|---|---|")
    forking = multiprocessing.get_context("forkserver")
    forking.set_forkserver_preload(["__main__", "tabbench.models.neural"])
    for model in arguments.models:
        with ProcessPoolExecutor(1, forking) as fresh:
            print(fresh.submit(row_for, model, arguments.threads).result(), flush=True)


if __name__ == "__main__":
    main()
