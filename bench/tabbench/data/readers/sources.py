"""The readers, each turning a dataset's settings into a `Source`."""

from collections.abc import Callable
from dataclasses import replace
from importlib.resources import files

import numpy as np
import pandas as pd

from tabbench.data.readers import openml_cache
from tabbench.data.readers.files import read_file
from tabbench.data.readers.opening import existing_path, table_name
from tabbench.data.readers.outline import Wanted
from tabbench.data.readers.talent import read_talent
from tabbench.data.table import Fold, Source
from tabbench.errors import InputError, suggest
from tabbench.specs import DatasetSpec, SplitSpec
from tabbench.specs.dataset import FILE_SOURCES


def read_source(spec: DatasetSpec, split: SplitSpec) -> Source:
    if spec.source in FILE_SOURCES:
        return _read_path(spec, split)
    if spec.source not in _READERS:
        hint = suggest(spec.source, [*_READERS, *FILE_SOURCES])
        raise InputError(f"There is no source {spec.source!r}. {hint}")
    return _READERS[spec.source](spec)


def _read_bundled(spec: DatasetSpec) -> Source:
    """A table from datasets/, with its target last. A column `part` is its publisher's split."""
    folder = files("tabbench.datasets").joinpath("uci" if spec.source == "uci" else "")
    stored = {file.name.removesuffix(".parquet"): file for file in folder.iterdir()}
    names = sorted(name for name, file in stored.items() if file.name != name)
    if (name := str(spec.id)) not in names:
        raise InputError(f"dataset.id={spec.id}: there is no such table. {suggest(name, names)}")
    with stored[name].open("rb") as file:
        frame = pd.read_parquet(file)
    if "part" not in frame:
        return Source(name, frame, target=frame.columns[-1], task=frame.attrs.pop("task"))
    is_test = frame.pop("part").to_numpy() == "test"
    fold = Fold(train=np.flatnonzero(~is_test), test=np.flatnonzero(is_test))
    return Source(name, frame, target=frame.columns[-1], folds=(fold,))


def _read_sklearn(spec: DatasetSpec) -> Source:
    import sklearn.datasets

    bunch = getattr(sklearn.datasets, f"load_{spec.id}")(as_frame=True)
    frame = bunch.frame
    if "target_names" not in bunch:
        return Source(str(spec.id), frame, target="target", task="regression")
    frame["target"] = pd.Categorical.from_codes(frame["target"], bunch.target_names)
    return Source(str(spec.id), frame, target="target")


def _read_path(spec: DatasetSpec, split: SplitSpec) -> Source:
    if not spec.path:
        raise InputError(f"dataset={spec.source} needs dataset.path=...")
    path = existing_path(spec.path)
    if (
        spec.source == "talent"
        or (path / "info.json").is_file()
        or (path / "y_train.npy").is_file()
    ):
        if spec.test_path:
            raise InputError("A TALENT folder has its own test rows: leave out dataset.test_path.")
        return read_talent(path, spec)
    target = [spec.target] if spec.target else []
    as_text = [*target, *spec.categorical, *spec.dates, split.column or ""]
    source = read_file(path, spec, Wanted(target, as_text=as_text))
    if spec.test_path:
        wanted = Wanted(target, subheader=source.subheader)
        test = read_file(
            existing_path(spec.test_path), spec.model_copy(update={"header_rows": 1}), wanted
        )
        source = replace(source, test=test)
    return replace(source, name=table_name(path))


_READERS: dict[str, Callable[[DatasetSpec], Source]] = {
    "bundled": _read_bundled,
    "uci": _read_bundled,
    "sklearn": _read_sklearn,
    "openml": openml_cache.read_dataset,
    "openml_task": openml_cache.read_task,
}
