"""The one interface through which every model reaches the runner."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from tabbench.data.encoded import Rows, Schema
from tabbench.errors import InputError, UnsupportedError
from tabbench.specs import TrainerSpec
from tabbench.specs.base import Spec
from tabbench.specs.objective import Objective
from tabbench.training.context import Context
from tabbench.training.stopping import History

if TYPE_CHECKING:
    from tabbench.export.graph import GraphRows, Value

_Arguments = TypeVar("_Arguments", bound=Spec)


class Model(ABC):
    """`arguments` is the `model` block of the YAML file.

    A wrong argument raises `InputError`, and a task beyond the model `UnsupportedError`.
    `hardware` and `details` end up in result.json. `trust` lists the modules whose classes
    `load` may build. `precision` is the type that it computes in. `chosen` names the arguments
    that the user or a search has set, as against those left as the YAML file has them.

    A model whose `fit` chooses much more than an epoch on the validation rows sets `held_out`:
    predictions for those rows that its choice does not flatter.
    """

    trust: tuple[str, ...] = ()
    precision: type[np.floating] = np.float64
    threads: Any = None  # for predicting; each library has its own word for all of them
    chosen: Collection[str] = ()
    held_out: np.ndarray | None = None
    objective = Objective()

    def __init__(self, schema: Schema, trainer: TrainerSpec, arguments: dict[str, Any]) -> None:
        self.schema = schema
        self.trainer = trainer
        self.arguments = arguments
        self.hardware = "cpu"
        self.details: dict[str, Any] = {}

    def check(self) -> None:  # noqa: B027 - most models have nothing cheap to check
        """Raise for wrong arguments now, if that takes no training."""

    @property
    def takes_weights(self) -> bool:
        """Whether `fit` trains with `train.weights` and stops on a score with `val.weights`.

        A subclass that does may simply set it to True.
        """
        return False

    @property
    def takes_loss(self) -> bool:
        """Whether `fit` lowers the loss that `objective` names. `predict` then undoes any link."""
        return False

    @property
    def takes_monotone(self) -> bool:
        """Whether the output keeps to `context.directions`."""
        return False

    @abstractmethod
    def fit(self, train: Rows, val: Rows, context: Context) -> History: ...

    @abstractmethod
    def predict(self, rows: Rows) -> np.ndarray:
        """(rows, classes) probabilities, or values in the target's units."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write what was learnt into an existing folder, never as a pickle."""

    @abstractmethod
    def load(self, folder: Path, device: str) -> None:
        """Take up what `save` wrote, in place of `fit`."""

    def to_onnx(self, rows: "GraphRows") -> "Value":
        """Add `predict` to the rows' graph. It gives float64 of shape (rows, classes or 1)."""
        raise UnsupportedError("It has no ONNX form.")

    def contributions(self, rows: Rows) -> np.ndarray | None:
        """Exact Shapley values of a regression's output, if the model has a method of its own.

        There is one for each column of `rows.matrix()`, and last the base that they add to.
        """
        return None

    def explain(self, rows: Rows) -> dict[str, np.ndarray]:
        """The model's own account of its predictions, if any: the fields of `Account`."""
        return {}

    def effects(self, rows: Rows) -> Iterator[tuple[int, int | None, np.ndarray]]:
        """For an additive model: a column of `rows.matrix()`, a class if the task has any, and
        what that column alone adds to each row's score for that class."""
        return iter(())


def parse_arguments(kind: type[_Arguments], arguments: Mapping[str, Any]) -> _Arguments:
    """For a package that would ignore unknown arguments, or fail obscurely on wrong ones."""
    try:
        return kind.parse(arguments)
    except InputError as error:
        raise InputError("\n".join(f"model.{line}" for line in str(error).splitlines())) from None


def require_takes_weights(model: Model, name: str) -> None:
    if not _takes(model, "takes_weights"):
        raise UnsupportedError(
            f"{name} cannot train with weights, which dataset.weight, dataset.exposure, "
            "class_weight and sample_weight need."
        )


def require_heeds(model: Model, name: str) -> None:
    """Refuse an objective that the model would ignore."""
    loss = model.objective.loss
    if loss and not _takes(model, "takes_loss"):
        raise UnsupportedError(f"{name} cannot train with loss={loss}.")
    if model.objective.monotone and not _takes(model, "takes_monotone"):
        raise UnsupportedError(f"{name} cannot keep to monotone{' with this loss' * bool(loss)}.")


def _takes(model: Model, ability: str) -> bool:
    fitting = "fit", "fit_estimator", "boost"
    return vouches_for(type(model), *fitting, ability=ability) and getattr(model, ability)


def vouches_for(kind: type, *methods: str, ability: str = "takes_weights") -> bool:
    """Whether an `ability` was declared with these methods in view. It says nothing of a subclass
    that has replaced one since."""
    names = {ability, *methods}
    return ability in next(vars(c) for c in kind.__mro__ if names & vars(c).keys())


def refuse_idle(arguments: Collection[str], idle: Mapping[str, str]) -> None:
    """`idle` gives advice for each space-separated list of arguments that would be ignored."""
    for names, advice in idle.items():
        for name in filter(arguments.__contains__, names.split()):
            raise InputError(f"model.{name} would have no effect. {advice}")


def predict_with(estimator: Any, x: np.ndarray, schema: Schema) -> np.ndarray:
    """What `Model.predict` returns, from an estimator in scikit-learn's style."""
    if schema.task == "regression":
        return np.ravel(estimator.predict(x))
    return over_all_classes(estimator.predict_proba(x), estimator.classes_, schema.n_classes)


def over_all_classes(proba: np.ndarray, known: Sequence[int], n_classes: int) -> np.ndarray:
    """Add a column of zeros for each class that a model has never seen."""
    spread = np.zeros((len(proba), n_classes))
    spread[:, known] = proba
    return spread
