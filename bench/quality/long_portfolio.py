"""Learn the order in which `race` tries its candidates on long tables, quiet and noisy ones apart.

Each entry of portfolio_long.yaml is fitted for a few seconds on one holdout of each table's
training rows. Each next place goes to the entry that lowers the blend's error most for its time.
Beside default.yaml, this writes for each table a portfolio whose order was learnt without it.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np
import suite
import yaml
from portfolio import best_mixture, settings_of
from versus_autogluon import prepare

from tabbench.api.arguments import compose
from tabbench.config.races import read_portfolio
from tabbench.data.loading import load_table
from tabbench.data.splits import make_splits
from tabbench.errors import TooLargeError
from tabbench.fitting.bag import Bag
from tabbench.fitting.progress import Listener
from tabbench.specs.method import varied
from tabbench.sweeps.race.sizing import LONG_ROWS, learning_of, noise_of, sized_by_rows

FIRST, *OTHERS = read_portfolio(Path(__file__).parents[2] / "configs/portfolio_long.yaml")
_HOLDOUT = {"bag.folds": 10, "bag.members": 1, "trainer.time_limit": 7}


def fits_on(arguments: argparse.Namespace, name: str) -> dict[str, Any]:
    """The held-out `target`, `metric` and `noise`, and each entry's predictions and seconds."""
    about = suite.index(arguments).loc[name]
    folder = prepare(arguments, name, about)
    if (path := folder / "entries.npz").exists():
        return dict(np.load(path))
    keys = {"path": str(folder / "train.parquet"), **about[["target", "task"]]}
    base = compose({"dataset": keys, "split.test_size": 0, "bag.folds": 10}, ())
    table = load_table(base.dataset, base.split)
    (split,) = make_splits(table, base.split)
    found: dict[str, Any] = {"metric": base.metric_on(table).name}
    for entry in (FIRST, *OTHERS):
        changes = entry.settings | sized_by_rows(entry.settings, len(table)) | _HOLDOUT
        bag = Bag(varied(settings_of(entry.model), changes), table, split)
        started = time.process_time()
        try:
            member = bag.member(0, Listener())
        except TooLargeError:  # it gains nothing on this table
            found[entry.name] = found[FIRST.name]
        else:
            found[entry.name] = member.held_out
        found[f"{entry.name}/seconds"] = time.process_time() - started
        if entry is FIRST:
            history = member.fit.history
            learning = learning_of(entry.settings, history.best_epoch, history.time_limit_reached)
            found |= {"target": table.target[bag.folds[0].val], "noise": noise_of(learning)}
    np.savez(path, **found)
    return found


def order_on(tables: list[dict[str, Any]]) -> list[str]:
    blends = [best_mixture(fits, None, FIRST.name) for fits in tables]
    order = [FIRST.name]
    while left := [entry.name for entry in OTHERS if entry.name not in order]:
        pairs = list(zip(tables, blends, strict=True))
        tried = {name: [best_mixture(fits, b[1], name) for fits, b in pairs] for name in left}
        error = sum(error for error, _ in blends)
        worth = {
            name: (error - sum(error for error, _ in tried[name]))
            / sum(float(fits[f"{name}/seconds"]) for fits in tables)
            for name in left
        }
        order.append(max(left, key=worth.__getitem__))
        blends = tried[order[-1]]
    return order


def write(path: Path, tables: list[dict[str, Any]]) -> None:
    orders = {n: order_on([t for t in tables if t["noise"] == n]) for n in ("quiet", "noisy")}
    print(path.stem, orders)
    entries = [
        entry.model_dump(exclude_defaults=True)
        | {"places": {noise: order.index(entry.name) + 1 for noise, order in orders.items()}}
        for entry in (FIRST, *OTHERS)
    ]
    path.write_text(yaml.safe_dump(entries, sort_keys=False))


if __name__ == "__main__":
    arguments = suite.parser_for(__doc__).parse_args()
    names = arguments.tables or suite.index(arguments).query(f"rows > {1.5 * LONG_ROWS}").index
    fits = {name: fits_on(arguments, name) for name in names if name not in suite.WITH_TEXT}
    write(arguments.results / "default.yaml", [*fits.values()])
    for name in fits:
        others = [own for other, own in fits.items() if other != name]
        write(arguments.results / f"without_{name}.yaml", others)
