"""TabICL, by Qu et al., arXiv:2502.05564, through its makers' package."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import tabicl
from sklearn.base import is_classifier

from tabbench.models.base import refuse_idle
from tabbench.models.checkpoints import Checkpoint
from tabbench.models.in_context import (
    InContextClassifier,
    InContextEstimator,
    InContextRegressor,
    Limits,
    Release,
)
from tabbench.models.layers.checks import require_above_zero
from tabbench.models.pretrained import PretrainedModel

__all__ = ["TabICL", "TabICLClassifier", "TabICLRegressor"]


def _checkpoint(name: str) -> Checkpoint:
    return Checkpoint("jingang/TabICL", f"tabicl-{name}.ckpt")


# The package enforces no limit. Its makers report good results up to these sizes.
_LIMITS = Limits(rows=100_000, columns=2000)
RELEASES = {
    "v2": Release(
        _checkpoint("classifier-v2-20260212"), _checkpoint("regressor-v2-20260212"), _LIMITS
    ),
    "v1.1": Release(_checkpoint("classifier-v1.1-20250506"), None, _LIMITS),
    "v1": Release(_checkpoint("classifier-v1-20250208"), None, _LIMITS),
}
_CELLS_AT_ONCE = 2**19
_SCALINGS = ("none", "power", "quantile", "quantile_rtdl", "robust")


@dataclass(kw_only=True, eq=False, repr=False)
class _TabICL(InContextEstimator):
    """What both estimators share. The network reads category indices as plain numbers."""

    title = "TabICL"
    releases = RELEASES

    norm_methods: str | Sequence[str] = ("none", "power")
    outlier_threshold: float = 4.0
    softmax_temperature: float = 0.9

    @property
    def _scalings(self) -> list[str]:
        methods = self.norm_methods
        return list(methods) if isinstance(methods, list | tuple) else [str(methods)]

    def check_settings(self) -> None:
        super().check_settings()
        require_above_zero(
            outlier_threshold=self.outlier_threshold, softmax_temperature=self.softmax_temperature
        )
        if not self._scalings or not set(self._scalings) <= set(_SCALINGS):
            raise ValueError(
                f"norm_methods must be some of {', '.join(_SCALINGS)}, not {self.norm_methods!r}."
            )

    def fit(self, X: Any, y: Any) -> Self:
        super().fit(X, y)
        # On a CPU the package runs 8 passes side by side, however large each is.
        cells = len(self.context_) * self.n_features_in_
        self.estimator_.batch_size = min(8, max(1, _CELLS_AT_ONCE // cells))
        return self

    def make_package_estimator(self, **common: Any) -> Any:
        common |= {
            "norm_methods": self._scalings,
            "outlier_threshold": self.outlier_threshold,
            "allow_auto_download": False,
            # By default, each of these computes in 16 bits on a GPU once the table is large.
            "use_amp": False,
            "use_fa3": False,
        }
        if is_classifier(self):
            return tabicl.TabICLClassifier(**common, softmax_temperature=self.softmax_temperature)
        return tabicl.TabICLRegressor(**common)


class TabICLClassifier(InContextClassifier, _TabICL):
    """TabICL for classification.

    `base_path` is a checkpoint or its folder. Without it, weights come from the Hub.
    """


class TabICLRegressor(InContextRegressor, _TabICL):
    """TabICL for regression. Arguments as `TabICLClassifier`; `softmax_temperature` is unused."""


class TabICL(PretrainedModel):
    classifier, regressor = TabICLClassifier, TabICLRegressor

    def check(self) -> None:
        reason = "TabICL reads categories as numbers."
        refuse_idle(self.arguments, {"categorical_features_indices": reason})
        super().check()
