"""`race` on tables of over 10,000 rows, beside AutoGluon and two single LightGBMs.

Each has one core and the same limit, and is scored on a third of the table that none has seen.
`--autogluon` is as in versus_autogluon.py. If you first run long_portfolio.py with the same
`--results`, the race on each table tries its candidates in an order learnt on the other tables.
Finished runs are kept.
"""

from functools import partial
from pathlib import Path

import one_lightgbm
import pandas as pd
import suite
from versus_autogluon import (
    autogluon,
    error_of,
    kept,
    outputs_of,
    portfolio_without,
    prepare,
    race,
    rival_parser,
)

import tabbench


def by_hand(limit: int, folder: Path, about: pd.Series) -> dict[str, float]:
    parts = (pd.read_parquet(folder / f"{part}.parquet") for part in ("train", "test"))
    output = one_lightgbm.predictions(*parts, about["target"], about["task"], limit)
    return {"error": error_of(output, folder, about)}


def our_lightgbm(limit: int, folder: Path, about: pd.Series) -> dict[str, float]:
    keys = {"dataset.task": about["task"], "dataset.test_path": str(folder / "test.parquet")}
    keys |= {"threads": 1, "trainer.time_limit": limit, "results_dir": str(folder / "lightgbm")}
    run = tabbench.run("lightgbm", folder / "train.parquet", about["target"], settings=keys)
    return {"error": error_of(outputs_of(run.folder, folder), folder, about)}


if __name__ == "__main__":
    parser = rival_parser(__doc__)
    parser.add_argument("--rivals", nargs="*", default=["autogluon", "by_hand", "lightgbm"])
    arguments = parser.parse_args()
    limit, ratios = arguments.limit, {}
    for name in arguments.tables or suite.index(arguments).query("rows > 10_000").index:
        about = suite.index(arguments).loc[name]
        folder = prepare(arguments, name, about, arguments.without_copies)
        portfolio = portfolio_without(name, arguments)
        ours = race(portfolio, limit, folder, about)
        rivals = {
            "autogluon": partial(autogluon, arguments.autogluon, arguments.preset),
            "by_hand": by_hand,
            "lightgbm": our_lightgbm,
        }
        ratios[name] = {"time / limit": ours["seconds"] / limit}
        for rival in arguments.rivals:
            title = arguments.preset if rival == "autogluon" else rival
            measure = partial(rivals[rival], limit, folder, about)
            theirs = kept(folder / f"{title}-{limit}.json", measure)
            ratios[name][f"error / {title}"] = ours["error"] / theirs["error"]
    suite.show_ratios(ratios)
