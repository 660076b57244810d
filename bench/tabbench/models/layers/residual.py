"""The wiring of a transformer's sub-layers."""

from torch import Tensor, nn

from tabbench.models.layers.dropout import Dropout


class Residual(nn.Module):
    """A skip connection with its LayerNorm before the branch or after the sum.

    The branch reads `enter(x)`, and `leave(x, branch)` is the result. The very first sub-layer
    of a prenormalised stack has no norm: it would erase the size of each column's value.
    """

    def __init__(self, d: int, dropout: float, prenormalization: bool, first: bool = False) -> None:
        super().__init__()
        self.before = nn.LayerNorm(d) if prenormalization and not first else nn.Identity()
        self.after = nn.Identity() if prenormalization else nn.LayerNorm(d)
        self.dropout = Dropout(dropout)

    def enter(self, x: Tensor) -> Tensor:
        return self.before(x)

    def leave(self, x: Tensor, branch: Tensor) -> Tensor:
        return self.after(x + self.dropout(branch))
