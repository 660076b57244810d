"""TabPFN, by Hollmann et al., Nature 637 (2025), through its makers' package."""

import math
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub as hub
import tabpfn
import torch
from sklearn.base import is_classifier
from tabpfn import browser_auth

from tabbench.models.foundation.checkpoints import Checkpoint, WeightsError
from tabbench.models.foundation.in_context import (
    InContextClassifier,
    InContextEstimator,
    InContextRegressor,
    Limits,
    Release,
)
from tabbench.models.foundation.local_weights import tabpfn_folder
from tabbench.models.foundation.pretrained import PretrainedModel
from tabbench.models.layers.checks import require_above_zero

__all__ = ["TabPFN", "TabPFNClassifier", "TabPFNRegressor"]


class _Shared(Checkpoint):
    """A checkpoint that the makers' package may have downloaded already."""

    def on_this_machine(self) -> Path | None:
        theirs = tabpfn_folder().absolute() / self.filename
        return super().on_this_machine() or (theirs if theirs.is_file() else None)


class _Licensed(_Shared):
    """A checkpoint whose licence must be accepted before the first download, as from v2.5 on."""

    def download(self) -> Path:
        if not hub.constants.HF_HUB_OFFLINE:  # in which case nothing is downloaded
            try:
                browser_auth.ensure_license_accepted(self.repository.partition("/")[2])
            except Exception as error:  # besides its own, the package lets network errors through
                raise WeightsError(
                    f"{self.filename} is downloaded only once its licence is accepted. "
                    f"model.version=v2 needs no such step.\n{error}"
                ) from error
        return super().download()


def _pair(repository: str, version: str, limits: Limits | None = None) -> Release:
    classifier, regressor = (
        _Licensed(f"Prior-Labs/{repository}", f"tabpfn-{version}-{kind}-{version}_default.ckpt")
        for kind in ("classifier", "regressor")
    )
    return Release(classifier, regressor, limits)


_V3_5 = _Licensed("Prior-Labs/tabpfn_3_5", "tabpfn-v3.5-20260909.safetensors")
# Only v2 may be used commercially, so it is our default although the package has newer ones.
RELEASES = {
    "v2": Release(
        _Shared("Prior-Labs/TabPFN-v2-clf", "tabpfn-v2-classifier-finetuned-zk73skhh.ckpt"),
        _Shared("Prior-Labs/TabPFN-v2-reg", "tabpfn-v2-regressor.ckpt"),
        Limits(rows=10_000, columns=500, classes=10),
    ),
    "v2.5": _pair("tabpfn_2_5", "v2.5", Limits(rows=50_000, columns=2000, classes=10)),
    "v2.6": _pair("tabpfn_2_6", "v2.6"),
    "v3": _pair("tabpfn_3", "v3"),
    "v3.5": Release(_V3_5, _V3_5),
}


@dataclass(kw_only=True, eq=False, repr=False)
class _TabPFN(InContextEstimator):
    """One pass reads at most 500 columns, including those that TabPFN derives from ours.

    `n_estimators=auto` makes enough passes to read every column. With `balance_columns`, the
    passes take the columns in turn. Otherwise the checkpoint decides, and may draw them at random.
    """

    title = "TabPFN"
    releases = RELEASES

    softmax_temperature: float | str = "auto"
    average_before_softmax: bool = False
    balance_columns: bool = False

    def check_settings(self) -> None:
        super().check_settings()
        if self.softmax_temperature != "auto":
            require_above_zero(softmax_temperature=self.softmax_temperature)

    def make_package_estimator(self, **common: Any) -> Any:
        kind: Any = tabpfn.TabPFNClassifier if is_classifier(self) else tabpfn.TabPFNRegressor
        return kind(
            **common,
            categorical_features_indices=self.categorical_features_indices,
            softmax_temperature=self.softmax_temperature,
            average_before_softmax=self.average_before_softmax,
            ignore_pretraining_limits=True,  # we keep them ourselves, and alike on every device
            inference_precision=torch.float32,  # left open, it is 16 bits on GPUs and some CPUs
        )

    def fit_package_estimator(self, package_estimator: Any, X: Any, y: Any) -> Any:
        self.balance_columns_ = self.balance_columns
        while True:
            if self.balance_columns_:
                package_estimator.inference_config = {"FEATURE_SUBSAMPLING_METHOD": "balanced"}
            with warnings.catch_warnings():
                if self.n_estimators == "auto":  # more passes follow
                    warnings.filterwarnings("ignore", r"Running \d+ estimators covers at most")
                package_estimator.set_params(n_estimators=self.n_estimators_).fit(X, y)
            # Only a fit shows how many of our columns have room in a pass.
            if self.n_estimators != "auto" or not (needed := _passes_needed(package_estimator)):
                return package_estimator
            fewest = self.n_estimators_ + 1 if self.balance_columns_ else self.n_estimators_
            self.n_estimators_, self.balance_columns_ = max(needed, fewest), True

    def chosen_settings(self) -> dict[str, Any]:
        return super().chosen_settings() | {"balance_columns": self.balance_columns_}

    def stored_limits(self, package_estimator: Any) -> Limits:
        config = package_estimator.get_inference_config()
        return Limits(
            config.MAX_NUMBER_OF_SAMPLES,
            config.MAX_NUMBER_OF_FEATURES,
            config.MAX_NUMBER_OF_CLASSES,
        )


def _passes_needed(fitted: Any) -> int | None:
    """An estimate of the passes that would read every column. None if the present ones do."""
    preprocessor = getattr(fitted, "ensemble_preprocessor_", None)  # a constant target has none
    if preprocessor is None:
        return None
    read, n_columns = (
        preprocessor.subsample_feature_indices,
        preprocessor.feature_schema.num_columns,
    )
    if any(columns is None for columns in read) or len(set().union(*read)) == n_columns:
        return None
    return math.ceil(n_columns * len(read) / sum(map(len, read)))


class TabPFNClassifier(InContextClassifier, _TabPFN):
    """TabPFN for classification.

    `base_path` is a checkpoint or its folder. Without it, weights come from a cache or the Hub.
    """


class TabPFNRegressor(InContextRegressor, _TabPFN):
    """Takes the arguments of `TabPFNClassifier`, and predicts the mean."""


class TabPFN(PretrainedModel):
    classifier, regressor = TabPFNClassifier, TabPFNRegressor
