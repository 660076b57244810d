"""What the gradient-boosted trees share: rounds that tabbench itself stops early."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from tabbench.data.encoded import Rows
from tabbench.errors import InputError, UnsupportedError
from tabbench.models.adapters.positional import refuse_positional
from tabbench.models.base import Model, refuse_idle
from tabbench.training import gpus
from tabbench.training.context import Context
from tabbench.training.limits import starting_in_time
from tabbench.training.stopping import EarlyStopping, History

_AUTO_PATIENCE = 100
_CHANGE_THE_LOSS = (
    *("objective", "loss_function", "scale_pos_weight", "class_weights", "auto_class_weights"),
    *("is_unbalance", "unbalance", "unbalanced_sets"),
    *("pos_bagging_fraction", "pos_subsample", "neg_bagging_fraction", "neg_subsample"),
)
_SET_BY_A_LOSS = "objective loss_function quantile_alpha tweedie_variance_power"
SET_ROUNDS = "Set model.n_estimators."
SET_PATIENCE = "Early stopping is tabbench's own: set trainer.patience."
SET_METRIC = "Scoring is tabbench's own: set metric."
SET_COLUMNS = "Columns are read by tabbench: see dataset.categorical and dataset.drop."


class Booster(Model):
    """`n_estimators` caps the rounds, and `gpu` chooses the library's CUDA mode. All other
    arguments are the library's own parameters."""

    booster: Any
    threads = -1  # all of them, to each library, until a fit says otherwise

    @property
    def parameters(self) -> dict[str, Any]:
        ours = "n_estimators", "gpu"
        return {key: value for key, value in self.arguments.items() if key not in ours}

    def check(self) -> None:
        refuse_positional(self.parameters)
        if loss := self.objective.loss:
            refuse_idle(self.parameters, {_SET_BY_A_LOSS: f"loss={loss} sets it."})

    def refuse_overruled(self, spellings: Sequence[str], supplied: bool = False) -> None:
        """Of one parameter's `spellings`, the library heeds the first that it is given.

        One that the user adds may overrule one of the YAML file's, but nothing else may be lost.
        If the parameter is `supplied` by the adapter, that is under its first spelling.
        """
        given = [name for name in self.arguments if name in spellings]  # additions come last
        heeded = spellings[0] if supplied else min(given, key=spellings.index, default="")
        earlier = given[: given.index(heeded)] if heeded in given else []
        lost = [n for n in given if n != heeded and (n in self.chosen or n not in earlier)]
        refuse_idle(
            lost, {" ".join(lost): f"It is another name for model.{heeded}: set that alone."}
        )

    def require_two_classes(self, *arguments: str) -> None:
        """Not an `InputError`, so that a sweep goes on to the tables that they suit."""
        for name in arguments:
            if name in self.arguments and self.schema.task != "binary":
                raise UnsupportedError(f"model.{name} has no effect on a {self.schema.task} task.")

    def claim_gpu(self, context: Context) -> int | None:
        """The number of the CUDA device to train on, if any."""
        if not self.arguments.get("gpu"):
            return None
        if context.device in ("cpu", "mps"):
            raise InputError(f"model.gpu=true needs CUDA, not device={context.device}.")
        self.hardware = "cuda"
        return int(context.device.partition(":")[2] or 0)

    def check_gpu(self, error: Exception) -> None:
        """Raise the library's error by its cause, if that is the GPU and not the settings."""
        if self.hardware == "cuda":
            gpus.raise_if_from_gpu(error)

    @property
    def max_rounds(self) -> int:
        rounds = self.arguments["n_estimators"]
        if not isinstance(rounds, int) or rounds < 1:
            raise InputError(f"model.n_estimators={rounds}: should be a positive whole number.")
        return rounds

    @property
    def categorical_positions(self) -> list[int]:
        return [self.schema.n_num + i for i in range(len(self.schema.cat_cardinalities))]

    @property
    def predicts_its_sum(self) -> bool:
        """Whether the prediction is the plain sum of the trees' leaves."""
        has_own = any(map(self.arguments.get, (*_CHANGE_THE_LOSS, "linear_tree")))
        return not (self.schema.n_classes or self.objective.has_log_link or has_own)

    def early_stopping(self, context: Context) -> EarlyStopping:
        # Under another objective the standard loss may rise from the first round on.
        if any(self.arguments.get(name) for name in _CHANGE_THE_LOSS):
            context = replace(context, loss=None)
        patience = self.trainer.patience
        rounds = _AUTO_PATIENCE if patience == "auto" else patience
        return EarlyStopping(context, rounds, self.trainer.min_gain)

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
        with starting_in_time(context.deadline, lambda: stopping.history.epochs):
            for output in islice(self.boost(train, val, context), self.max_rounds):
                stopping.observe(val.y, self.as_predictions(output), val.weights)
                if stopping.should_stop:
                    break
        self.truncate(stopping.history.best_epoch or 1)
        return stopping.history
