"""The FT-Transformer's feature tokenizer."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tabbench.models.layers.categorical import CategoricalEmbeddings


class Tokenizer(nn.Module):
    """Turns a row into tokens: CLS if `cls`, then one per numerical and categorical column."""

    def __init__(
        self,
        d_numerical: int,
        categories: Sequence[int] | None,
        d_token: int,
        bias: bool,
        cls: bool = True,
    ) -> None:
        super().__init__()
        n_columns = d_numerical + len(categories or ())

        def vectors(count: int) -> nn.Parameter:
            return nn.Parameter(torch.empty(count, d_token).uniform_(-1, 1) * d_token**-0.5)

        self.n_tokens = cls + n_columns
        self.n_vectors = cls + d_numerical + sum(categories or ()) + self.n_tokens
        self.cls = vectors(int(cls))
        self.weight = vectors(d_numerical) if d_numerical else None
        self.embeddings = CategoricalEmbeddings(categories, d_token) if categories else None
        self.bias = vectors(n_columns) if bias else None

    def forward(self, x_num: Tensor | None, x_cat: Tensor | None = None) -> Tensor:
        parts = []
        if self.weight is not None and x_num is not None:
            parts.append(x_num[..., None] * self.weight)
        if self.embeddings is not None and x_cat is not None:
            parts.append(self.embeddings(x_cat))
        n_columns = self.n_tokens - len(self.cls)
        if sum(part.shape[1] for part in parts) != n_columns:
            raise ValueError(f"x_num and x_cat must hold {n_columns} columns in all.")
        tokens = torch.cat([self.cls.expand(parts[0].shape[0], -1, -1), *parts], dim=1)
        return tokens if self.bias is None else tokens.add_(self._biases())

    def is_smaller(self, tokens: Tensor) -> bool:
        """Whether `projected` saves work on this batch. On a GPU it would only add launches."""
        if torch.jit.is_tracing():  # an exported model takes batches of any size
            return False
        return tokens.is_cpu and 2 * self.n_vectors < tokens.shape[:2].numel()

    def projected(
        self, x_num: Tensor | None, x_cat: Tensor | None, maps: Sequence[nn.Linear]
    ) -> list[Tensor]:
        """Apply each of `maps` to the tokens, by mapping only the learned vectors.

        A token is the sum of two learned vectors. One is its column's bias. The other is the CLS
        vector, its category's vector, or its column's vector times its value.
        """
        present = x_cat if x_num is None else x_num
        assert present is not None
        vectors: list[Tensor] = [self.cls]
        first_num = len(self.cls)
        first_cat = first_num + (0 if self.weight is None else len(self.weight))
        index = torch.arange(self.n_tokens)[:, None].repeat(len(present), 1, 2)
        factors = self.cls.new_ones(index.shape)
        if self.weight is not None and x_num is not None:
            vectors.append(self.weight)
            factors[:, first_num:first_cat, 1] = x_num
        if self.embeddings is not None and x_cat is not None:
            vectors.append(self.embeddings.weight)
            index[:, first_cat:, 1] = x_cat + self.embeddings.offsets + first_cat
        index[..., 1] += self.n_tokens  # the biases come first in each table
        own, biases = torch.cat(vectors), self._biases()
        tables = (torch.cat([f(biases), F.linear(own, f.weight)]).to(own.dtype) for f in maps)
        return [
            F.embedding_bag(
                index.view(-1, 2), table, mode="sum", per_sample_weights=factors.view(-1, 2)
            ).unflatten(0, index.shape[:2])
            for table in tables
        ]

    def _biases(self) -> Tensor:
        """Return each token's bias. That of CLS is zero."""
        if self.bias is None:
            return self.cls.new_zeros(self.n_tokens, self.cls.shape[1])
        return F.pad(self.bias, (0, 0, len(self.cls), 0))
