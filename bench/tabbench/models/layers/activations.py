"""The activations of ResNet and FT-Transformer, plain and gated."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor
from torch.nn import functional as F

from tabbench.models.layers.checks import choose


def reglu(x: Tensor) -> Tensor:
    values, gates = _halves(x)
    return values * F.relu(gates)


def geglu(x: Tensor) -> Tensor:
    values, gates = _halves(x)
    return values * F.gelu(gates)


def _halves(x: Tensor) -> tuple[Tensor, ...]:
    if x.shape[-1] % 2:
        raise ValueError(f"A gated activation needs an even last axis, not {x.shape[-1]}.")
    return x.chunk(2, dim=-1)


class Activation(NamedTuple):
    function: Callable[[Tensor], Tensor]
    ungated: Callable[[Tensor], Tensor]
    inputs_per_output: int


def get_activation(name: str) -> Activation:
    options = {
        "relu": Activation(F.relu, F.relu, 1),
        "gelu": Activation(F.gelu, F.gelu, 1),
        "reglu": Activation(reglu, F.relu, 2),
        "geglu": Activation(geglu, F.gelu, 2),
    }
    return choose("activation", name, options)
