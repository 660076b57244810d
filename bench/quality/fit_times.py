"""Write configs/fit_times.yaml, from which a dry run estimates, by the times in a scores file."""

import sys

import numpy as np
import pandas as pd

if __name__ == "__main__":
    runs = pd.read_csv(sys.argv[1], low_memory=False).query(
        "regime == 'default' and status == 'done'"
    )
    print("# A fit takes about FACTOR * rows ** POWER seconds on one thread.")
    print("# `make reference` writes this file, from the times on our leaderboard.")
    for model, own in runs.drop_duplicates(["model", "dataset", "fold", "seed"]).groupby("model"):
        rows, seconds = own["fit_rows"], own["fit_seconds"] + own["predict_seconds"]
        power = np.polyfit(np.log(rows), np.log(seconds), 1)[0]
        # So that the sum is right, which a fit of logarithms would put too low.
        print(f"{model}: [{seconds.sum() / (rows**power).sum():.2e}, {power:.2f}]")
