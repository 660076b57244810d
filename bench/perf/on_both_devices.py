"""Fit every network briefly on each task, save it, and load it on a device and on the CPU.

It prints JSON: for each fit, its error or the largest difference between the three predictions.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from tabbench.api.arguments import compose
from tabbench.config.catalog import catalog_of
from tabbench.data.loading import load_table
from tabbench.data.splits import make_splits
from tabbench.fitting.failures import describe_failure
from tabbench.fitting.pipeline import Pipeline, fit_pipeline
from tabbench.models.loading.factory import is_installed
from tabbench.specs import Settings

DATASETS = {"binary": "breast_cancer", "multiclass": "wine", "regression": "diabetes"}


def difference(settings: Settings) -> float:
    """The largest difference, as a share of the largest prediction."""
    table = load_table(settings.dataset, settings.split)
    split = make_splits(table, settings.split)[0]
    fitted = fit_pipeline(settings, table, split, lambda *_: None).pipeline
    with TemporaryDirectory() as folder:
        fitted.save(path := Path(folder, "model"))
        loaded = [Pipeline.load(path, device) for device in (settings.device, "cpu")]
        outputs = [pipeline.predict(table.features) for pipeline in (fitted, *loaded)]
    return float(np.ptp(outputs, axis=0).max() / np.abs(outputs).max())


def main(device: str) -> None:
    fits: list[dict[str, Any]] = []
    for model in catalog_of([]).options("model"):
        about = compose({"model": model, "dataset": "iris"}, ()).about
        has_epochs = about.trainer_keys is None or "max_epochs" in about.trainer_keys
        is_network = about.gpu and has_epochs and not model.endswith("_paper")
        for task in about.tasks if is_network and is_installed(about) else ():
            keys = {"model": model, "dataset": DATASETS[task], "trainer.max_epochs": 2}
            try:
                found = {"difference": difference(compose(keys | {"device": device}, ()))}
            except Exception as error:
                found = {"error": describe_failure(error).partition("\n")[0]}
            fits.append({"model": model, "task": task, "error": None} | found)
    print(json.dumps(fits))


if __name__ == "__main__":
    main(sys.argv[1])
