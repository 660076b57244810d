"""Early stopping on the run's metric or on the loss, for networks and boosters alike."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

from tabbench.errors import DivergedError
from tabbench.training.context import Context


@dataclass
class History:
    """How a fit went. An epoch is a pass over the rows or a boosting round, counted from 1."""

    curve: list[dict[str, float]] = field(default_factory=list)
    best_epoch: int | None = None
    time_limit_reached: bool = False

    @property
    def epochs(self) -> int:
        return len(self.curve)


class EarlyStopping:
    """Any better epoch is kept. It renews the patience only once the gains since the last
    renewal add up to the share `min_gain` of the error."""

    def __init__(self, context: Context, patience: int | None, min_gain: float = 0.0) -> None:
        self.context = context
        self.patience = math.inf if patience is None else patience
        self.min_gain = min_gain
        self.history = History()
        self._renewed_at, self._error_to_beat = 0, math.inf
        self._best_error = math.inf
        self._best_tiebreak: Callable[[], float] = lambda: math.inf
        self._started = time.monotonic()

    def observe(
        self,
        target: np.ndarray,
        predictions: np.ndarray,
        weights: np.ndarray | None = None,
        **extra: float,
    ) -> bool:
        """Score an epoch's validation predictions. True if they are the best so far."""
        if not np.isfinite(predictions).all():
            raise diverged("its validation predictions are", self.history.epochs + 1)
        metric = self.context.metric
        if loss := self.context.loss:
            extra["val_loss"] = loss(target, predictions, weights)
        if crossing := self.context.cross_stopping:
            crossing.observe(self.context.watched, target, predictions, weights)
        # Ties are rare, so the loss waits for one. The copy is for boosters that reuse a buffer.
        tiebreak = cache(partial(metric.tiebreak, target, predictions.copy(), weights))
        return self.record(metric(target, predictions, weights), tiebreak=tiebreak, **extra)

    def record(
        self, score: float, *, tiebreak: Callable[[], float] = lambda: 0, **extra: float
    ) -> bool:
        """Add an epoch with a ready score. `extra` values go into its row of the history.

        If they include a `val_loss`, the epoch is judged by that.
        """
        history = self.history
        epoch, seconds = history.epochs + 1, round(time.monotonic() - self._started, 3)
        history.curve.append({"epoch": epoch, "val_score": score, **extra, "seconds": seconds})
        watched = self.context.watched if "val_loss" in extra else self.context.metric
        error = watched.sort_key(extra.get("val_loss", score))
        is_tie = error == self._best_error
        improved = tiebreak() < self._best_tiebreak() if is_tie else error < self._best_error
        if length := self.context.length:
            improved = epoch <= length.epochs
        if improved:
            self._best_error, self._best_tiebreak, history.best_epoch = error, tiebreak, epoch
            if error < self._error_to_beat or not self.min_gain or error == math.inf:
                self._renewed_at, self._error_to_beat = epoch, error * (1 - self.min_gain)
        history.time_limit_reached = self.context.out_of_time
        self.context.report(epoch, score)
        return improved

    @property
    def should_stop(self) -> bool:
        history = self.history
        if length := self.context.length:
            return history.time_limit_reached or history.epochs >= length.epochs
        return history.time_limit_reached or history.epochs - self._renewed_at >= self.patience


def diverged(subject: str, epoch: int) -> DivergedError:
    return DivergedError(
        f"Training diverged in epoch {epoch}: {subject} not finite. Try a lower learning rate."
    )
