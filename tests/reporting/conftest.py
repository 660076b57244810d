"""Made-up scores and stored runs."""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from tabbench.stats.metrics import score_all
from tabbench.store.predictions import PREDICTIONS_FILE, prediction_table
from tabbench.store.result import RESULT_FILE, Result


@pytest.fixture
def scores_file():
    """Writes {model: [its score on d0, d1, ...]}. None is a gap, and "failed" a failure."""

    def write(table, name="scores.csv", metric="rmse"):
        rows = [
            (f"d{number}", model, metric, *((None, s) if isinstance(s, str) else (s, "done")))
            for model, scores in table.items()
            for number, s in enumerate(scores)
            if s is not None
        ]
        columns = ["dataset", "model", "metric", "value", "status"]
        pd.DataFrame(rows, columns=columns).to_csv(name, index=False)
        return name

    return write


@pytest.fixture
def protocol():
    def of(method, regime="default", folds=0, pruned=None):
        known = {"repeats": 1, "refit": False}
        return {"method": method, "regime": regime, "folds": folds, "pruned": pruned} | known

    return of


@pytest.fixture
def store_run():
    """Writes a regression run from its test RMSE, or from `predictions` of a `target`."""

    def write(label, dataset="houses", rmse=None, *, root="results", val=1.0, **fields):
        fold, seed = fields.pop("fold", 0), fields.pop("seed", 0)
        data, split = fields.pop("data", dataset), fields.pop("split_seed", 0)
        target, predictions = fields.pop("target", None), fields.pop("predictions", None)
        config = {"split": {"seed": split, "only": [fold]}} | fields.pop("config", {})
        test = {"rmse": rmse} if target is None else score_all("regression", target, predictions)
        known = {
            "status": "done",
            "config_id": label,
            "task": "regression",
            "metric": "rmse",
            "split": "holdout",
            "rows": {"train": 64, "val": 16, "test": 20},
            "seconds": {"fit": 2.0, "predict": 0.5},
            "fingerprints": {"data": data, "split": f"{split}-{fold}"},
        } | fields
        if known["status"] == "done":
            known.setdefault("scores", {"val": {"rmse": val}, "test": test})
        identity = known["config_id"], known["fingerprints"], dataset, seed
        run_id = hashlib.sha256(repr(identity).encode()).hexdigest()[:12]
        result = Result(
            model=label, label=label, dataset=dataset, run_id=run_id, fold=fold, seed=seed, **known
        )
        folder = Path(root, "runs", f"run-{run_id}")
        folder.mkdir(parents=True)
        (folder / RESULT_FILE).write_text(result.model_dump_json(), encoding="utf-8")
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        if target is not None:
            table = prediction_table("test", np.arange(len(target)), target, predictions, [])
            table.to_parquet(folder / PREDICTIONS_FILE)
        return folder

    return write
