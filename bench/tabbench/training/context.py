"""What a model is told about the run that it is fitted in."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from tabbench.stats.metrics import Metric
from tabbench.training.cross_stopping import CrossStopping


def _ignore(step: int, score: float) -> None:
    pass


@dataclass(frozen=True)
class Length:
    """The epochs or rounds after which training on `rows` rows was at its best.

    Under `loss=quantile`, `shift` is what the predictions then lacked on validation rows.
    """

    epochs: int
    rows: int
    shift: float = 0.0


@dataclass(frozen=True)
class Context:
    """`deadline` is a reading of `time.monotonic`. `report(step, score)` hears each validation
    score, and may raise to abandon the fit, as pruning does. A refit is given the `length`
    to train for, and its validation rows are merely some of its training rows.
    If there is a `loss`, early stopping watches that in place of the `metric`."""

    metric: Metric
    seed: int = 0
    device: str = "cpu"
    threads: int = 1
    deadline: float = math.inf
    report: Callable[[int, float], None] = _ignore
    length: Length | None = None
    loss: Metric | None = None
    cross_stopping: CrossStopping | None = None
    directions: tuple[int, ...] = ()  # under `monotone`: 1, −1 or 0 for each column of the matrix

    @property
    def watched(self) -> Metric:
        """What decides which epoch is best."""
        return self.loss or self.metric

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() >= self.deadline
