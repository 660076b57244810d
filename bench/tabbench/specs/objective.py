"""What a model is asked to learn, beyond the usual: a loss, and directions for some columns."""

from dataclasses import dataclass
from typing import Literal

from tabbench.stats.metrics import METRICS, Metric

Loss = Literal["poisson", "gamma", "tweedie", "quantile"]
LARGEST_EXPONENT = 30  # under a log link, so that a wild input gives a finite prediction


@dataclass(frozen=True)
class Objective:
    """The settings `loss`, `loss_power`, `quantile`, `monotone` and `derived.seasons`."""

    loss: Loss | None = None
    loss_power: float = 1.5
    quantile: float = 0.5
    monotone: tuple[tuple[str, int], ...] = ()
    has_seasons: bool = True

    @property
    def has_log_link(self) -> bool:
        """Whether a model computes the logarithm of its prediction."""
        return self.loss in ("poisson", "gamma", "tweedie")

    @property
    def power(self) -> float:
        """The Tweedie power p: c times the target has c ** (2 − p) times the loss."""
        return {None: 0, "poisson": 1, "quantile": 1, "gamma": 2}.get(self.loss, self.loss_power)

    @property
    def metric_name(self) -> str | None:
        """The metric that the loss lowers."""
        return self.loss and ("pinball" if self.loss == "quantile" else f"{self.loss}_deviance")

    def metric(self, name: str) -> Metric:
        """A built-in metric, at this quantile or power if it has one."""
        parameter = {"pinball": self.quantile, "tweedie_deviance": self.loss_power}.get(name)
        return METRICS[name].with_parameter(parameter)
