"""Blends: weighted means of predictors. Bags and ensembles are both blends."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from tabbench.fitting.decisions import NO_DECISION, Decision
from tabbench.fitting.pipeline import Pipeline
from tabbench.fitting.predictor import Predictor, Save, load_predictor, start_folder
from tabbench.stats.formulas import Weights
from tabbench.stats.metrics import Metric
from tabbench.store.manifest import read_manifest, write_manifest

if TYPE_CHECKING:
    from tabbench.export.features import GraphFeatures
    from tabbench.export.graph import Value

BLEND_FILE = "ensemble.json"
_ROUNDS = 40


@dataclass(frozen=True)
class Blend:
    """A weighted mean of predictors that were trained on one table."""

    members: tuple[Predictor, ...]
    weights: tuple[float, ...]
    decision: Decision = NO_DECISION

    @property
    def classes(self) -> tuple[str, ...]:
        return self.members[0].classes

    @property
    def layout(self) -> dict[str, Any]:
        return self.members[0].layout

    @property
    def pipelines(self) -> list[Pipeline]:
        return [pipeline for member in self.members for pipeline in member.pipelines]

    def predict(self, features: pd.DataFrame) -> np.ndarray:
        outputs = [member.predict(features) for member in self.members]
        return self.decision.calibrated(weighted_mean(outputs, self.weights))

    def to_onnx(self, features: "GraphFeatures") -> "Value":
        pairs = zip(self.members, self.weights, strict=True)
        first, *others = (member.to_onnx(features) * weight for member, weight in pairs)
        return self.decision.calibrated_in_onnx(sum(others, first))

    def predict_held_out(self, features: pd.DataFrame) -> np.ndarray:
        total = np.zeros((len(features), len(self.classes) or 1))
        weights = np.zeros((len(features), 1))
        for member, weight in zip(self.members, self.weights, strict=True):
            if (own := member.holds_out(features.index)).any():
                total[own] += weight * member.predict_held_out(features[own]).reshape(own.sum(), -1)
                weights[own] += weight
        mean = total / weights
        return self.decision.calibrated(mean) if self.classes else mean.ravel()

    def holds_out(self, rows: pd.Index) -> np.ndarray:
        return np.any([member.holds_out(rows) for member in self.members], axis=0)

    def with_decision(self, decision: Decision) -> Self:
        return replace(self, decision=decision)

    def save(self, folder: Path) -> None:
        save_blend(folder, [member.save for member in self.members], self.weights, self.decision)

    @classmethod
    def load(cls, folder: Path, device: str, trust: Sequence[str]) -> Self:
        weights = tuple(read_manifest(folder / BLEND_FILE)["weights"])
        members = (load_predictor(folder / str(n), device, trust) for n in range(len(weights)))
        return cls(tuple(members), weights, Decision.load(folder))


def save_blend(
    folder: Path, members: Sequence[Save], weights: Sequence[float], decision: Decision
) -> None:
    """Write a blend. A member's `Save` may just copy its stored files, without loading it."""
    start_folder(folder, "blend", decision)
    for number, save in enumerate(members):
        save(folder / str(number))
    write_manifest(folder / BLEND_FILE, {"weights": list(weights)})


def blend(members: Sequence[Predictor], weights: Sequence[float] | None = None) -> Predictor:
    """Blend predictors, with equal weights unless given. A single one is returned as it is."""
    if len(members) == 1:
        return members[0]
    return Blend(tuple(members), tuple(weights or [1 / len(members)] * len(members)))


def deciding(predictor: Predictor, decision: Decision) -> Predictor:
    """Add a decision to a predictor, on top of any calibration that it has already."""
    earlier = predictor.decision.calibration
    if earlier and decision.calibration:
        return Blend((predictor,), (1.0,), decision)
    calibration = decision.calibration or earlier
    return predictor.with_decision(replace(decision, calibration=calibration))


def weighted_mean(outputs: Sequence[np.ndarray], weights: Sequence[float]) -> np.ndarray:
    return np.tensordot(weights, outputs, axes=1)


def greedy_weights(
    target: np.ndarray,
    candidates: Sequence[np.ndarray],
    metric: Metric,
    row_weights: Weights = None,
    rounds: int = _ROUNDS,
) -> np.ndarray:
    """Choose blend weights by greedy selection with replacement (Caruana et al., ICML 2004).

    Each round adds the candidate that improves the mean most. The best round's weights are
    returned.
    """
    counts, total = np.zeros(len(candidates)), np.zeros_like(candidates[0])
    history = []
    for size in range(1, rounds + 1):
        scores = (metric(target, (total + c) / size, row_weights) for c in candidates)
        errors = np.array([metric.sort_key(score) for score in scores])
        tiebreak, chosen = min(
            (metric.tiebreak(target, (total + candidates[number]) / size, row_weights), number)
            for number in np.flatnonzero(errors == errors.min()).tolist()
        )
        counts[chosen] += 1
        total += candidates[chosen]
        history.append(((errors[chosen], tiebreak), counts / size))
    return min(history, key=lambda entry: entry[0])[1]
