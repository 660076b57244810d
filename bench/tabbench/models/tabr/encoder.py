"""TabR's encoder, which queries and candidates share, and its residual blocks."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tabbench.models.layers.dropout import Dropout
from tabbench.models.layers.embeddings import NumericEmbeddings
from tabbench.models.retrieval import in_chunks


class Skip(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


def make_branch(
    d: int, d_hidden: int, activation: nn.Module, dropout0: float, dropout1: Any
) -> list[nn.Module]:
    expand, contract = nn.Linear(d, d_hidden), nn.Linear(d_hidden, d)
    return [expand, activation, Dropout(dropout0), contract, Dropout(dropout1)]


class RowEncoder(nn.Module):
    """Encodes a row as a state for the predictor, and a key for the neighbour search."""

    def __init__(
        self,
        d_in: int,
        d_num: int,
        num_embeddings: Mapping[str, Any] | None,
        d: int,
        blocks: Sequence[nn.Module],
        key_norm: nn.Module | None,
    ) -> None:
        super().__init__()
        self.d_in = d_in
        self.embeddings = NumericEmbeddings(d_in, d_num, num_embeddings)
        self.stem = nn.Linear(self.embeddings.d_out, d)
        self.blocks = nn.Sequential(*blocks)
        self.key_norm = key_norm or nn.Identity()
        self.key = nn.Linear(d, d)
        self._widest = max(self.embeddings.d_out, 2 * d)

    def forward(self, x: Tensor, n_states: int | None = None) -> tuple[Tensor, Tensor]:
        """The states of the first `n_states` rows, and the keys of all."""
        if self.blocks:
            states = self.blocks(in_chunks(self._project, x, self._widest))
            return states[:n_states], self.key(self.key_norm(states))
        return self._project(x[:n_states]), self.keys(x)

    def keys(self, x: Tensor) -> Tensor:
        if self.blocks:
            return in_chunks(lambda rows: self(rows)[1], x, self._widest)
        # With nothing between them, the two linear layers are one.
        return self._affine(x, self.key.weight @ self.stem.weight, self.key(self.stem.bias))

    def search_map(self) -> Callable[[Tensor], Tensor]:
        """Return a map from rows to points that are as far apart as their keys.

        Where it can, it uses fewer dimensions: for keys Mx + c with M = QR, the points are Rx.
        """
        if (
            self.blocks
            or self.stem.in_features >= self.stem.out_features
            or not self.stem.bias.is_cpu
        ):
            return self.keys
        triangle = torch.linalg.qr(self.key.weight @ self.stem.weight, mode="r").R
        return lambda x: self._affine(x, triangle, None)

    def _project(self, x: Tensor) -> Tensor:
        return self.stem(self.embeddings(x))

    def _affine(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return in_chunks(
            lambda rows: F.linear(self.embeddings(rows), weight, bias), x, self._widest
        )
