"""From probabilities to decisions: calibration and a threshold, fitted on held-out predictions."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from tabbench.specs import DecisionSpec
from tabbench.stats.calibration import Calibration
from tabbench.stats.formulas import Weights
from tabbench.stats.metrics import FEWEST_OF_A_CLASS, METRICS, Metric, Task, predicted_labels
from tabbench.store.manifest import read_manifest, write_manifest
from tabbench.store.predictions import classes_of, scored_rows, scorer_arrays
from tabbench.wording import quoted

if TYPE_CHECKING:
    from tabbench.export.graph import Value

_FILE = "decision.json"
_FEWEST_TO_CALIBRATE = 50
_MARGIN = 1.02  # warn if the log loss exceeds a constant prediction's by this factor


@dataclass(frozen=True)
class Decision:
    """How probabilities become labels: an optional calibration, then a threshold.

    Of two classes, `positive` is predicted if its calibrated probability is at least `threshold`.
    """

    positive: int | None = None
    threshold: float | None = None
    calibration: Calibration | None = None

    def calibrated(self, output: np.ndarray) -> np.ndarray:
        return self.calibration(output) if self.calibration else output

    def calibrated_in_onnx(self, proba: "Value") -> "Value":
        if not (fitted := self.calibration):
            return proba
        return (fitted.slope * (proba + fitted.floor).log() + fitted.shifts).softmax()

    def labels(self, proba: np.ndarray) -> np.ndarray:
        return predicted_labels(proba, self.positive, self.threshold)

    def save(self, folder: Path) -> None:
        if self != NO_DECISION:
            write_manifest(folder / _FILE, asdict(self))

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / _FILE
        return TypeAdapter(cls).validate_python(read_manifest(path) if path.exists() else {})


NO_DECISION = Decision()


def decide(
    spec: DecisionSpec,
    metric: Metric,
    task: Task,
    target: np.ndarray,
    held_out: np.ndarray,
    weights: Weights,
) -> tuple[Decision, list[str]]:
    """Fit a decision on held-out rows. Also return a notice for each part that had too few rows."""
    notices, calibration = [], None
    is_poor = (
        task != "regression" and spec.calibrate_if_poor and _is_poor(target, held_out, weights)
    )
    if spec.calibrate or is_poor:
        second_largest = np.sort(np.bincount(target, minlength=2))[-2]
        if len(target) >= _FEWEST_TO_CALIBRATE and second_largest >= FEWEST_OF_A_CLASS:
            calibration = Calibration.fit(target, held_out, weights)
            held_out = calibration(held_out)
        elif spec.calibrate:
            notices.append(
                f"The probabilities are not calibrated: that takes {_FEWEST_TO_CALIBRATE} held-out "
                f"rows, with {FEWEST_OF_A_CLASS} in two classes each. bag.folds=8 holds out more."
            )
    threshold = spec.threshold_under(metric, task)
    if threshold == "auto":
        threshold = threshold_metric(metric).best_threshold(target, held_out, weights)
        if threshold is None:
            notices.append(
                f"The threshold stays at 0.5: choosing one takes {FEWEST_OF_A_CLASS} held-out rows "
                "of each class. bag.folds=8 holds out more."
            )
    return Decision(metric.positive if task == "binary" else None, threshold, calibration), notices


def _is_poor(
    target: np.ndarray, proba: np.ndarray, weights: Weights, shares: np.ndarray | None = None
) -> bool:
    """Whether the log loss is worse than that of always giving the classes' `shares`."""
    shares = np.bincount(target, weights, proba.shape[1]) if shares is None else shares
    constant = np.broadcast_to(shares / shares.sum(), proba.shape)
    own, floor = (METRICS["log_loss"](target, output, weights) for output in (proba, constant))
    return own > _MARGIN * floor


def threshold_metric(metric: Metric) -> Metric:
    """Return the metric that chooses a threshold: this one, or F1 if it scores probabilities."""
    return metric if metric.from_labels else METRICS["f1"].about(metric.positive)


def cautions_about(predictions: pd.DataFrame) -> list[str]:
    """Return warnings about classes that are never predicted, and about poor probabilities."""
    if not (classes := classes_of(predictions)):
        return []
    cautions, test = [], scored_rows(predictions)
    counted = test[test["weight"] > 0] if "weight" in test else test
    if never := sorted(set(counted["target"]) - set(test["prediction"])):
        remedy = "decision.threshold=auto" if len(classes) == 2 else "class_weight=balanced"
        kind = "test" if (predictions["part"] == "test").any() else "held-out"
        cautions.append(f"No {kind} row is predicted to be {quoted(never)}. Try {remedy}.")
    target, proba, weights = scorer_arrays(test, "test")
    known = pd.Index(classes).get_indexer(predictions["target"])
    shares = np.bincount(known, predictions.get("weight"), len(classes))
    if _is_poor(target, proba, weights, shares):
        cautions.append(
            "The probabilities have a worse log loss than a constant would. "
            "Try decision.calibrate=true."
        )
    return cautions
