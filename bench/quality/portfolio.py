"""Learn the portfolio of `race`: the candidates in order of their gain in the blend per second.

Each candidate is fitted on two of five inner folds, on at most 4,000 rows of each table, and these
fits are kept. Beside default.yaml, it writes for each table a portfolio that was learnt without it.
"""

import argparse
import time
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import suite
import yaml

from tabbench.api.arguments import compose
from tabbench.data.loading import load_table
from tabbench.data.splits import InnerFolds, Split
from tabbench.fitting.bag import Bag
from tabbench.fitting.progress import Listener
from tabbench.models.loading.factory import model_factory
from tabbench.specs import BagSpec, Settings
from tabbench.specs.method import varied
from tabbench.stats.metrics import METRICS

CANDIDATES = yaml.safe_load(Path(__file__).with_name("portfolio_candidates.yaml").read_text())[
    "candidates"
]
_ROWS, _GROUPS = 4000, 5
_SHARES = 1.0, 0.7, 0.5, 0.35, 0.2, 0.1, 0.0
_HEADER = """\
# What `tabbench race` tries, in this order. `cost` is the CPU seconds of a fit on a typical table,
# and only its ratios count. bench/quality/portfolio.py learnt all but the pretrained models' place.
"""
_PRETRAINED = [
    {"name": "tabicl", "model": "tabicl", "weights": "tabicl-KIND-v2-20260212.ckpt", "cost": 5.0},
    {"name": "tabpfn", "model": "tabpfn", "weights": "tabpfn-v2-KIND*.ckpt", "cost": 5.0},
]


@cache
def settings_of(model: str) -> Settings:
    settings = compose({"model": model, "dataset": "iris", "threads": 1, "device": "cpu"}, ())
    model_factory(settings)  # the imports
    return settings


def fits_on(arguments: argparse.Namespace, name: str) -> dict[str, Any]:
    """The held-out `target`, the `metric`, and each candidate's predictions and seconds."""
    path = arguments.results / f"{name}.npz"
    found = dict(np.load(path)) if path.exists() else {}
    if not (missing := [candidate for candidate in CANDIDATES if candidate not in found]):
        return found
    about = suite.index(arguments).loc[name]
    keys = {"path": str(arguments.folder / f"{name}.parquet"), **about[["target", "task"]]}
    base = compose({"dataset": keys}, ())
    table = load_table(base.dataset, base.split)
    rows = np.sort(np.random.RandomState(0).permutation(len(table))[:_ROWS])
    whole = Split("holdout", 0, rows, rows[:0], rows[:0])
    folds = list(InnerFolds(table, whole, base.split, BagSpec(folds=5)))[:2]
    found["target"] = np.concatenate([table.target[fold.val] for fold in folds])
    found["metric"] = np.array(base.metric_on(table).name)
    for candidate in missing:
        entry = CANDIDATES[candidate]
        settings = varied(settings_of(entry["model"]), entry["settings"])
        started = time.process_time()
        members = [Bag(settings, table, fold).member(0, Listener()) for fold in folds]
        found[candidate] = np.concatenate([member.held_out for member in members])
        found[f"{candidate}/seconds"] = np.array((time.process_time() - started) / len(folds))
    arguments.results.mkdir(parents=True, exist_ok=True)
    np.savez(path, **found)
    return found


def best_mixture(fits: dict[str, Any], blend: Any, candidate: str) -> tuple[float, np.ndarray]:
    metric, own = METRICS[str(fits["metric"])], fits[candidate]
    mixtures = [own] if blend is None else [s * own + (1 - s) * blend for s in _SHARES]
    errors = [metric.error(metric(fits["target"], mixture)) for mixture in mixtures]
    return np.log(min(errors)), mixtures[np.argmin(errors)]


def learn(tables: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The cheapest comes first, since a race that is short of time must finish something."""
    seconds = pd.DataFrame(
        [{c: float(fits[f"{c}/seconds"]) for c in CANDIDATES} for fits in tables]
    )
    costs = np.exp(np.log(seconds).mean()).to_dict()
    blends, error, order = [None] * len(tables), np.inf, []
    while left := [candidate for candidate in CANDIDATES if candidate not in order]:
        tried = {
            candidate: [best_mixture(*pair, candidate) for pair in zip(tables, blends, strict=True)]
            for candidate in left
        }
        errors = {c: np.mean([error for error, _ in tried[c]]) for c in left}
        worth = {c: ((error - errors[c]) if order else 1) / costs[c] for c in left}
        order.append(chosen := max(left, key=worth.__getitem__))
        blends, error = [blend for _, blend in tried[chosen]], errors[chosen]
    entries = [{"name": c, **CANDIDATES[c], "cost": round(costs[c], 2)} for c in order]
    return [*entries[:3], *_PRETRAINED, *entries[3:]]


def write(path: Path, entries: list[dict[str, Any]]) -> None:
    path.write_text(_HEADER + yaml.safe_dump(entries, sort_keys=False, default_flow_style=None))


if __name__ == "__main__":
    parser = suite.parser_for(__doc__)
    parser.set_defaults(most_rows=10**6)
    arguments = parser.parse_args()
    names = suite.tables(arguments).index
    fits = {name: fits_on(arguments, name) for name in names if name not in suite.WITH_TEXT}
    write(arguments.results / "default.yaml", learn([*fits.values()]))
    for group in range(_GROUPS):
        entries = learn([own for name, own in fits.items() if name not in names[group::_GROUPS]])
        for name in names[group::_GROUPS]:
            write(arguments.results / f"without_{name}.yaml", entries)
