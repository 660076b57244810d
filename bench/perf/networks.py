"""For each network: seconds an epoch on Adult, the share of unavoidable work, and scaling.

The small table is a tenth of Adult's training and validation rows. Memory is the rise of the
process's peak above what it held before the fit.
"""

import argparse
import multiprocessing
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any
from unittest.mock import patch

from scipy.sparse import csc_array
from torch.utils._python_dispatch import TorchDispatchMode
from workload import Workload

from tabbench.training.machine import peak_memory_mb, reset_peak_memory

NETWORKS = (
    "mlp resnet snn ftt tabnet node grande grownet excelformer tangos "
    "modernnca tabr protogate mlp_plr tabm realmlp autoint dcn2 tabtransformer saint t2gformer"
)
PRODUCTS = "mm addmm bmm baddbmm addmv mv scaled_dot_product_flash_attention_for_cpu"
# What these two compute in place of matrix products: a hard tree looks up, a soft one multiplies.
ALSO_UNAVOIDABLE = {"grande": "index_select sparse_product", "node": "mul addcmul"}


class Stopwatch(TorchDispatchMode):
    """Times each operation. PyTorch's own profiler fragments the heap, and then charges the page
    faults to whichever operation comes next."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds: Counter[str] = Counter()

    def __torch_dispatch__(self, operation: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = operation.overloadpacket.__name__.strip("_")
        return self.time(name, operation, *args, **kwargs or {})

    def time(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        started = time.perf_counter()
        result = function(*args, **kwargs)
        self.seconds[name] += time.perf_counter() - started
        return result


def second_epoch(work: Workload) -> float:
    """The seconds of an epoch that pays for no set-up."""
    ends: list[float] = []
    work.fit(lambda *_: ends.append(time.perf_counter()))
    return ends[1] - ends[0]


def profile_of(work: Workload) -> tuple[str, str]:
    """Shares of the second epoch's operations: the unavoidable ones, and the dearest others."""
    watch, product = Stopwatch(), csc_array.__matmul__
    timed = patch.object(
        csc_array, "__matmul__", lambda *x: watch.time("sparse_product", product, *x)
    )
    with watch, timed:
        work.fit(lambda epoch, _: watch.seconds.clear() if epoch == 1 else None)
    total = watch.seconds.total()
    names = f"{PRODUCTS} {ALSO_UNAVOIDABLE.get(work.settings.about.name, '')}".split()
    unavoidable = sum(watch.seconds.pop(name, 0) for name in names)
    others = (f"`{name}` {seconds / total:.0%}" for name, seconds in watch.seconds.most_common(3))
    return f"{unavoidable / total:.0%}", ", ".join(others)


def row_for(model: str, threads: int) -> str:
    keys = {"trainer.max_epochs": 2, "trainer.batch_size": 256, "threads": threads, "device": "cpu"}
    whole = Workload.of(model, keys)
    tenth, tiny = whole.part(0.1), whole.part(0.01)
    _ = whole.prepared, tenth.prepared  # off the clock
    second_epoch(tiny)  # pays for the imports
    reset_peak_memory()
    before = peak_memory_mb()
    small, small_mb = second_epoch(tenth), peak_memory_mb() - before
    large, large_mb = second_epoch(whole), peak_memory_mb() - before
    cells = [
        f"`{model}`",
        f"{large:.2f}",
        f"{large / small:.1f}x",
        f"{small_mb:.0f} / {large_mb:.0f}",
        *profile_of(whole),
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=NETWORKS.split())
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    print("| Model | Seconds an epoch | Time, 10x rows | MB, 1x / 10x | Unavoidable | Then |")
    print("|---|---|---|---|---|---|")
    forking = multiprocessing.get_context("forkserver")
    forking.set_forkserver_preload(["__main__", "tabbench.models.adapters.neural"])
    for model in arguments.models:
        with ProcessPoolExecutor(1, forking) as fresh:
            print(fresh.submit(row_for, model, arguments.threads).result(), flush=True)


if __name__ == "__main__":
    main()
