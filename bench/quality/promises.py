"""How often a race's 95% interval holds the true score, and what prediction intervals cover.

The tables are made up, so the truth comes from many new rows. Each seed gives a table of each kind.
"""

import argparse
import tempfile
from collections.abc import Callable

import numpy as np
import pandas as pd

import tabbench
from tabbench.stats.metrics import METRICS

Tables = tuple[pd.DataFrame, pd.DataFrame]  # to train on, and new rows
_NEW_ROWS = 20_000


def _frame(x: np.ndarray, y: np.ndarray, **others: object) -> pd.DataFrame:
    return pd.DataFrame(x).add_prefix("x").assign(y=y, **others)


def noise(random: np.random.Generator) -> Tables:
    def draw(count: int) -> pd.DataFrame:
        return _frame(random.normal(size=(count, 8)), random.random(count) < 0.5)

    return draw(600), draw(_NEW_ROWS)


def oversampled(random: np.random.Generator) -> Tables:
    def draw(count: int) -> pd.DataFrame:
        x = random.normal(size=(count, 5))
        return _frame(x, 0.6 * x[:, 0] + random.normal(size=count) > 1.5)

    rows = draw(800)
    copies = rows[rows["y"]].sample(600, replace=True, random_state=random)
    return pd.concat([rows, copies]).sample(frac=1, random_state=random), draw(_NEW_ROWS)


def grouped(random: np.random.Generator) -> Tables:
    def draw(count: int, prefix: str) -> pd.DataFrame:
        x, patient = random.normal(size=(count, 5)), np.arange(count).repeat(5)
        y = 0.7 * x[:, 0] + random.normal(size=count) > 0
        visits = x[patient] + 0.1 * random.normal(size=(len(patient), 5))
        return _frame(visits, y[patient], patient=[f"{prefix}{n}" for n in patient])

    return draw(200, "old"), draw(_NEW_ROWS // 5, "new")


def drifting(random: np.random.Generator) -> Tables:
    """Two years in which the columns' effects wander, and then the next four months."""
    effects = 1 + np.cumsum(0.05 * random.normal(size=(850, 4)), axis=0)

    def draw(count: int, first: int, end: int) -> pd.DataFrame:
        x, day = random.normal(size=(count, 3)), random.integers(first, end, count)
        y = effects[day, 3] + (effects[day, :3] * x).sum(axis=1) + random.normal(size=count)
        return _frame(x, y, day=np.datetime64("2022-01-01", "ns") + day.astype("timedelta64[D]"))

    return draw(2000, 0, 730), draw(_NEW_ROWS, 730, 850)


KINDS: dict[str, Callable[[np.random.Generator], Tables]] = {
    make.__name__: make for make in (noise, oversampled, grouped, drifting)
}


def race_on(kind: str, seed: int, folder: str, **keys: object) -> dict[str, object]:
    """The interval that the race gives for such new rows, and the true score."""
    rows, new = KINDS[kind](np.random.default_rng(seed))
    race = tabbench.race(rows, "y", results_dir=folder, **keys)
    promise = race.expected_later or race.expected_new_groups or race.expected
    if kind == "drifting":
        truth = METRICS["rmse"](new["y"].to_numpy(), race.model.predict(new))
    else:
        truth = METRICS["roc_auc"](new["y"].to_numpy(int), race.model.predict_proba(new))
    holds = promise.low <= truth <= promise.high
    return {"holds": holds, "truth": truth, **promise.model_dump(include={"score", "low", "high"})}


def coverage(kind: str, seed: int, folder: str) -> float:
    """The share of new rows inside 90% intervals, on new `groups` or under uneven `weights`."""
    random = np.random.default_rng(seed)

    def draw(sites: int) -> pd.DataFrame:
        size = 8 if kind == "groups" else 1
        site = np.arange(sites * 8 // size).repeat(size)
        x = random.normal(size=(sites * 8, 4))[site] + 0.1 * random.normal(size=(len(site), 4))
        y = x[:, 0] + random.normal(size=sites * 8)[site] + 0.2 * random.normal(size=len(site))
        own = {"site": site} if kind == "groups" else {"w": random.lognormal(0, 2, len(site))}
        return _frame(x, y, **own)

    keys = (
        {"split": "group", "split.column": "site"} if kind == "groups" else {"dataset.weight": "w"}
    )
    run = tabbench.run(
        "linear", draw(80), "y", results_dir=folder, settings=keys | {"bag.folds": 5}
    )
    new = draw(1000)
    bounds = tabbench.load(run.folder).predictions(new, interval=0.9)
    return float(
        np.average(new["y"].between(bounds["lower"], bounds["upper"]), weights=new.get("w"))
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="*", default=[*KINDS, "groups", "weights"])
    parser.add_argument("--seeds", type=int, nargs=2, default=[0, 20], metavar=("FIRST", "END"))
    parser.add_argument("--limit", type=float, default=10)
    arguments = parser.parse_args()
    for kind in arguments.kinds:
        with tempfile.TemporaryDirectory() as folder:
            seeds = range(*arguments.seeds)
            if kind not in KINDS:
                print(
                    kind, "covered:", np.mean([coverage(kind, s, folder) for s in seeds]).round(3)
                )
                continue
            found = pd.DataFrame(
                race_on(kind, s, folder, time_limit=arguments.limit) for s in seeds
            )
            print(
                found.round(3).to_string(),
                f"\n{kind}: {found['holds'].sum()} of {len(found)}",
                flush=True,
            )
