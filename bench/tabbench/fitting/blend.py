"""A weighted mean of saved models."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from tabbench.fitting.pipeline import Pipeline
from tabbench.store.manifest import read_manifest, write_manifest

BLEND_FILE = "ensemble.json"


@dataclass(frozen=True)
class Blend:
    """Its members were trained on one table, so they share their classes and columns."""

    members: tuple[Pipeline, ...]
    weights: tuple[float, ...]

    @property
    def classes(self) -> tuple[str, ...]:
        return self.members[0].classes

    @property
    def layout(self) -> dict[str, Any]:
        return self.members[0].layout

    def predict(self, features: pd.DataFrame) -> np.ndarray:
        outputs = [member.predict(features) for member in self.members]
        return np.tensordot(self.weights, outputs, axes=1)

    @classmethod
    def load(cls, folder: Path, device: str, trust: Sequence[str]) -> Self:
        weights = tuple(read_manifest(folder / BLEND_FILE)["weights"])
        members = [Pipeline.load(folder / str(n), device, trust) for n in range(len(weights))]
        return cls(tuple(members), weights)


def save_blend(folder: Path, weights: Mapping[Path, float]) -> None:
    """Copy the members' model folders, so that the ensemble outlives a move or a retraining."""
    for number, member in enumerate(weights):
        shutil.copytree(member, folder / str(number))
    write_manifest(folder / BLEND_FILE, {"weights": list(weights.values())})
