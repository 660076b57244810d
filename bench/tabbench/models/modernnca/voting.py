"""The soft nearest-neighbour rule: a candidate's weight falls as exp(−distance)."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from tabbench.models.layers.neighbours import NeighbourIndex

_ABSENT_CLASS = math.log(1e-7)
# Smaller weights and gradients change no float32 sum, but their products are subnormal numbers,
# which a CPU handles some 25 times more slowly.
_LOG_SMALLEST_WEIGHT = -30.0
_SMALLEST_GRADIENT = 1e-18


def vote_of_all(
    queries: Tensor,
    index: NeighbourIndex,
    y: Tensor,
    d_out: int,
    skip_own: bool = False,
    counts: Tensor | None = None,
) -> Tensor:
    """Let all candidates vote: (B, d_out) log-probabilities, or (B,) means if `d_out` is 1.

    With `skip_own`, candidate i is query i itself and has no vote on it. `counts` says how
    many times each candidate votes.
    """
    lifted = index.lift(queries)
    if d_out > 1:
        log_mass, _ = _Streamed.apply(lifted, index.points, y.long(), d_out, None, skip_own, counts)
        return _log_shares(log_mass.T)
    one_group, values = torch.zeros_like(y, dtype=torch.int64), y.to(lifted.dtype)
    return _Streamed.apply(lifted, index.points, one_group, 1, values, skip_own, counts)[1]


def vote_of_some(distances: Tensor, y: Tensor, d_out: int) -> Tensor:
    """Vote as `vote_of_all` does, among each query's own candidates. Both arrays are (B, k)."""
    if d_out == 1:
        return (distances.neg().softmax(1) * y).sum(1)
    y = y.long()
    nearest = distances.new_full((len(y), d_out), math.inf)
    nearest.scatter_reduce_(1, y, distances.detach(), "amin")
    sums = torch.zeros_like(nearest).scatter_add(1, y, (nearest.gather(1, y) - distances).exp())
    return _log_shares(sums.log() - nearest)


def log_total_weight(
    queries: Tensor, index: NeighbourIndex, counts: Tensor | None = None
) -> Tensor:
    """log Σ exp(−distance) over all candidates, as (B,)."""
    one_group = index.points.new_zeros(len(index), dtype=torch.int64)
    return _Streamed.apply(index.lift(queries), index.points, one_group, 1, None, False, counts)[0][
        0
    ]


def _log_shares(log_mass: Tensor) -> Tensor:
    return log_mass.log_softmax(1).masked_fill(log_mass.isneginf(), _ABSENT_CLASS)


class _Streamed(torch.autograd.Function):
    """Computes the vote and its gradient without holding all distances at once.

    It returns log Σ exp(−distance) for each group of candidates and each query, as (groups, B), and
    the weighted mean (B,) of any `values`, which need a single group. Each group's weights are
    relative to its own nearest member, so that even a distant class keeps its gradient.
    """

    @staticmethod
    def forward(
        ctx: Any,
        queries: Tensor,
        points: Tensor,
        groups: Tensor,
        n_groups: int,
        values: Tensor | None,
        skip_own: bool,
        counts: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        nearest = queries.new_full((n_groups, len(queries)), torch.finfo(queries.dtype).max)
        sums, weighted = torch.zeros_like(nearest), queries.new_zeros(len(queries))
        for rows, distances in _distance_blocks(queries, points, skip_own):
            distances = _discounted(distances, counts, rows)
            members = groups[rows, None].expand_as(distances)
            nearer = nearest.scatter_reduce(0, members, distances, "amin")
            rescale, nearest = (nearer - nearest).exp_(), nearer
            weights = _weights(distances, nearest, groups, rows, skip_own)
            sums.mul_(rescale).scatter_add_(0, members, weights)
            if values is not None:
                weighted.mul_(rescale[0]).addmv_(weights.T, values[rows])
        mean = weighted / sums[0].clamp(min=1)  # a group with a member weighs 1 or more
        ctx.save_for_backward(queries, points, groups, values, nearest, sums, mean)
        ctx.skip_own, ctx.counts = skip_own, counts
        return sums.log() - nearest, mean

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, by_log_mass: Tensor, by_mean: Tensor) -> tuple[Tensor | None, ...]:
        queries, points, groups, values, nearest, sums, mean = ctx.saved_tensors
        # Weights fall with the distance, whose slope in its square is 1 / (2·distance).
        scale = -0.5 / sums.clamp(min=1)
        by_group = F.hardshrink(by_log_mass * scale, _SMALLEST_GRADIENT).contiguous()
        by_queries, by_points = torch.zeros_like(queries), torch.empty_like(points)
        for rows, distances in _distance_blocks(queries, points, ctx.skip_own):
            pull = by_group.index_select(0, groups[rows])
            if values is not None:
                pull.addcmul_(values[rows, None] - mean, by_mean * scale)
            discounted = _discounted(distances, ctx.counts, rows)
            pull.mul_(_weights(discounted, nearest, groups, rows, ctx.skip_own))
            pull.div_(torch.threshold_(distances, 1e-6, math.inf))  # equal rows do not pull
            by_queries.addmm_(pull.T, points[rows])
            torch.mm(pull, queries, out=by_points[rows])
        return by_queries, by_points, None, None, None, None, None


def _distance_blocks(
    queries: Tensor, points: Tensor, skip_own: bool
) -> Iterator[tuple[slice, Tensor]]:
    """Slices of the candidates with their (candidates, B) distances, sized for a CPU's cache."""
    size = max(64, (2**18 if queries.is_cpu else 2**26) // max(1, len(queries)))
    for start in range(0, len(points), size):
        rows = slice(start, start + size)
        # With `out`, autocast leaves the product in the type of the sums that it is scattered to.
        distances = queries.new_empty(len(points[rows]), len(queries))
        torch.mm(points[rows], queries.T, out=distances).clamp_(min=0).sqrt_()
        if skip_own:
            distances.diagonal(start).fill_(math.inf)
        yield rows, distances


def _discounted(distances: Tensor, counts: Tensor | None, rows: slice) -> Tensor:
    """Subtract log `counts` from the distances: voting c times equals being log c nearer."""
    return distances if counts is None else distances - counts[rows, None].log().to(distances)


def _weights(
    distances: Tensor, nearest: Tensor, groups: Tensor, rows: slice, skip_own: bool
) -> Tensor:
    logits = nearest.index_select(0, groups[rows]).sub_(distances)
    weights = logits.clamp_(_LOG_SMALLEST_WEIGHT, 0).exp_()
    if skip_own:
        weights.diagonal(rows.start).zero_()
    return weights
