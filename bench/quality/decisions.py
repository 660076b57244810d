"""What a chosen threshold and calibration gain on test rows, and how often intervals hold."""

import argparse

import pandas as pd
import suite

import tabbench

RARE = ["polish_bankruptcy", "seismic_bumps", "bank_marketing", "online_shoppers"]


def thresholds(arguments: argparse.Namespace) -> None:
    scores = {}
    for name in RARE:
        for threshold in (0.5, "auto"):
            keys = {"metric": "f1", "decision.threshold": threshold}
            runs, _ = suite.run(arguments, name, "lightgbm", **keys)
            scores.setdefault(name, {})[f"F1 at {threshold}"] = runs.scores["test"]["f1"]
    suite.show_means(scores)


def calibration(arguments: argparse.Namespace) -> None:
    losses = {}
    for name in suite.tables(arguments).query("task != 'regression'").index:
        for column, calibrate in (("log loss", False), ("calibrated", True)):
            runs, _ = suite.run(arguments, name, "random_forest", decision={"calibrate": calibrate})
            losses.setdefault(name, {})[column] = runs.scores["test"]["log_loss"]
    suite.show_means(losses)


def intervals(arguments: argparse.Namespace) -> None:
    shares = {}
    for name in suite.index(arguments).query("task == 'regression'").index:
        runs, _ = suite.run(arguments, name, "lightgbm", save_model=True)
        test = pd.read_parquet(runs.folder / "predictions.parquet").query("part == 'test'")
        rows = pd.read_parquet(arguments.folder / f"{name}.parquet").iloc[test["row"]]
        bounds = tabbench.load(runs).predictions(rows, interval=0.9).to_dict("list")
        shares[name] = {"covered": test["target"].between(bounds["lower"], bounds["upper"]).mean()}
    suite.show_means(shares)


if __name__ == "__main__":
    arguments = suite.parser_for(__doc__).parse_args()
    for measure in (thresholds, intervals, calibration):
        measure(arguments)
