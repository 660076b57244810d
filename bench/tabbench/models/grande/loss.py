"""GRANDE's loss, with its three optional ways to weight rows."""

import torch
from torch import Tensor, nn

from tabbench.models.layers.checks import require_flag, require_not_negative
from tabbench.training.network import task_loss, weighted


class Loss(nn.Module):
    """GRANDE's loss. `class_weights` and `focal` apply only to classification."""

    balance: Tensor | None

    def __init__(self, class_weights: bool, focal: bool, temperature: float) -> None:
        super().__init__()
        require_flag(class_weights=class_weights, focal_loss=focal)
        require_not_negative(loss_temperature=temperature)
        self.class_weights, self.focal, self.temperature = class_weights, focal, temperature
        self.register_buffer("balance", None, persistent=False)

    def count_classes(self, y: Tensor, n_classes: int, weights: Tensor | None = None) -> None:
        if self.class_weights and not y.is_floating_point():
            each = torch.ones_like(y) if weights is None else weights
            counts = each.new_zeros(n_classes).index_add_(0, y, each)
            self.balance = len(y) / (n_classes * counts.where(counts > 0, 1))

    def forward(self, output: Tensor, y: Tensor, weights: Tensor | None = None) -> Tensor:
        losses = task_loss(output, y, reduction="none")
        if self.focal and not y.is_floating_point():
            losses = losses * (-losses).expm1().square()
        if self.temperature:
            capped = losses.detach().clamp(max=self.temperature)
            losses = losses * (capped / (self.temperature + 1)).exp()
        losses = weighted(losses, weights)
        return (losses if self.balance is None else losses * self.balance[y]).mean()
