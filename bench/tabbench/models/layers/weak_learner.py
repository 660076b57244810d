"""GrowNet's weak learner, and a faster way through a chain of them."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tabbench.models.layers.dropout import Dropout
from tabbench.models.layers.stacked import default_init


class SettlingNorm(nn.BatchNorm1d):
    """Its running statistics start as a plain mean of the batches.

    On a small table a learner is frozen after a few steps, when PyTorch's would still be close
    to their initial 0 and 1, and the frozen learner unlike the one that was trained.
    """

    batches_seen = 0  # counted on the host, since reading the buffer would wait for the device

    def next_momentum(self) -> float:
        self.batches_seen += 1
        return max(0.1, 1 / self.batches_seen)

    def forward(self, input: Tensor) -> Tensor:
        if self.training:
            self.momentum = self.next_momentum()
        return super().forward(input)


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
            self.x_norm, self.h_norm = SettlingNorm(d_in), SettlingNorm(widths[-1])
        self.hidden = nn.Sequential()
        for a, b in pairwise(widths):
            between = nn.LeakyReLU(0.1), SettlingNorm(a), Dropout(dropout)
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
        for norm in norms:
            momentum = norm.next_momentum()
            norm.get_buffer("running_mean").lerp_(mean, momentum)
            norm.get_buffer("running_var").lerp_(unbiased, momentum)
    weights = torch.stack([learner.x_weight for learner in learners])
    scales = torch.stack([norm.weight for norm in norms])[:, None]
    shifts = torch.stack([norm.bias for norm in norms])[:, None]
    biases = torch.stack([learner.bias for learner in learners]) + (weights * shifts).sum(dim=-1)
    standardised = (x - mean) * (variance + norms[0].eps).rsqrt()
    projected = F.linear(standardised, (weights * scales).flatten(0, 1), biases.flatten())
    return projected.chunk(len(learners), dim=1)
