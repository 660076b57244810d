"""The readers, each turning a dataset's settings into a `Source`."""

import json
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd

from tabbench.data.table import Fold, Source
from tabbench.errors import InputError, suggest
from tabbench.metrics import Task
from tabbench.specs import DatasetSpec

_TALENT_TASKS: dict[str, Task] = {
    "binclass": "binary",
    "multiclass": "multiclass",
    "regression": "regression",
}


def read_source(spec: DatasetSpec) -> Source:
    if spec.source not in _READERS:
        raise InputError(f"There is no source {spec.source!r}. {suggest(spec.source, _READERS)}")
    return _READERS[spec.source](spec)


def _read_bundled(spec: DatasetSpec) -> Source:
    """A table from datasets/, whose `part` column holds the publisher's own split."""
    with (files("tabbench.datasets") / f"{spec.id}.parquet").open("rb") as file:
        frame = pd.read_parquet(file)
    is_test = frame.pop("part").to_numpy() == "test"
    fold = Fold(train=np.flatnonzero(~is_test), test=np.flatnonzero(is_test))
    return Source(str(spec.id), frame, target=frame.columns[-1], folds=(fold,))


def _read_sklearn(spec: DatasetSpec) -> Source:
    import sklearn.datasets

    bunch = getattr(sklearn.datasets, f"load_{spec.id}")(as_frame=True)
    frame = bunch.frame
    if "target_names" not in bunch:
        return Source(str(spec.id), frame, target="target", task="regression")
    frame["target"] = np.asarray(bunch.target_names, dtype=str)[frame["target"]]
    return Source(str(spec.id), frame, target="target")


def _read_csv(spec: DatasetSpec) -> Source:
    path = _existing_path(spec)
    return Source(path.stem, pd.read_csv(path))


def _read_talent(spec: DatasetSpec) -> Source:
    folder = _existing_path(spec)
    parts = []
    for part in ("train", "val", "test"):
        blocks = [
            pd.DataFrame(np.load(path)).add_prefix(prefix)
            for prefix in "NC"
            if (path := folder / f"{prefix}_{part}.npy").exists()
        ]
        parts.append(pd.concat(blocks, axis=1).assign(y=np.load(folder / f"y_{part}.npy")))
    ends = np.cumsum([len(part) for part in parts])
    train, val, test = np.split(np.arange(ends[-1]), ends[:2])
    task = _TALENT_TASKS[json.loads((folder / "info.json").read_text())["task_type"]]
    frame = pd.concat(parts, ignore_index=True)
    return Source(folder.name, frame, "y", task, (Fold(train, test, val),))


def _existing_path(spec: DatasetSpec) -> Path:
    if spec.path is None:
        raise InputError(f"dataset={spec.source} needs dataset.path=...")
    path = Path(spec.path).expanduser()
    if not path.exists():
        raise InputError(f"dataset.path={spec.path}: there is no such file or folder.")
    return path


_READERS: dict[str, Callable[[DatasetSpec], Source]] = {
    "bundled": _read_bundled,
    "sklearn": _read_sklearn,
    "csv": _read_csv,
    "talent": _read_talent,
}
