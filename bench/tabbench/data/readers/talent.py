"""TALENT's folders: info.json, and N_, C_ and y_ arrays for train, val and test."""

import json
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib import format as npy

from tabbench.data.readers.opening import check_size
from tabbench.data.table import Fold, Source
from tabbench.errors import InputError
from tabbench.specs import DatasetSpec
from tabbench.stats.metrics import Task

_TASKS: dict[str, Task] = {
    "binclass": "binary",
    "multiclass": "multiclass",
    "regression": "regression",
}


def read_talent(folder: Path, spec: DatasetSpec) -> Source:
    task = _read_task(folder / "info.json")
    check_size(folder, sum(path.stat().st_size for path in folder.glob("*.npy")), spec)
    blocks = [block for block in "NC" if (folder / f"{block}_train.npy").exists()]
    parts = [_read_part(folder, part, blocks) for part in ("train", "val", "test")]
    if any(not part.columns.equals(parts[0].columns) for part in parts):
        raise InputError(f"The train, val and test arrays in {folder} differ in their columns.")
    ends = np.cumsum([len(part) for part in parts])
    train, val, test = np.split(np.arange(ends[-1]), ends[:2])
    frame = pd.concat(parts, ignore_index=True).infer_objects()
    frame = frame.astype({name: "category" for name in frame if name.startswith("C")})
    return Source(folder.resolve().name, frame, "y", task, (Fold(train, test, val),))


def _read_task(path: Path) -> Task:
    try:
        return _TASKS[json.loads(path.read_bytes())["task_type"]]
    except OSError as error:
        raise InputError(
            f"{path.parent} is not a TALENT folder: cannot read {path.name} ({error.strerror}). "
            "For a table in a file, give the file as dataset.path."
        ) from None
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{path} must be JSON with a task_type of {' or '.join(_TASKS)}."
        ) from None


def _read_part(folder: Path, part: str, blocks: list[str]) -> pd.DataFrame:
    y = _read_array(folder / f"y_{part}.npy").reshape(-1)
    frames = [pd.DataFrame(_read_array(folder / f"{b}_{part}.npy")).add_prefix(b) for b in blocks]
    if any(len(frame) != len(y) for frame in frames):
        raise InputError(f"The {part} arrays in {folder} differ in their number of rows.")
    return pd.concat([*frames, pd.DataFrame({"y": y})], axis=1)


def _read_array(path: Path) -> np.ndarray:
    try:
        with path.open("rb") as file:
            is_first_version = npy.read_magic(file) == (1, 0)
            read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
            shape, _, dtype = read(file)
            if dtype.hasobject:
                *_, cells = _InertUnpickler(file).load().state
                return np.fromiter(map(_plain, cells), object).reshape(shape)
        return np.load(path, allow_pickle=False)
    except Exception as error:  # a damaged pickle can raise nearly anything
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {cause}.") from None


class _Recorded:
    """Stands in for NumPy's constructors, and only notes what the pickle passes to them."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _InertUnpickler(pickle.Unpickler):
    """Reads a pickled NumPy array without calling anything that the file names."""

    def find_class(self, module: str, name: str) -> Any:
        is_numpy = module.partition(".")[0] == "numpy"
        if is_numpy and name in ("_reconstruct", "ndarray", "dtype", "scalar"):
            return lambda *arguments: _Recorded(*arguments)
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which is not allowed")


def _plain(cell: Any) -> Any:
    if isinstance(cell, _Recorded):  # a NumPy scalar, given as its type and its bytes
        dtype, content = cell.arguments
        byte_order, code = dtype.state[1], dtype.arguments[0]
        return np.frombuffer(content, byte_order + code)[0].item() if content else ""
    if not isinstance(cell, str | bytes | int | float | None):
        raise ValueError(f"it holds a {type(cell).__name__} where a value should be")
    return cell
