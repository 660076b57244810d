"""Time our models and their peers by turns on Adult, and print the median ratio.

Both sides have the same architecture, batch size, threads, rows and epochs, and validate after
each epoch. Each side has its own process, so that peak memory is its own. A first turn that
pays for imports is not counted.
"""

import argparse
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from statistics import median

import peers
from workload import Reading, Workload, measure, ours, ours_with_preprocessing


@dataclass(frozen=True)
class Pair:
    peer_name: str
    peer: Callable[[Workload], float]
    keys: dict[str, object]
    ours: Callable[[Workload], float] = ours
    share_of_rows: float = 1


def epochs(count: int, batch_size: int = 256) -> dict[str, object]:
    return {"trainer.max_epochs": count, "trainer.batch_size": batch_size}


PAIRS = {
    "ftt_paper": Pair("rtdl_revisiting_models", peers.ft_transformer, epochs(1), ours, 0.25),
    "mlp": Pair("rtdl_revisiting_models", peers.mlp, epochs(5)),
    "resnet": Pair("rtdl_revisiting_models", peers.resnet, epochs(5)),
    "tabnet": Pair("pytorch-tabnet", peers.tabnet, epochs(5, 1024)),
    "tabm": Pair("tabm", peers.tabm, epochs(1)),
    "realmlp": Pair("pytabkit", peers.realmlp, epochs(5), ours_with_preprocessing),
    "lightgbm": Pair(
        "LightGBM directly", peers.lightgbm, {"model.n_estimators": 300}, ours_with_preprocessing
    ),
}


def compare(model: str, turns: int, common: dict[str, object], only_ours: dict[str, object]) -> str:
    pair = PAIRS[model]
    work = Workload.of(model, pair.keys | common | only_ours).part(pair.share_of_rows)
    _ = work.prepared  # read and preprocess once, off the clock
    spawn = multiprocessing.get_context("spawn")
    mine: list[Reading] = []
    theirs: list[Reading] = []
    with ProcessPoolExecutor(1, spawn) as here, ProcessPoolExecutor(1, spawn) as there:
        for _ in range(1 + turns):
            mine.append(here.submit(measure, pair.ours, work).result())
            theirs.append(there.submit(measure, pair.peer, work).result())
    ratios = [b.seconds / a.seconds for a, b in zip(mine[1:], theirs[1:], strict=True)]
    cells = [
        f"`{model}`",
        pair.peer_name,
        f"{median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})",
        " / ".join(f"{median(r.seconds for r in side[1:]):.2f}" for side in (mine, theirs)),
        f"{mine[-1].peak_mb:.0f} / {theirs[-1].peak_mb:.0f}",
        f"{mine[-1].score:.4f} / {theirs[-1].score:.4f}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(PAIRS), help=", ".join(PAIRS))
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--set", action="append", default=[], help="KEY=VALUE, for our side alone")
    arguments = parser.parse_args()
    common = {"threads": arguments.threads, "device": arguments.device}
    only_ours = dict(setting.split("=", 1) for setting in arguments.set)
    print("| Ours | Peer | Speed-up | Seconds | Peak MB | Validation ROC AUC |")
    print("|---|---|---|---|---|---|")
    for model in arguments.models:
        print(compare(model, arguments.turns, common, only_ours), flush=True)


if __name__ == "__main__":
    main()
