"""TabPFN, by Hollmann et al., Nature 637 (2025), through its makers' package."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub as hub
import tabpfn
import torch
from sklearn.base import is_classifier
from tabpfn import browser_auth

from tabbench.models.checkpoints import Checkpoint, WeightsError
from tabbench.models.in_context import (
    InContextClassifier,
    InContextEstimator,
    InContextRegressor,
    Limits,
    Release,
)
from tabbench.models.layers.checks import require_above_zero
from tabbench.models.pretrained import PretrainedModel

__all__ = ["TabPFN", "TabPFNClassifier", "TabPFNRegressor"]


class _Licensed(Checkpoint):
    """From v2.5 on, the makers ask each user to accept a licence before the first download."""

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
        Checkpoint("Prior-Labs/TabPFN-v2-clf", "tabpfn-v2-classifier-finetuned-zk73skhh.ckpt"),
        Checkpoint("Prior-Labs/TabPFN-v2-reg", "tabpfn-v2-regressor.ckpt"),
        Limits(rows=10_000, columns=500, classes=10),
    ),
    "v2.5": _pair("tabpfn_2_5", "v2.5", Limits(rows=50_000, columns=2000, classes=10)),
    "v2.6": _pair("tabpfn_2_6", "v2.6"),
    "v3": _pair("tabpfn_3", "v3"),
    "v3.5": Release(_V3_5, _V3_5),
}


@dataclass(kw_only=True, eq=False, repr=False)
class _TabPFN(InContextEstimator):
    title = "TabPFN"
    releases = RELEASES

    softmax_temperature: float | str = "auto"
    average_before_softmax: bool = False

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

    def stored_limits(self, package_estimator: Any) -> Limits:
        config = package_estimator.get_inference_config()
        return Limits(
            config.MAX_NUMBER_OF_SAMPLES,
            config.MAX_NUMBER_OF_FEATURES,
            config.MAX_NUMBER_OF_CLASSES,
        )


class TabPFNClassifier(InContextClassifier, _TabPFN):
    """`base_path` is a checkpoint or its folder. Without it, weights come from the Hub."""


class TabPFNRegressor(InContextRegressor, _TabPFN):
    """Takes the arguments of `TabPFNClassifier`, and predicts the mean."""


class TabPFN(PretrainedModel):
    classifier, regressor = TabPFNClassifier, TabPFNRegressor
