"""Quasi-hyperbolic Adam of Ma and Yarats, arXiv:1810.06801, with the settings of NODE's authors."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_BETAS = 0.95, 0.998
_MOMENTUM_SHARE = 0.7
_EPS = 1e-8


class QHAdam(torch.optim.Optimizer):
    """Adam whose step mixes the momentum with the fresh gradient. Weight decay is decoupled."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float = 0) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        with torch.enable_grad():
            loss = closure and closure()
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    self._update(parameter, parameter.grad, group["lr"], group["weight_decay"])
        return loss

    def _update(self, parameter: Tensor, grad: Tensor, lr: float, weight_decay: float) -> None:
        state = self.state[parameter]
        if not state:
            state.update(step=0, mean=torch.zeros_like(grad), square=torch.zeros_like(grad))
        state["step"] += 1
        # Both averages are kept with their bias already corrected.
        first, second = ((1 - beta) / (1 - beta ** state["step"]) for beta in _BETAS)
        mean = state["mean"].lerp_(grad, first)
        square = state["square"].mul_(1 - second).addcmul_(grad, grad, value=second)
        if weight_decay:
            parameter.mul_(1 - lr * weight_decay)
        scale = square.rsqrt().reciprocal_().add_(_EPS)
        parameter.addcdiv_(grad.lerp(mean, _MOMENTUM_SHARE), scale, value=-lr)
