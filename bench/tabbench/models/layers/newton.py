"""The second-order objective of a boosting stage."""

import torch
from torch import Tensor


def loss_derivatives(scores: Tensor, targets: Tensor, output_dim: int) -> tuple[Tensor, Tensor]:
    """The task loss's gradient g and curvature s in each row's scores."""
    if output_dim == 1:
        return scores - targets, torch.ones_like(scores)
    p = scores.sigmoid() if output_dim == 2 else scores.softmax(dim=-1)
    return p - targets, p * (1 - p)


def newton_loss(step: Tensor, gradient: Tensor, curvature: Tensor) -> Tensor:
    """mean[s·(step + g/s)²] less its constant, so that nothing is divided by a vanishing s."""
    return (step * (curvature * step + 2 * gradient)).sum(dim=-1).mean()
