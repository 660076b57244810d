"""Weighted means of predictors, which are predictors again: bags and ensembles alike."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from tabbench.fitting.decisions import NO_DECISION, Decision
from tabbench.fitting.pipeline import Pipeline
from tabbench.stats.formulas import Weights
from tabbench.stats.metrics import Metric
from tabbench.store.manifest import PIPELINE_FILE, read_manifest, write_manifest

BLEND_FILE = "ensemble.json"
_ROUNDS = 40


@dataclass(frozen=True)
class Blend:
    """Its members were trained on one table, so they share their classes and columns."""

    members: tuple["Predictor", ...]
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

    def save(self, folder: Path) -> None:
        folder.mkdir()
        for number, member in enumerate(self.members):
            member.save(folder / str(number))
        self.decision.save(folder)
        write_manifest(folder / BLEND_FILE, {"weights": self.weights})


Predictor: TypeAlias = Pipeline | Blend


def blend(members: Sequence[Predictor], weights: Sequence[float] | None = None) -> Predictor:
    """Their mean, with equal weights unless given. A single member stands for itself."""
    if len(members) == 1:
        return members[0]
    return Blend(tuple(members), tuple(weights or [1 / len(members)] * len(members)))


def deciding(predictor: Predictor, decision: Decision) -> Predictor:
    """The predictor under a decision that was fitted on its present predictions."""
    earlier = predictor.decision.calibration
    if earlier and decision.calibration:
        return Blend((predictor,), (1.0,), decision)
    calibration = decision.calibration or earlier
    return replace(predictor, decision=replace(decision, calibration=calibration))


def weighted_mean(outputs: Sequence[np.ndarray], weights: Sequence[float]) -> np.ndarray:
    return np.tensordot(weights, outputs, axes=1)


def holds_predictor(folder: Path) -> bool:
    return (folder / PIPELINE_FILE).is_file() or (folder / BLEND_FILE).is_file()


def load_predictor(folder: Path, device: str, trust: Sequence[str]) -> Predictor:
    if not (folder / BLEND_FILE).is_file():
        return Pipeline.load(folder, device, trust)
    weights = tuple(read_manifest(folder / BLEND_FILE)["weights"])
    members = (load_predictor(folder / str(n), device, trust) for n in range(len(weights)))
    return Blend(tuple(members), weights, Decision.load(folder))


def blend_saved(folder: Path, weights: Mapping[Path, float], decision: Decision) -> None:
    """What `Blend.save` writes, from saved members. Copying them runs none of their code."""
    for number, member in enumerate(weights):
        shutil.copytree(member, folder / str(number))
    decision.save(folder)
    write_manifest(folder / BLEND_FILE, {"weights": list(weights.values())})


def greedy_weights(
    target: np.ndarray,
    candidates: Sequence[np.ndarray],
    metric: Metric,
    row_weights: Weights = None,
    rounds: int = _ROUNDS,
) -> np.ndarray:
    """Add, with replacement, whichever candidate helps the mean most, and keep the best round
    (Caruana et al., ICML 2004)."""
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
