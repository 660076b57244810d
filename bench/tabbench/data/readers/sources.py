"""The readers, each turning a dataset's settings into a `Source`."""

from collections.abc import Callable
from dataclasses import replace
from importlib.resources import files

import numpy as np
import pandas as pd

from tabbench.data.readers import openml_cache
from tabbench.data.readers.files import read_file, unpacked
from tabbench.data.readers.opening import existing_path
from tabbench.data.readers.outline import Wanted
from tabbench.data.readers.talent import read_talent
from tabbench.data.table import Fold, Source
from tabbench.errors import InputError, suggest
from tabbench.specs import DatasetSpec
from tabbench.specs.dataset import FILE_SOURCES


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
    frame["target"] = pd.Categorical.from_codes(frame["target"], bunch.target_names)
    return Source(str(spec.id), frame, target="target")


def _read_path(spec: DatasetSpec) -> Source:
    if not spec.path:
        raise InputError(f"dataset={spec.source} needs dataset.path=...")
    path = existing_path(spec.path)
    if path.is_dir() or spec.source == "talent":
        if spec.test_path:
            raise InputError("A TALENT folder has its own test rows: leave out dataset.test_path.")
        return read_talent(path, spec)
    wanted = Wanted([spec.target] if spec.target else [])
    source = read_file(path, spec, wanted)
    test = read_file(existing_path(spec.test_path), spec, wanted) if spec.test_path else None
    return replace(source, name=unpacked(path).stem, test=test)


_READERS: dict[str, Callable[[DatasetSpec], Source]] = {
    "bundled": _read_bundled,
    "sklearn": _read_sklearn,
    "openml": openml_cache.read_dataset,
    "openml_task": openml_cache.read_task,
    **dict.fromkeys(FILE_SOURCES, _read_path),
}
