"""Estimators that are saved as plain arrays, since scikit-learn does not promise to read another
version's."""

from abc import abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save

from tabbench import upgrades
from tabbench.data.encoded import Rows
from tabbench.errors import InputError
from tabbench.models.adapters.estimator import EstimatorModel
from tabbench.training.context import Context
from tabbench.training.stopping import History

_FILE = "estimator.safetensors"

Arrays = dict[str, np.ndarray]


class ArrayEstimator(EstimatorModel):
    """Fitted by scikit-learn, whose estimator is then replaced by the `arrays` that it learnt."""

    arrays: Arrays

    @abstractmethod
    def arrays_of(self, estimator: Any) -> Arrays: ...

    def fit(self, train: Rows, val: Rows, context: Context) -> History:
        history = super().fit(train, val, context)
        self._replace_estimator()
        return history

    def save(self, folder: Path) -> None:
        arrays = {name: np.ascontiguousarray(array) for name, array in self.arrays.items()}
        (folder / _FILE).write_bytes(save(arrays))

    def load(self, folder: Path, device: str) -> None:
        if (folder / _FILE).exists() or not (folder / upgrades.ESTIMATOR_FILE).exists():
            self.arrays = load_file(folder / _FILE)
            return
        super().load(folder, device)
        vars(self).update(upgrades.forest_shares(folder))
        self._replace_estimator()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "estimator" in state:
            self._replace_estimator()

    def _replace_estimator(self) -> None:
        self.arrays = self.arrays_of(vars(self).pop("estimator"))


class VotingEstimator(ArrayEstimator):
    """Adds `prior_votes` votes to those of its neighbours or trees, shared among the classes as
    the training rows are. So a handful of voters cannot give a probability of 0 or 1."""

    @property
    def parameters(self) -> dict[str, Any]:
        """The arguments that are scikit-learn's."""
        return {name: value for name, value in self.arguments.items() if name != "prior_votes"}

    def check(self) -> None:
        votes = self.arguments.get("prior_votes", 0)
        if not isinstance(votes, int | float) or not 0 <= votes < np.inf:
            raise InputError(f"model.prior_votes={votes}: should be a number of 0 or more.")
        super().check()

    def fit(self, train: Rows, val: Rows, context: Context) -> History:
        history = super().fit(train, val, context)
        if self.schema.n_classes and (votes := self.arguments.get("prior_votes")):
            # One more row of each class, for those that training lacks.
            totals = np.bincount(train.y, train.weights, self.schema.n_classes) + 1
            self.arrays["prior"] = votes * totals / totals.sum()
        return history

    def with_prior(self, shares: np.ndarray, voters: int | np.ndarray) -> np.ndarray:
        """The probabilities, from the `shares` of the classes among so many voters."""
        if (prior := self.arrays.get("prior")) is None:
            return shares
        return (voters * shares + prior) / (voters + prior.sum())
