"""What the gradient-boosted trees share: rounds that stop early on the run's own metric."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from tabbench.data.encoded import Rows
from tabbench.errors import InputError
from tabbench.models.base import Model
from tabbench.training.context import Context
from tabbench.training.stopping import EarlyStopping, History

_AUTO_PATIENCE = 100


class Booster(Model):
    """`n_estimators` caps the rounds, and `gpu` chooses the library's CUDA mode. All other
    arguments are the library's own parameters."""

    booster: Any
    threads = -1  # all of them, to each library, until a fit says otherwise

    @property
    def parameters(self) -> dict[str, Any]:
        ours = "n_estimators", "gpu"
        return {key: value for key, value in self.arguments.items() if key not in ours}

    def claim_gpu(self, context: Context) -> int | None:
        """The number of the CUDA device to train on, if any."""
        if not self.arguments.get("gpu"):
            return None
        if context.device in ("cpu", "mps"):
            raise InputError(f"model.gpu=true needs CUDA, not device={context.device}.")
        self.hardware = "cuda"
        return int(context.device.partition(":")[2] or 0)

    @property
    def max_rounds(self) -> int:
        rounds = self.arguments["n_estimators"]
        if not isinstance(rounds, int) or rounds < 1:
            raise InputError(f"model.n_estimators={rounds}: should be a positive whole number.")
        return rounds

    @property
    def categorical_positions(self) -> list[int]:
        return [self.schema.n_num + i for i in range(len(self.schema.cat_cardinalities))]

    def early_stopping(self, context: Context) -> EarlyStopping:
        patience = self.trainer.patience
        return EarlyStopping(context, _AUTO_PATIENCE if patience == "auto" else patience)

    def as_predictions(self, output: np.ndarray) -> np.ndarray:
        """For two classes the libraries give only the second one's probability."""
        return np.column_stack([1 - output, output]) if self.schema.task == "binary" else output


class SteppedBooster(Booster):
    """A booster whose library lets us add one round at a time."""

    @abstractmethod
    def boost(self, train: Rows, val: Rows, context: Context) -> Iterator[np.ndarray]:
        """Set `booster`, then yield the validation output after each new round."""

    @abstractmethod
    def truncate(self, rounds: int) -> None: ...

    def fit(self, train: Rows, val: Rows, context: Context) -> History:
        self.threads = context.threads
        stopping = self.early_stopping(context)
        for _, output in zip(range(self.max_rounds), self.boost(train, val, context), strict=False):
            stopping.observe(val.y, self.as_predictions(output))
            if stopping.should_stop:
                break
        self.truncate(stopping.history.best_epoch or 1)
        return stopping.history
