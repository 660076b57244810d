"""TabR's retrieval module: choosing a row's context, and what the context adds to the row."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from tabbench.models.layers.dropout import Dropout, check_rate, keep_mask
from tabbench.models.layers.neighbours import NeighbourIndex, take_rows


class Neighbourhood(NamedTuple):
    """Each query's candidates (B, m), nearest first. Those marked `barred` are only padding."""

    positions: Tensor
    barred: Tensor | None = None


class Encoded(NamedTuple):
    """Candidates as the module reads them."""

    keys: Tensor  # (N, d)
    projected: Tensor  # (N, d_hidden), −W₁·key
    y: Tensor


def context_without_own(
    index: NeighbourIndex, queries: Tensor, size: int, own: Tensor
) -> Neighbourhood:
    """The nearest candidates other than the one at each query's position `own` (B,)."""
    if len(index) < 2:
        raise ValueError("A row has no candidate but itself.")
    found = index.nearest(queries, size + 1)
    return Neighbourhood(found.gather(1, _allowed_first(found == own[:, None])[:, :-1]))


def context_without_equals(
    index: NeighbourIndex, queries: Tensor, size: int, x: Tensor, candidate_x: Tensor
) -> Neighbourhood:
    """The nearest candidates whose features `candidate_x` differ from the query's `x`."""
    distinct, kinds = torch.cat([x, candidate_x]).detach().unique(dim=0, return_inverse=True)
    own, others = kinds[: len(x)], kinds[len(x) :]
    most_equals = int(others.bincount(minlength=len(distinct))[own].max())
    if most_equals == len(index):
        raise ValueError("A row has no candidate but itself and its duplicates.")
    found = index.nearest(queries, size + most_equals)
    barred = others[found] == own[:, None]
    kept = _allowed_first(barred)[:, :size]
    return Neighbourhood(found.gather(1, kept), barred.gather(1, kept))


def _allowed_first(barred: Tensor) -> Tensor:
    return barred.byte().argsort(dim=1, stable=True)


class ContextMixer(nn.Module):
    """Adds up what a row's neighbours contribute to its state.

    That is Σ_j α_ij (Y(y_j) + W₂·dropout(activation(W₁(k_i − k_j) + b))), where α is a softmax of
    −‖k_i − k_j‖². No linear map runs per pair: W₁ comes before the difference, Y and W₂ after the
    sum.
    """

    def __init__(
        self,
        d: int,
        d_hidden: int,
        d_out: int,
        activation: nn.Module,
        dropout: float,
        context_dropout: float,
    ) -> None:
        super().__init__()
        self.labels = nn.Linear(1, d) if d_out == 1 else nn.Embedding(d_out, d)
        bound = 2**-0.5 if d_out == 1 else 1
        for parameter in self.labels.parameters():
            nn.init.uniform_(parameter, -bound, bound)
        self.expand = nn.Linear(d, d_hidden)
        self.activation = activation
        self.dropout = check_rate(dropout)
        self.contract = nn.Linear(d_hidden, d, bias=False)
        self.context_dropout = Dropout(context_dropout)

    def prepare(self, keys: Tensor, y: Tensor) -> Encoded:
        return Encoded(keys, keys @ -self.expand.weight.T, y)

    def weights(self, keys: Tensor, candidates: Encoded, context: Neighbourhood) -> Tensor:
        offsets = take_rows(candidates.keys, context.positions) - keys[:, None]
        similarity = -offsets.square().sum(2)
        if context.barred is not None:
            similarity = similarity.masked_fill(context.barred, -math.inf)
        return similarity.softmax(1)

    def forward(self, keys: Tensor, candidates: Encoded, context: Neighbourhood) -> Tensor:
        weights = self.context_dropout(self.weights(keys, candidates, context))
        hidden = take_rows(candidates.projected, context.positions) + self.expand(keys)[:, None]
        hidden, kept = self.activation(hidden), 1.0
        if self.training and self.dropout:  # rescaled after the sum, where it is cheaper
            hidden, kept = hidden * keep_mask(hidden, self.dropout), 1 - self.dropout
        correction = self.contract(weights[:, None].bmm(hidden).squeeze(1) / kept)
        return self._label_term(weights, candidates.y[context.positions]) + correction

    def _label_term(self, weights: Tensor, y: Tensor) -> Tensor:
        if isinstance(self.labels, nn.Embedding):
            shares = weights.new_zeros(len(y), self.labels.num_embeddings)
            return shares.scatter_add(1, y.long(), weights) @ self.labels.weight
        # Under dropout the weights do not sum to 1, so the bias needs their total.
        mean, total = (weights * y).sum(1, keepdim=True), weights.sum(1, keepdim=True)
        return mean * self.labels.weight.T + total * self.labels.bias
