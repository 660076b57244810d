"""Muon for a pack's blocks and AdamW for the rest, at each member's own rates."""

from typing import Any

import torch
from torch import Tensor

from tabbench.models.tabpack.pack import Pack, subset
from tabbench.training.optimizers import MUON_MOMENTUM, AdamW, orthogonalised

_BETAS = 0.9, 0.999


class PackOptimizer(AdamW):
    def __init__(self, pack: Pack) -> None:
        learnt = {name: tensor for name, tensor in pack.items() if tensor.requires_grad}
        super().__init__([{"params": list(learnt.values())}], lr=0, weight_decay=0)
        self.pack, self.steps = pack, 0
        self.means = {name: torch.zeros_like(tensor) for name, tensor in learnt.items()}
        self.squares = {n: torch.zeros_like(t) for n, t in learnt.items() if not _is_block(n)}

    def keep(self, kept: Tensor) -> None:
        """Keep the members where `kept` is true, and drop the others."""
        self.pack, self.means, self.squares = (
            subset(tensors, kept) for tensors in (self.pack, self.means, self.squares)
        )
        self.param_groups[0]["params"] = [self.pack[name] for name in self.means]

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        self.steps += 1
        for name in self.means:
            tensor = self.pack[name]
            if tensor.grad is None or not tensor.numel():
                continue
            rate = self.pack["muon_lr" if _is_block(name) else "lr"][: len(tensor)]
            if _is_block(name) or name == "head":
                tensor.mul_(1 - rate * self.pack["weight_decay"][: len(tensor)])
            direction = self._muon_direction if _is_block(name) else self._adam_direction
            tensor.addcmul_(direction(name, tensor.grad), rate, value=-1)

    def _muon_direction(self, name: str, gradient: Tensor) -> Tensor:
        momentum = self.means[name].lerp_(gradient, 1 - MUON_MOMENTUM)
        _, n_in, n_out = gradient.shape
        return orthogonalised(gradient.lerp(momentum, MUON_MOMENTUM)) * max(1, n_out / n_in) ** 0.5

    def _adam_direction(self, name: str, gradient: Tensor) -> Tensor:
        first, second = _BETAS
        mean = self.means[name].lerp_(gradient, 1 - first) / (1 - first**self.steps)
        square = self.squares[name].lerp_(gradient.square(), 1 - second) / (1 - second**self.steps)
        return mean.div_(square.sqrt_().add_(1e-8))


def _is_block(name: str) -> bool:
    return name.startswith("weight") and name != "weight_decay"
