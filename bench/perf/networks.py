"""For each network: seconds an epoch on Adult, the share of matrix products, and scaling.

The small table is a tenth of Adult's training and validation rows. Memory is the rise of the
process's peak above what it held before the fit.
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import torch
from workload import Workload, measure, ours, peak_mb

NETWORKS = (
    "mlp resnet snn ftt tabnet node grande grownet excelformer tangos "
    "modernnca tabr protogate mlp_plr tabm realmlp"
)
PRODUCTS = ("::mm", "::addmm", "::bmm", "::baddbmm", "::addmv", "::mv", "_flash_attention")


def part_of(work: Workload, share: float) -> Workload:
    part, split = Workload(work.settings), work.split
    part.table = work.table
    train, val = (rows[: int(share * len(rows))] for rows in (split.train, split.val))
    part.split = replace(split, train=train, val=val)
    return part


def share_of_products(work: Workload) -> float:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        ours(work)
    seconds = {event.key: event.self_cpu_time_total for event in profile.key_averages()}
    products = [time for name, time in seconds.items() if any(p in name for p in PRODUCTS)]
    return sum(products) / sum(seconds.values())


def row_for(model: str, threads: int) -> str:
    keys = {"trainer.max_epochs": 1, "trainer.batch_size": 256, "threads": threads, "device": "cpu"}
    whole = Workload.of(model, keys)
    tenth, tiny = part_of(whole, 0.1), part_of(whole, 0.01)
    _ = whole.prepared, tenth.prepared  # off the clock
    measure(ours, tiny)  # pays for the imports
    before = peak_mb()
    small, large = measure(ours, tenth), measure(ours, whole)
    cells = [
        f"`{model}`",
        f"{large.seconds:.2f}",
        f"{large.seconds / small.seconds:.1f}x",
        f"{small.peak_mb - before:.0f} / {large.peak_mb - before:.0f}",
        f"{share_of_products(tenth):.0%}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=NETWORKS.split())
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    print("| Model | Seconds an epoch | Time for 10x the rows | MB at 1x / 10x | Matrix products |")
    print("|---|---|---|---|---|")
    for model in arguments.models:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            print(fresh.submit(row_for, model, arguments.threads).result(), flush=True)


if __name__ == "__main__":
    main()
