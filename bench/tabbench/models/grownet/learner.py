"""GrowNet's weak learner, and helpers that train a chain of them faster."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tabbench.models.layers.dropout import Dropout
from tabbench.models.layers.stacked import default_init

_MOMENTUM = 0.1  # that of nn.BatchNorm1d


class WeakLearner(nn.Module):
    """A small MLP that gives a score and a hidden vector.

    A `chained` learner reads BatchNorm([x, h]), with h its predecessor's hidden vector. The norm
    and the first layer are kept as an x half and an h half, for `project_together`.
    """

    def __init__(
        self, d_in: int, widths: Sequence[int], d_out: int, dropout: float, chained: bool
    ) -> None:
        super().__init__()
        n_inputs = d_in + widths[-1] * chained
        self.x_weight = default_init(n_inputs, widths[0], d_in)
        self.bias = default_init(n_inputs, widths[0])
        if chained:
            self.h_weight = default_init(n_inputs, widths[0], widths[-1])
            self.x_norm, self.h_norm = nn.BatchNorm1d(d_in), nn.BatchNorm1d(widths[-1])
        self.hidden = nn.Sequential()
        for a, b in pairwise(widths):
            between = nn.LeakyReLU(0.1), nn.BatchNorm1d(a), Dropout(dropout)
            self.hidden += nn.Sequential(*between, nn.Linear(a, b))
        self.last_dropout = Dropout(dropout if len(widths) == 1 else 0.0)
        self.output = nn.Linear(widths[-1], d_out)

    def forward(self, x: Tensor, h: Tensor | None = None) -> tuple[Tensor, Tensor]:
        x = x if h is None else self.x_norm(x)
        return self.finish(F.linear(x, self.x_weight, self.bias), h)

    def finish(self, projected_x: Tensor, h: Tensor | None) -> tuple[Tensor, Tensor]:
        """The score (B, d_out) and the hidden vector, given the x half of the first layer."""
        first = projected_x if h is None else projected_x.addmm(self.h_norm(h), self.h_weight.T)
        h = self.hidden(first)
        return self.output(self.last_dropout(h.relu())), h


def project_together(learners: Sequence[WeakLearner], x: Tensor) -> tuple[Tensor, ...]:
    """The x half of the first layer of chained learners in training mode, as one product.

    All of them see the same batch statistics, so x is standardised once, and each norm's scale
    and shift are folded into the weights that follow it.
    """
    norms = [learner.x_norm for learner in learners]
    variance, mean = torch.var_mean(x, dim=0, correction=0)
    with torch.no_grad():
        unbiased = variance * len(x) / (len(x) - 1)
        for norm in (norm for norm in norms if norm.track_running_stats):
            norm.get_buffer("running_mean").lerp_(mean, _MOMENTUM)
            norm.get_buffer("running_var").lerp_(unbiased, _MOMENTUM)
    weights = torch.stack([learner.x_weight for learner in learners])
    scales = torch.stack([norm.weight for norm in norms])[:, None]
    shifts = torch.stack([norm.bias for norm in norms])[:, None]
    biases = torch.stack([learner.bias for learner in learners]) + (weights * shifts).sum(dim=-1)
    standardised = (x - mean) * (variance + norms[0].eps).rsqrt()
    projected = F.linear(standardised, (weights * scales).flatten(0, 1), biases.flatten())
    return projected.chunk(len(learners), dim=1)


@contextmanager
def untracked_norms(module: nn.Module) -> Iterator[None]:
    """Train the module in this context without the cost of updating running statistics."""
    module.train()
    norms = _norms_of(module)
    for norm in norms:
        norm.track_running_stats = False
    try:
        yield
    finally:
        for norm in norms:
            norm.track_running_stats = True


@contextmanager
def measuring_norms(module: nn.Module) -> Iterator[None]:
    """Within this, a forward pass sets the module's running statistics to those of its batch."""
    module.eval()
    norms = _norms_of(module)
    for norm in norms:
        norm.train().momentum = 1.0
    try:
        with torch.no_grad():
            yield
    finally:
        for norm in norms:
            norm.eval().momentum = _MOMENTUM


def _norms_of(module: nn.Module) -> list[nn.BatchNorm1d]:
    return [part for part in module.modules() if isinstance(part, nn.BatchNorm1d)]
