"""Which members go on training, and which of their checkpoints make the ensemble."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from tabbench.models.tabpack.pack import Pack

# Maps validation predictions to their error, and to the loss that breaks ties.
ErrorFunction = Callable[[np.ndarray], tuple[float, float]]


@dataclass(frozen=True, eq=False)
class Checkpoint:
    member: Pack
    predictions: np.ndarray
    error: tuple[float, float]
    epoch: int


class EnsembleSelector:
    """Stops each member early, and keeps the best ensemble of checkpoints found so far."""

    def __init__(self, error_of: ErrorFunction, patience: int, max_ensemble: int) -> None:
        self.error_of, self.patience, self.max_ensemble = error_of, patience, max_ensemble
        self.ensemble: list[Checkpoint] = []
        self._best: list[Checkpoint] = []  # of each running member
        self._stopped: list[Checkpoint] = []
        self._error = np.inf, np.inf

    def observe(
        self,
        members: Sequence[Pack],
        predictions: np.ndarray,
        epoch: int,
        decided: Sequence[bool] | None = None,
    ) -> list[bool]:
        """Record an epoch of the running members, and return which of them keep training.

        A member stops when it diverges or runs out of patience, unless `decided` gives the answer.
        """
        now = [
            Checkpoint(member, own, self.error_of(own), epoch) if np.isfinite(own).all() else None
            for member, own in zip(members, predictions, strict=True)
        ]
        running: list[Checkpoint] = []
        goes_on: list[bool] = []
        for latest, earlier in zip_longest(now, self._best):
            best = min(filter(None, (earlier, latest)), key=lambda c: c.error, default=None)
            is_gaining = bool(latest and best and epoch - best.epoch < self.patience)
            goes_on.append(decided[len(goes_on)] if decided else is_gaining)
            (running if goes_on[-1] else self._stopped).extend(filter(None, [best]))
        self._best = running
        self._improve(list(dict.fromkeys(filter(None, [*self.ensemble, *self._stopped, *now]))))
        return goes_on

    @property
    def predictions(self) -> np.ndarray:
        """The ensemble's predictions for the validation rows."""
        return np.mean([checkpoint.predictions for checkpoint in self.ensemble], axis=0)

    def _improve(self, pool: list[Checkpoint]) -> None:
        """Pick an equally weighted ensemble greedily from `pool`, and keep it if it is better."""
        chosen: list[Checkpoint] = []
        total: np.ndarray | float = 0.0
        error = np.inf, np.inf
        while pool and len(chosen) < self.max_ensemble:
            errors = [self.error_of((total + c.predictions) / (len(chosen) + 1)) for c in pool]
            if chosen and min(errors) >= error:
                break
            error = min(errors)
            chosen.append(pool.pop(errors.index(error)))
            total = total + chosen[-1].predictions
        if error < self._error:
            self.ensemble, self._error = chosen, error
