"""Adam for a network of many small tensors, where calling a kernel costs more than running it."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters


class PackedAdam(torch.optim.Optimizer):
    """Makes the parameters views of one vector, and updates that in one call.

    Each step must give every parameter a gradient.
    """

    def __init__(
        self, parameters: Iterable[Tensor], lr: float, weight_decay: float, *, decoupled: bool
    ) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})
        members = self.param_groups[0]["params"]
        self.vector = parameters_to_vector(members).detach()
        vector_to_parameters(self.vector, members)
        self.adam = torch.optim.Adam([self.vector], decoupled_weight_decay=decoupled, fused=True)

    def step(self, closure: Any = None) -> Any:
        loss = closure and closure()
        (group,) = self.param_groups
        self.vector.grad = torch.cat([member.grad.reshape(-1) for member in group["params"]])
        self.adam.param_groups[0].update(lr=group["lr"], weight_decay=group["weight_decay"])
        self.adam.step()
        return loss
