"""scikit-learn estimators over pretrained models, which read training rows instead of learning."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import Tags, _safe_indexing
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from tabbench.errors import InputError, UnsupportedError, suggest
from tabbench.models.foundation.checkpoints import Checkpoint, WeightsError
from tabbench.models.layers.checks import require_positive
from tabbench.training.device import resolve_device

_QUERY_CELLS = 2**17  # predicted at one time; each such chunk reads the context again
_AUTO_ROWS = 4096  # n_estimators=auto reads about this many training rows in all


@dataclass(frozen=True)
class Limits:
    rows: int
    columns: int
    classes: int | None = None


@dataclass(frozen=True)
class Release:
    """One version of a model. Without `limits`, they are read from its checkpoint."""

    classifier: Checkpoint
    regressor: Checkpoint | None
    limits: Limits | None = None


@dataclass(kw_only=True, eq=False, repr=False)
class InContextEstimator(BaseEstimator):
    """A pretrained model that predicts from a context of training rows.

    `fit` changes no weights: it picks the context rows and prepares them. The context holds at most
    `max_rows` rows, and never more than the model's own limit. `n_estimators` counts passes over
    differently shuffled and scaled views of it.
    """

    title: ClassVar[str]
    releases: ClassVar[dict[str, Release]]
    needs_float64: ClassVar[bool] = False

    device: str = "auto"
    base_path: str | Path | None = None
    version: str = "v2"
    n_estimators: int | Literal["auto"] = 8
    max_rows: int | None = None
    random_state: int | None = 0
    categorical_features_indices: Sequence[int] | None = None

    def make_package_estimator(self, **common: Any) -> Any:
        """The makers' estimator, given `model_path`, `device`, `n_estimators` and the seed."""
        raise NotImplementedError

    def fit_package_estimator(self, package_estimator: Any, X: Any, y: Any) -> Any:
        return package_estimator.fit(X, y)

    def chosen_settings(self) -> dict[str, Any]:
        """What `fit` has decided, as the settings that repeat it."""
        return {"random_state": self.random_state, "n_estimators": self.n_estimators_}

    def stored_limits(self, package_estimator: Any) -> Limits:
        raise NotImplementedError

    def check_settings(self) -> None:
        if self.n_estimators != "auto":
            require_positive(n_estimators=self.n_estimators)
        if self.max_rows is not None:
            require_positive(max_rows=self.max_rows)
        if self.version not in self.releases:
            hint = suggest(str(self.version), self.releases)
            raise ValueError(f"{self.title} has no version={self.version}. {hint}")

    def fit(self, X: Any, y: Any) -> Self:
        try:
            self.check_settings()
        except (TypeError, ValueError) as error:
            raise InputError(str(error)) from None
        X, y = X if hasattr(X, "shape") else np.asarray(X), column_or_1d(y)
        check_consistent_length(X, y)
        if X.ndim != 2:
            raise InputError(f"X must be (rows, columns), not {X.shape}.")
        n_classes = len(np.unique(y)) if is_classifier(self) else 0
        release = self.releases[self.version]
        checkpoint = release.classifier if n_classes else release.regressor
        if checkpoint is None:
            raise UnsupportedError(f"{self.title} {self.version} does not take regression tasks.")
        if release.limits:  # a task that is refused needs no download
            self._check_shape(release.limits, X.shape[1], n_classes)
        self.weights_ = checkpoint.locate(self.base_path)
        automatic = min(8, max(1, _AUTO_ROWS // max(1, len(y))))
        self.n_estimators_ = automatic if self.n_estimators == "auto" else self.n_estimators
        estimator = self.make_package_estimator(
            model_path=self.weights_,
            device=str(resolve_device(str(self.device), self.needs_float64)),
            n_estimators=self.n_estimators_,
            random_state=self.random_state,
        )
        try:
            limits = release.limits or self.stored_limits(estimator)
            self._check_shape(limits, X.shape[1], n_classes)
            size = min(limits.rows, self.max_rows or limits.rows)
            self.context_ = stratified_sample(y, size, bool(n_classes), self.random_state)
            rows = _safe_indexing(X, self.context_)
            self.estimator_ = self.fit_package_estimator(estimator, rows, y[self.context_])
        except Exception as error:
            if self.weights_.suffix == ".safetensors" or zipfile.is_zipfile(self.weights_):
                raise
            raise (WeightsError if self.base_path is None else InputError)(
                f"{self.weights_} is not a whole checkpoint. Replace it with {checkpoint.url}."
            ) from error
        self.n_features_in_ = X.shape[1]
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _check_shape(self, limits: Limits, n_columns: int, n_classes: int) -> None:
        counts = {"columns": (n_columns, limits.columns), "classes": (n_classes, limits.classes)}
        for things, (count, limit) in counts.items():
            if limit is not None and count > limit:
                raise UnsupportedError(
                    f"{self.title} {self.version} takes at most {limit:,} {things}, "
                    f"and this table has {count:,}."
                )

    def _in_chunks(self, method: str, X: Any) -> np.ndarray:
        check_is_fitted(self, "estimator_")
        X = X if hasattr(X, "shape") else np.asarray(X)
        size = max(len(self.context_), _QUERY_CELLS // max(16, self.n_features_in_))
        starts = range(0, max(1, len(X)), size)
        chunks = (_safe_indexing(X, slice(start, start + size)) for start in starts)
        return np.concatenate([getattr(self.estimator_, method)(chunk) for chunk in chunks])


class InContextClassifier(ClassifierMixin, InContextEstimator):
    @property
    def classes_(self) -> np.ndarray:
        return self.estimator_.classes_

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._in_chunks("predict_proba", X)

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


class InContextRegressor(RegressorMixin, InContextEstimator):
    def predict(self, X: Any) -> np.ndarray:
        return self._in_chunks("predict", X)


def stratified_sample(y: np.ndarray, size: int, has_classes: bool, seed: int | None) -> np.ndarray:
    """The sorted positions of up to `size` rows whose targets are spread like all of `y`.

    Rows are lined up by target and one is drawn from each of equally long stretches. Every
    class gets a row beforehand, so that a rare one can still be predicted.
    """
    if len(y) <= size:
        return np.arange(len(y))
    random = np.random.default_rng(seed)
    shuffled = random.permutation(len(y))
    lined_up = shuffled[np.argsort(y[shuffled], kind="stable")]
    firsts = np.unique(y[lined_up], return_index=True)[1] if has_classes else np.empty(0, int)
    if len(firsts) > size:
        raise InputError(f"max_rows={size} cannot hold a row of each of {len(firsts)} classes.")
    rest = np.delete(lined_up, firsts)
    edges = np.linspace(0, len(rest), size - len(firsts) + 1).astype(int)
    return np.sort(np.concatenate([lined_up[firsts], rest[random.integers(edges[:-1], edges[1:])]]))
