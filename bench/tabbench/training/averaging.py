"""A running average of a network's weights, to validate and save in place of the trained ones."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn


class RunningAverage:
    """An exponential moving average of the weights over about `steps` steps.

    Early on it spans only a third of the steps so far, so that it soon forgets the random start.
    """

    def __init__(self, network: nn.Module, steps: float) -> None:
        # Average batch norms' statistics too, to match the weights. Other buffers are not learnt.
        statistics = [buffer for name, buffer in network.named_buffers() if "running_" in name]
        self.live = [*network.parameters(), *statistics]
        self.mean = [tensor.detach().clone() for tensor in self.live]
        self.steps, self.taken = max(steps, 1), 0

    @torch.no_grad()
    def update(self) -> None:
        torch._foreach_lerp_(self.mean, self.live, 1 / min(self.steps, 1 + self.taken / 3))
        self.taken += 1

    @contextmanager
    def in_place(self) -> Iterator[None]:
        trained = [tensor.detach().clone() for tensor in self.live]
        self._assign(self.mean)
        try:
            yield
        finally:
            self._assign(trained)

    @torch.no_grad()
    def _assign(self, values: list[torch.Tensor]) -> None:
        torch._foreach_copy_(self.live, values)
