"""The standard optimiser: AdamW, with Muon for the groups that ask for it."""

from collections import defaultdict
from collections.abc import Iterable
from inspect import unwrap
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

MUON_MOMENTUM = 0.95
_NEWTON_SCHULZ = 3.4445, -4.775, 2.0315


def orthogonalised(matrices: Tensor) -> Tensor:
    """Bring the singular values of (n, rows, columns) matrices near 1 (Jordan et al., 2024).

    PyTorch's own Muon takes one matrix at a time, in bfloat16, which most CPUs only emulate.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    a, b, c = _NEWTON_SCHULZ
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class AdamW(torch.optim.Optimizer):
    """AdamW on PyTorch's fused kernel, without the slow compiler import of PyTorch's class.

    A group with `muon` holds matrices, which step along their orthogonalised momentum.
    """

    add_param_group = unwrap(torch.optim.Optimizer.add_param_group)

    def __init__(self, groups: Iterable[dict[str, Any]], lr: float, weight_decay: float) -> None:
        shared = {"betas": (0.9, 0.999), "eps": 1e-8, "muon": False}
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay} | shared)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        with torch.enable_grad():
            loss = closure and closure()
        for group in self.param_groups:
            if moving := [p for p in group["params"] if p.grad is not None]:
                (self._muon if group["muon"] else self._adam)(moving, group)
        return loss

    def _adam(self, moving: list[Any], group: dict[str, Any]) -> None:
        states = [self.state[parameter] for parameter in moving]
        for parameter, state in zip(moving, states, strict=True):
            if not state:
                state["step"] = parameter.new_zeros((), dtype=torch.float32)
                state["exp_avg"], state["exp_avg_sq"] = map(torch.zeros_like, [parameter] * 2)
        means, squares, steps = (
            [state[name] for state in states] for name in ("exp_avg", "exp_avg_sq", "step")
        )
        adamw(
            *(moving, [parameter.grad for parameter in moving], means, squares, [], steps),
            **{name: group[name] for name in ("lr", "weight_decay", "eps")},
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            fused=True,
            amsgrad=False,
            maximize=False,
        )

    def _muon(self, moving: list[Any], group: dict[str, Any]) -> None:
        by_shape = defaultdict(list)
        for matrix in moving:
            state = self.state[matrix]
            if not state:
                state["momentum"] = torch.zeros_like(matrix)
            state["momentum"].lerp_(matrix.grad, 1 - MUON_MOMENTUM)
            by_shape[matrix.shape].append(matrix)
        for (n_out, n_in), alike in by_shape.items():
            ahead = [m.grad.lerp(self.state[m]["momentum"], MUON_MOMENTUM) for m in alike]
            rate = group["lr"] * max(1, n_out / n_in) ** 0.5
            for matrix, direction in zip(alike, orthogonalised(torch.stack(ahead)), strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"]).sub_(direction, alpha=rate)
