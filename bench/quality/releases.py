"""Today's defaults beside those of an earlier release: test error and CPU time on one thread.

The tables are those of up to 7,000 rows that had no part in choosing the defaults, without text.
`--earlier` is the Python of an environment that holds the release. Finished runs are kept.
"""

import argparse
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import suite

# Only what every release has. The first run pays for the imports.
_WORKER = """
import json, pathlib, sys, time, tabbench
model, tables, folder = sys.argv[1], json.loads(sys.argv[2]), pathlib.Path(sys.argv[3])
common = {"results_dir": str(folder / "runs"), "threads": 1, "save_model": False, "force": True}
tabbench.run("mlp", "iris", settings={"trainer.max_epochs": 1}, **common)
__import__("torch._dynamo")
for path, target, task in tables:
    started = time.process_time()
    scores = tabbench.run(model, path, target, settings={"dataset.task": task}, **common).scores
    test, seconds = scores["test"], time.process_time() - started
    error = 1 - test["roc_auc"] if task == "binary" else test.get("log_loss", test.get("rmse"))
    record = folder / f"{model}-{pathlib.Path(path).stem}.json"
    record.write_text(json.dumps({"error": error, "seconds": seconds}))
"""


def measure(arguments: argparse.Namespace, side: str, model: str) -> pd.DataFrame:
    tables = suite.tables(arguments).drop([*suite.FOR_CHOOSING, *suite.WITH_TEXT], errors="ignore")
    folder = arguments.results / side
    records = {name: folder / f"{model}-{name}.json" for name in tables.index}
    missing = [
        (str(arguments.folder / f"{name}.parquet"), table["target"], table["task"])
        for name, table in tables.iterrows()
        if not records[name].exists()
    ]
    if missing:
        python = arguments.earlier if side == "earlier" else sys.executable
        subprocess.run([python, "-c", _WORKER, model, json.dumps(missing), folder], check=True)
    return pd.DataFrame({name: json.loads(path.read_text()) for name, path in records.items()}).T


def compare(arguments: argparse.Namespace, model: str) -> dict[str, float]:
    earlier, today = (measure(arguments, side, model) for side in ("earlier", "today"))
    logs = np.log(today["error"] / earlier["error"])
    return {
        "error": np.exp(logs.mean()),
        "standard error": logs.sem(),
        "seconds": today["seconds"].sum(),
        "earlier seconds": earlier["seconds"].sum(),
    }


if __name__ == "__main__":
    parser = suite.parser_for(__doc__)
    parser.add_argument("--earlier", required=True)
    parser.add_argument("--models", nargs="+", required=True)
    parser.set_defaults(most_rows=7000)
    arguments = parser.parse_args()
    found = pd.DataFrame({model: compare(arguments, model) for model in arguments.models}).T
    found.loc["all"] = found[["seconds", "earlier seconds"]].sum()
    found.loc["all", "error"] = np.exp(np.log(found["error"]).mean())
    print(found.assign(time=found["seconds"] / found["earlier seconds"]).round(3).to_string())
