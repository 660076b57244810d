"""Fitting an EBM with its makers' package, `interpret-core`."""

import math
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path
from typing import Any, Literal
from unittest.mock import patch

import numpy as np
from interpret import develop
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from scipy.special import softmax

from tabbench.data.encoded import Rows
from tabbench.errors import InputError
from tabbench.models.base import Model, over_all_classes, parse_arguments
from tabbench.models.ebm.terms import Term, load_terms, mean_of, save_terms, terms_of
from tabbench.specs.base import Spec
from tabbench.training.context import Context
from tabbench.training.limits import starting_in_time
from tabbench.training.stopping import History

_TERMS_FILE, _CLASSES_FILE = "terms.safetensors", "classes.npy"


class _Arguments(Spec):
    """The EBM's arguments.

    All but the first four go to the package, which resolves `auto` by the task.
    """

    outer_bags: PositiveInt
    pairs_per_column: NonNegativeFloat | Literal["auto"]
    max_pairs: NonNegativeInt
    pairs_up_to: NonNegativeInt
    learning_rate: PositiveFloat | Literal["auto"]
    max_rounds: PositiveInt
    early_stopping_rounds: NonNegativeInt
    validation_size: float = Field(ge=0, lt=1)
    smoothing_rounds: NonNegativeInt | Literal["auto"]
    interaction_smoothing_rounds: NonNegativeInt | Literal["auto"]
    max_bins: int = Field(ge=4)
    max_interaction_bins: int = Field(ge=4)
    max_leaves: int = Field(ge=2)
    min_samples_leaf: PositiveInt
    min_hessian: NonNegativeFloat | Literal["auto"]
    gain_scale: PositiveFloat
    min_cat_samples: PositiveInt
    cat_smooth: PositiveFloat
    missing: Literal["separate", "low", "high", "gain"]


class EBM(Model):
    """A sum of functions of single columns and of pairs, averaged over `outer_bags` fits.

    Each fit stops on its own share of the training rows. The package fits its intercept to the
    rows that it stops on, so our validation rows would not stay held out.
    """

    takes_weights = True
    terms: list[Term]

    def check(self) -> None:
        parse_arguments(_Arguments, self.arguments)

    def fit(self, train: Rows, val: Rows, context: Context) -> History:
        arguments = parse_arguments(_Arguments, self.arguments)
        if train.weights is not None:
            train = train.take(train.weights > 0)  # the package refuses a weight of 0
        x, y = train.matrix().astype(np.float64), train.y
        self.classes = np.unique(y) if self.schema.n_classes else np.empty(0, np.int64)
        if len(self.classes) == 1:
            raise InputError("Only one class has training rows with a weight above zero.")
        cardinalities = dict(enumerate(self.schema.cat_cardinalities, start=self.schema.n_num))
        seeds = np.random.default_rng(context.seed).integers(2**31, size=arguments.outer_bags)
        bags: list[list[Term]] = []
        with _package_settings(), starting_in_time(context.deadline, lambda: bags):
            for seed in seeds.tolist():
                roles = _roles(train, arguments.validation_size, seed)
                machine = self._machine(arguments, seed, context).fit(x, y, train.weights, roles)
                is_late = context.out_of_time
                if not (is_late and bags):  # a fit that was cut short would weaken the average
                    bags.append(terms_of(machine, cardinalities))
                if is_late:
                    break
        self.terms = mean_of(bags)
        self.details["pairs"] = sum(len(term.columns) == 2 for term in self.terms)
        return History(time_limit_reached=is_late)

    def predict(self, rows: Rows) -> np.ndarray:
        x = rows.matrix()
        scores: Any = sum(term(x) for term in self.terms)
        if not self.schema.n_classes:
            return scores[:, 0]
        logits = np.pad(scores, [(0, 0), (1, 0)]) if len(self.classes) == 2 else scores
        return over_all_classes(softmax(logits, 1), self.classes.tolist(), self.schema.n_classes)

    def explain(self, rows: Rows) -> dict[str, np.ndarray]:
        """Give each column the size of its terms. A pair's term is split between its columns."""
        x = rows.matrix()
        importance = np.zeros(x.shape)
        for term in (term for term in self.terms if term.columns):
            size = np.abs(term(x)).mean(axis=1, keepdims=True)
            importance[:, term.columns] += size / len(term.columns)
        return {"importance": importance}

    def effects(self, rows: Rows) -> Iterator[tuple[int, int | None, np.ndarray]]:
        x = rows.matrix()
        outputs = self.classes[len(self.classes) == 2 :].tolist() or [None]
        for term in (term for term in self.terms if len(term.columns) == 1):
            for output, effect in zip(outputs, term(x).T, strict=True):
                yield term.columns[0], output, effect

    def save(self, folder: Path) -> None:
        save_terms(self.terms, folder / _TERMS_FILE)
        np.save(folder / _CLASSES_FILE, self.classes)

    def load(self, folder: Path, device: str) -> None:
        self.terms, self.classes = load_terms(folder / _TERMS_FILE), np.load(folder / _CLASSES_FILE)

    def _machine(self, arguments: _Arguments, seed: int, context: Context) -> Any:
        n_num, n_cat = self.schema.n_num, len(self.schema.cat_cardinalities)
        is_regression = self.schema.task == "regression"
        automatic, given = 5 if is_regression else 3, arguments.pairs_per_column
        wanted = math.ceil((n_num + n_cat) * (automatic if given == "auto" else given))
        has_pairs = 1 < n_num + n_cat <= arguments.pairs_up_to
        theirs = arguments.model_dump(
            exclude={"outer_bags", "pairs_per_column", "max_pairs", "pairs_up_to"}
        )
        return (ExplainableBoostingRegressor if is_regression else ExplainableBoostingClassifier)(
            **{name: value for name, value in theirs.items() if value != "auto"},
            feature_types=["continuous"] * n_num + ["nominal"] * n_cat,
            interactions=min(wanted, arguments.max_pairs) if has_pairs else 0,
            callback=(lambda *_: context.out_of_time) if context.deadline < math.inf else None,
            outer_bags=1,
            n_jobs=1,
            random_state=seed,
        )


def _roles(train: Rows, share: float, seed: int) -> np.ndarray | None:
    """Mark training rows 1 and early-stopping rows -1, if groups or times must decide that.

    Otherwise return None, and the package draws its own stratified sample.
    """
    if not share or (train.groups is None and train.times is None):
        return None
    return np.where(train.set_aside(share, seed), -1, 1).astype(np.int8)[:, None]


class _OwnSharedMemory(ExitStack):
    """Replaces the package's shared-memory manager, whose process a worker may not start."""

    def SharedMemory(self, size: int) -> SharedMemory:
        block = SharedMemory(create=True, size=size)
        self.callback(block.unlink)
        return block


@contextmanager
def _package_settings() -> Iterator[None]:
    with (
        # With acceleration, it computes in 32 bits on processors with AVX2, and in 64 on others.
        patch.dict(develop._develop_options, acceleration=0),
        patch("interpret.glassbox._ebm._ebm.SharedMemoryManager", _OwnSharedMemory),
        warnings.catch_warnings(),
    ):
        for about_its_plots in ("Missing values detected", "For multiclass we cannot"):
            warnings.filterwarnings("ignore", about_its_plots)
        yield
