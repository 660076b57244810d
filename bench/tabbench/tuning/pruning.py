"""Stopping a trial once its learning curve, or its first folds, show that it will not win.

Comparing trials only at the same epoch, as median pruning and Hyperband do, punishes a low
learning rate, which is often the best one. So the rule also asks how fast a trial still gains.
It counts epochs, never seconds, and so decides alike on every machine.
"""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

from tabbench.store.study import Trial, best_of

# Four checks for each doubling of the epochs, so that even a booster's curve is short to store.
_CHECKPOINTS = {round(2 ** (step / 4)) for step in range(100)}
_FIRST_EPOCH = 4
_WARM_UP = 0.5  # of the epochs that the leader took to reach its best
_LEAST_FUTURE_GAIN = 2  # as a multiple of the gain in the last doubling of the epochs


class Pruner:
    """Compares a trial's validation loss, epoch by epoch, with that of the best earlier trial."""

    def __init__(self, earlier: Sequence[Trial]) -> None:
        self._leader = best_of(earlier)
        self._lowest = [math.inf]  # by epoch

    @property
    def lowest(self) -> float:
        return self._lowest[-1]

    @property
    def curve(self) -> dict[int, float]:
        """The lowest loss so far, at the checkpoints before the best epoch and at that epoch."""
        best_epoch = self._lowest.index(self.lowest)
        kept = [epoch for epoch in range(best_epoch) if epoch in _CHECKPOINTS] + [best_epoch]
        return {epoch: self._lowest[epoch] for epoch in kept if self._lowest[epoch] < math.inf}

    def gives_up_after(self, loss: float) -> bool:
        """Record the next epoch's loss, and say whether to stop the trial."""
        self._lowest.append(min(self.lowest, loss))  # in this order, `min` passes over a NaN
        epoch = len(self._lowest) - 1
        if not (self._leader and self._leader.curve and epoch in _CHECKPOINTS):
            return False
        leader = self._leader.curve
        best_epoch = max(leader)
        if epoch < max(_FIRST_EPOCH, _WARM_UP * best_epoch):
            return False
        is_behind = self.lowest > leader.get(min(epoch, best_epoch), math.inf)
        return is_behind and self.lowest - self._gain_to_come(epoch) > leader[best_epoch]

    def _gain_to_come(self, epoch: int) -> float:
        """Estimate, optimistically, how much further the loss can fall.

        It assumes that each further doubling of the epochs shrinks the gain as the last one did. A
        slow learner's gains are not shrinking yet, so its estimate is infinite.
        """
        quarter, half = self._lowest[epoch // 4], self._lowest[epoch // 2]
        earlier, latest = quarter - half, half - self.lowest
        if not latest:
            return 0
        if latest >= earlier:
            return math.inf
        return latest * max(_LEAST_FUTURE_GAIN, latest / (earlier - latest))


class FoldPruner:
    """Compares a bagged trial's loss, fold by fold, with that of the best earlier trial.

    It gives up once the trial is behind by two standard errors of the paired differences.
    """

    def __init__(self, earlier: Sequence[Trial]) -> None:
        self._leader = best_of(earlier)
        self._losses: list[float] = []

    @property
    def curve(self) -> dict[int, float]:
        """The loss of each fold where it is defined. Folds count from 1."""
        return {n: loss for n, loss in enumerate(self._losses, start=1) if math.isfinite(loss)}

    @property
    def lowest(self) -> float:
        """An estimate of the loss over all folds, had the trial finished."""
        assert self._leader
        assert self._leader.loss is not None
        return self._leader.loss + fmean(self._behind())

    def gives_up_after(self, loss: float) -> bool:
        """Record the next fold's loss, and say whether to stop the trial."""
        self._losses.append(loss)
        behind = self._behind()
        return len(behind) > 1 and fmean(behind) > 2 * stdev(behind) / math.sqrt(len(behind))

    def _behind(self) -> list[float]:
        leader = self._leader.curve if self._leader else {}
        return [loss - leader[fold] for fold, loss in self.curve.items() if fold in leader]
