"""TabNet's encoder: decision steps that each attend to a few columns."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tabbench.models.layers.categorical import CategoricalEmbeddings
from tabbench.models.layers.checks import (
    choose,
    require_above_zero,
    require_count,
    require_positive,
)
from tabbench.models.layers.sparse import entmax15, sparsemax
from tabbench.models.tabnet.ghost import GhostBatchNorm, project, to_blocks


def linear_weight(d_in: int, d_out: int, gain: float = 1) -> nn.Parameter:
    """Draw a normal weight matrix with variance gain / √d_in, as DreamQuark's port does."""
    return nn.Parameter(torch.randn(d_out, d_in) * math.sqrt(gain / math.sqrt(d_in)))


class FeatureTransformers(nn.Module):
    """`count` chains of GLU layers. The first layers share their weights but not their norms."""

    def __init__(
        self, count: int, d_in: int, width: int, n_shared: int, n_independent: int, momentum: float
    ) -> None:
        super().__init__()
        require_count(n_shared=n_shared, n_independent=n_independent)
        depth = n_shared + n_independent
        if not depth:
            raise ValueError("n_shared and n_independent must add up to at least one layer.")

        def weights(layers: range) -> nn.ParameterList:
            return nn.ParameterList(
                linear_weight(width if i else d_in, 2 * width, 2) for i in layers
            )

        self.shared = weights(range(n_shared))
        self.own = nn.ModuleList(weights(range(n_shared, depth)) for _ in range(count))
        self.norms = nn.ModuleList(
            nn.ModuleList(GhostBatchNorm(2 * width, momentum) for _ in range(depth))
            for _ in range(count)
        )

    def forward(self, block: Tensor, chain: int) -> Tensor:
        weights = [*self.shared.parameters(), *self.own[chain].parameters()]
        for layer, (weight, norm) in enumerate(
            zip(weights, self.norms[chain].children(), strict=True)
        ):
            gated = F.glu(norm(project(weight, block)), dim=1)
            block = gated.add_(block).mul_(math.sqrt(0.5)) if layer else gated
        return block


class Steps(NamedTuple):
    """Each step's decision and mask for one block."""

    decisions: list[Tensor]  # (ghost batches, n_d, rows), after the ReLU
    masks: list[Tensor]  # (ghost batches, columns, rows)


class Encoder(nn.Module):
    """TabNet's encoder. Its masks have an entry for each column of `x_num`, then of `x_cat`."""

    column_of: Tensor
    share: Tensor

    def __init__(
        self,
        n_num: int,
        cat_dims: Sequence[int] = (),
        *,
        n_d: int = 8,
        n_a: int = 8,
        n_steps: int = 3,
        gamma: float = 1.3,
        n_independent: int = 2,
        n_shared: int = 2,
        cat_emb_dim: int = 1,
        virtual_batch_size: int = 128,
        momentum: float = 0.02,
        mask_type: str = "sparsemax",
    ) -> None:
        super().__init__()
        require_positive(n_d=n_d, n_a=n_a, n_steps=n_steps, cat_emb_dim=cat_emb_dim)
        require_positive(virtual_batch_size=virtual_batch_size)
        if virtual_batch_size < 2:
            raise ValueError("virtual_batch_size must be at least 2: one row has no variance.")
        require_above_zero(momentum=momentum, gamma=gamma)
        if momentum > 1:
            raise ValueError(f"momentum must be at most 1, not {momentum!r}.")
        if gamma < 1:
            raise ValueError(f"gamma must be at least 1, not {gamma!r}.")
        self.n_d, self.n_a, self.n_steps, self.gamma = n_d, n_a, n_steps, gamma
        self.virtual_batch_size, self.momentum = virtual_batch_size, momentum
        self.to_mask = choose("mask_type", mask_type, {"sparsemax": sparsemax, "entmax": entmax15})

        widths = [1] * n_num + [cat_emb_dim] * len(cat_dims)
        column_of = [column for column, width in enumerate(widths) for _ in range(width)]
        self.n_columns, self.d_in = len(widths), len(column_of)
        self.register_buffer("column_of", torch.tensor(column_of), persistent=False)
        self.register_buffer("share", torch.tensor([[1 / widths[c]] for c in column_of]), False)
        self.embeddings = CategoricalEmbeddings(cat_dims, cat_emb_dim) if len(cat_dims) else None
        if self.embeddings is not None:
            nn.init.normal_(self.embeddings.weight)

        self.input_norm = nn.BatchNorm1d(self.d_in, momentum=0.01)
        self.transformers = FeatureTransformers(
            n_steps + 1, self.d_in, n_d + n_a, n_shared, n_independent, momentum
        )
        self.attention = nn.ParameterList(
            linear_weight(n_a, self.n_columns) for _ in range(n_steps)
        )
        self.attention_norms = nn.ModuleList(
            GhostBatchNorm(self.n_columns, momentum) for _ in range(n_steps)
        )

    def embed(self, x_num: Tensor | None, x_cat: Tensor | None) -> Tensor:
        parts = [] if x_num is None else [x_num]
        if self.embeddings is not None and x_cat is not None:
            parts.append(self.embeddings(x_cat).flatten(1))
        return torch.cat(parts, dim=1)

    def forward(self, x: Tensor, prior: Tensor | None = None) -> list[Steps]:
        """Encode embedded rows (B, d_in), block by block. `prior` is (B, columns)."""
        size = self.virtual_batch_size if self.training else len(x)
        blocks = to_blocks(self.input_norm(x), size)
        if prior is None:
            return [self._decide(block, 1.0) for block in blocks]
        return list(map(self._decide, blocks, to_blocks(prior, size)))

    def _decide(self, features: Tensor, prior: Tensor | float) -> Steps:
        steps = Steps([], [])
        attended = self.transformers(features, 0)[:, self.n_d :]
        for step, norm in enumerate(self.attention_norms):
            mask = self.to_mask(norm(project(self.attention[step], attended)) * prior, 1)
            prior = (self.gamma - mask) * prior
            output = self.transformers(self._spread(mask) * features, step + 1)
            decision, attended = output.split([self.n_d, self.n_a], dim=1)
            steps.decisions.append(decision.relu())
            steps.masks.append(mask)
        return steps

    def _spread(self, mask: Tensor) -> Tensor:
        """Divide each column's entry among its embedded positions."""
        if self.d_in == self.n_columns:
            return mask
        return mask.index_select(1, self.column_of) * self.share
