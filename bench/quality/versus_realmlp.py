"""Fit pytabkit's RealMLP on the folds of our leaderboard, and compare it with the models there.

It gets the rows and the stopping metric that ours got, its own 256 epochs, and no label smoothing,
which would cost it log loss. This tells a fault in our `realmlp` from a trait of the tables.
"""

import argparse
import logging
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

from tabbench.api.arguments import compose
from tabbench.data.loading import load_table
from tabbench.data.splits import make_splits
from tabbench.stats.metrics import METRICS

SCORES = Path(__file__).parents[2] / "results" / "reference" / "scores.csv"
STOPPING = {"roc_auc": "1-auc_ovr", "log_loss": "cross_entropy", "rmse": "rmse"}


def peer_score(dataset: str, fold: int, metric: str) -> float:
    logging.disable(logging.WARNING)  # Lightning announces itself on each fit
    keys = {"model": "realmlp", "dataset": "uci", "dataset.id": dataset}
    settings = compose(keys | {"split": "cv", "split.folds": 3}, ())
    table = load_table(settings.dataset, settings.split)
    split = make_splits(table, settings.split)[fold]
    features = table.features.assign(
        **{name: table.features[name].cat.codes.astype("category") for name in table.categorical}
    )
    # pytabkit takes no gaps in numbers.
    features = features.fillna(features.iloc[split.train].mean(numeric_only=True))
    train, val, test = (
        (features.iloc[rows], table.target[rows]) for rows in (split.train, split.val, split.test)
    )
    common = {"val_metric_name": STOPPING[metric], "n_threads": 1, "random_state": 0}
    with warnings.catch_warnings(action="ignore"):
        if metric == "rmse":
            predictions = RealMLP_TD_Regressor(**common).fit(*train, *val).predict(test[0])
        else:
            peer = RealMLP_TD_Classifier(use_ls=False, **common).fit(*train, *val)
            predictions = peer.predict_proba(test[0])
    return METRICS[metric](test[1], predictions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=2)
    jobs = parser.parse_args().jobs
    runs = pd.read_csv(SCORES, low_memory=False).query("split == 'cv' and metric == run_metric")
    scores = runs.pivot(index=["dataset", "fold", "metric"], columns="model", values="value")
    with ProcessPoolExecutor(jobs) as pool:
        scores["pytabkit"] = list(pool.map(peer_score, *zip(*scores.index, strict=True)))
    errors = scores.apply(lambda row: METRICS[row.name[-1]].error(row), axis="columns")
    errors = errors.groupby("dataset").mean()
    print(errors[["pytabkit", "realmlp", "random_forest"]].to_string(), end="\n\n")
    ratios = np.log(errors.div(errors["pytabkit"], axis="index"))
    summary = {
        "mean rank": errors.rank(axis="columns").mean(),
        "error, against pytabkit": np.exp(ratios.mean()),
        "standard error": ratios.sem(),
        "wins": (ratios < 0).sum(),
    }
    print(pd.DataFrame(summary).sort_values("mean rank").round(3).to_string())


if __name__ == "__main__":
    main()
