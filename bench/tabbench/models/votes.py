"""Probabilities from votes, which a handful of voters must not make exactly 0 or 1."""

from pathlib import Path
from typing import Any

import numpy as np

from tabbench.data.encoded import Rows
from tabbench.errors import InputError
from tabbench.models.estimator import EstimatorModel
from tabbench.training.context import Context
from tabbench.training.stopping import History

_FILE = "prior_votes.npy"


class VotingEstimator(EstimatorModel):
    """Adds `prior_votes` votes to those of its neighbours or trees, shared among the classes as
    the training rows are. All other arguments are scikit-learn's."""

    prior: np.ndarray | None = None  # the added votes for each class

    @property
    def parameters(self) -> dict[str, Any]:
        return {name: value for name, value in self.arguments.items() if name != "prior_votes"}

    def check(self) -> None:
        votes = self.arguments.get("prior_votes", 0)
        if not isinstance(votes, int | float) or not 0 <= votes < np.inf:
            raise InputError(f"model.prior_votes={votes}: should be a number of 0 or more.")
        super().check()

    def fit(self, train: Rows, val: Rows, context: Context) -> History:
        if self.schema.n_classes and (votes := self.arguments.get("prior_votes")):
            # One more row of each class, for those that training lacks.
            totals = np.bincount(train.y, train.weights, self.schema.n_classes) + 1
            self.prior = votes * totals / totals.sum()
        return super().fit(train, val, context)

    def with_prior(self, shares: np.ndarray, voters: int) -> np.ndarray:
        """The probabilities, from the `shares` of the classes among so many voters."""
        if self.prior is None:
            return shares
        return (voters * shares + self.prior) / (voters + self.prior.sum())

    def save(self, folder: Path) -> None:
        super().save(folder)
        if self.prior is not None:
            np.save(folder / _FILE, self.prior)

    def load(self, folder: Path, device: str) -> None:
        super().load(folder, device)
        self.prior = np.load(folder / _FILE) if (folder / _FILE).exists() else None
