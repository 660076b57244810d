"""The tabular ResNet of Gorishniy et al., arXiv:2106.11959."""

from typing import Any, Self

from torch import Tensor, nn

from tabbench.data.encoded import Schema
from tabbench.models.layers.activations import Activation, geglu, get_activation, reglu
from tabbench.models.layers.checks import choose, require_positive
from tabbench.models.layers.dropout import Dropout
from tabbench.training.network import Network

__all__ = ["ResNet", "geglu", "reglu"]


class Block(nn.Module):
    def __init__(
        self,
        norm: nn.Module,
        d: int,
        d_hidden: int,
        activation: Activation,
        hidden_dropout: float,
        residual_dropout: float,
    ) -> None:
        super().__init__()
        self.norm = norm
        self.expand = nn.Linear(d, d_hidden * activation.inputs_per_output)
        self.activation = activation.function
        self.hidden_dropout = Dropout(hidden_dropout)
        self.contract = nn.Linear(d_hidden, d)
        self.residual_dropout = Dropout(residual_dropout)

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.hidden_dropout(self.activation(self.expand(self.norm(x))))
        return x + self.residual_dropout(self.contract(hidden))


class ResNet(Network):
    """A linear stem, prenormalised residual blocks and a head.

    Unlike in the paper, categories arrive encoded as numbers, not embedded.
    """

    static_step = True

    def __init__(
        self,
        d_in: int,
        d: int,
        d_hidden_factor: float,
        n_layers: int,
        activation: str,
        normalization: str,
        hidden_dropout: float,
        residual_dropout: float,
        d_out: int,
    ) -> None:
        super().__init__()
        require_positive(d=d, n_layers=n_layers)
        norms: dict[str, type[nn.Module]] = {"batchnorm": nn.BatchNorm1d, "layernorm": nn.LayerNorm}
        norm, act = choose("normalization", normalization, norms), get_activation(activation)
        d_hidden = int(d * d_hidden_factor)
        self.stem = nn.Linear(d_in, d)
        self.blocks = nn.Sequential(
            *(
                Block(norm(d), d, d_hidden, act, hidden_dropout, residual_dropout)
                for _ in range(n_layers)
            )
        )
        self.last_norm = norm(d)
        self.last_activation = act.ungated
        self.head = nn.Linear(d, d_out)

    @classmethod
    def from_schema(cls, schema: Schema, **settings: Any) -> Self:
        return cls(d_in=schema.numeric_width(), d_out=schema.d_out, **settings)

    def forward(self, x: Tensor, x_cat: Tensor | None = None) -> Tensor:
        x = self.blocks(self.stem(x))
        return self.head(self.last_activation(self.last_norm(x))).squeeze(-1)
