"""The interface of every fitted model, and how one is saved and loaded."""

from collections.abc import Callable, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np
import pandas as pd

from tabbench import upgrades
from tabbench.errors import StoreError
from tabbench.fitting.decisions import Decision
from tabbench.fitting.intervals import INTERVALS_FOLDER, Intervals
from tabbench.store.checksums import sealed
from tabbench.store.manifest import read_manifest, write_manifest

if TYPE_CHECKING:
    from tabbench.export.features import GraphFeatures
    from tabbench.export.graph import Value
    from tabbench.fitting.pipeline import Pipeline

_KIND_FILE = "predictor.json"
_KINDS = {
    "pipeline": "tabbench.fitting.pipeline.Pipeline",
    "blend": "tabbench.fitting.blend.Blend",
}

Save = Callable[[Path], object]  # writes a predictor into a new folder


class Predictor(Protocol):
    """A fitted model that predicts from a table's columns.

    To add a kind, implement this and list it in `_KINDS`.
    """

    @property
    def classes(self) -> tuple[str, ...]: ...

    @property
    def layout(self) -> dict[str, Any]:
        """How the training table's columns were read."""

    @property
    def decision(self) -> Decision: ...

    @property
    def pipelines(self) -> Sequence["Pipeline"]:
        """The single fits that it is made of."""

    def predict(self, features: pd.DataFrame) -> np.ndarray:
        """Probabilities with a column for each class of the dataset, or values."""

    def to_onnx(self, features: "GraphFeatures") -> "Value":
        """Add `predict` to the features' graph, with an output of shape (rows, classes or 1)."""

    def predict_held_out(self, features: pd.DataFrame) -> np.ndarray:
        """Predict each row, indexed by its number in the source, by the fits that held it out."""

    def holds_out(self, rows: pd.Index) -> np.ndarray:
        """Which of these rows `predict_held_out` can take."""

    def with_decision(self, decision: Decision) -> Self: ...

    def save(self, folder: Path) -> None:
        """Write it into a new folder, which `start_folder` makes."""

    @classmethod
    def load(cls, folder: Path, device: str, trust: Sequence[str]) -> Self: ...


def write_model(folder: Path, save: Save, intervals: Intervals | None = None) -> None:
    """Write a model's folder whole or not at all, with the checksums of its files."""
    with sealed(folder) as draft:
        save(draft)
        if intervals:
            intervals.save(draft / INTERVALS_FOLDER)


def start_folder(folder: Path, kind: str, decision: Decision) -> None:
    """Write the files that every predictor has: its kind, and any decision."""
    write_manifest(folder / _KIND_FILE, {"kind": kind})
    decision.save(folder)


def holds_predictor(folder: Path) -> bool:
    return (folder / _KIND_FILE).is_file() or bool(upgrades.predictor_kind(folder))


def load_predictor(folder: Path, device: str, trust: Sequence[str]) -> Predictor:
    path = folder / _KIND_FILE
    kind = read_manifest(path)["kind"] if path.exists() else upgrades.predictor_kind(folder)
    if kind not in _KINDS:
        raise StoreError(f"{folder} holds no model of a kind that this version of tabbench knows.")
    return resolve_name(_KINDS[kind]).load(folder, device, trust)
