"""ProtoGate's gating network, which chooses columns for each row."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tabbench.models.layers.checks import choose, require_above_zero, require_positive
from tabbench.models.layers.dropout import Dropout
from tabbench.training.network import weighted

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "tanh": torch.tanh,
    "relu": F.relu,
    "leaky_relu": F.leaky_relu,
    "sigmoid": torch.sigmoid,
}


class GatingNet(nn.Module):
    """Gives each column of each row a gate in [0, 1]. `activation` is that of the hidden layers."""

    def __init__(
        self,
        input_dim: int,
        a: float = 1.0,
        sigma: float = 0.5,
        hidden_layer_list: Sequence[int] = (200,),
        activation: str = "tanh",
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        require_above_zero(a=a, sigma=sigma)
        for width in hidden_layer_list:
            require_positive(hidden_layer_list=width)
        self.a, self.sigma = a, sigma
        self.activation = choose("activation", activation, _ACTIVATIONS)
        self.dropout = Dropout(dropout)
        self.widths = [input_dim, *hidden_layer_list, input_dim]
        layers = [nn.Linear(*shape) for shape in pairwise(self.widths)]
        for layer in layers:
            nn.init.trunc_normal_(layer.weight, std=0.015, a=-0.03, b=0.03)
            nn.init.zeros_(layer.bias)
        self.layers = nn.ModuleList(layers)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The gated rows, the gates' means μ before noise and clipping, and the gates."""
        *hidden_layers, last = self.layers
        hidden = x
        for layer in hidden_layers:
            hidden = self.dropout(self.activation(layer(hidden)))
        mu = last(hidden).tanh()
        noisy = mu.add(torch.randn_like(mu), alpha=self.sigma) if self.training else mu
        gates = F.hardtanh(self.a * noisy, 0, 1)  # hard_sigmoid(2·a·noisy − 1)
        return gates * x, mu, gates

    @staticmethod
    def hard_sigmoid(x: Tensor) -> Tensor:
        return ((x + 1) / 2).clamp(0, 1)

    def expected_open_gates(self, mu: Tensor, weights: Tensor | None = None) -> Tensor:
        """The local penalty: how many of a row's noisy gates are above 0, on average."""
        leans = weighted(torch.erf(mu / (self.sigma * math.sqrt(2))), weights)
        return (mu.shape[1] + leans.sum() / len(mu)) / 2

    def first_layer_norm(self) -> Tensor:
        """The global penalty, which removes columns for all rows alike."""
        return self.get_parameter("layers.0.weight").abs().sum()
