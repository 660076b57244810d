"""Exact Euclidean search in plain torch, a block of pairs at a time."""

import math

import torch
from torch import Tensor

_CANDIDATES_PER_BLOCK = 32_768


class NeighbourIndex:
    """An index of points (N, d) for nearest-neighbour search.

    `index.lift(queries) @ index.points.T` gives the squared distances, and gradients pass through
    both factors.
    """

    def __init__(self, points: Tensor) -> None:
        if not len(points):
            raise ValueError("There is no candidate row to retrieve.")
        # |q|² − 2 q·p + |p|² cancels badly far from the origin.
        self.centre = points.detach().mean(0)
        centred = points - self.centre
        lengths = _squared_lengths(centred)
        self.points = torch.cat([centred, lengths, torch.ones_like(lengths)], dim=1)

    def __len__(self) -> int:
        return len(self.points)

    def lift(self, queries: Tensor) -> Tensor:
        centred = queries - self.centre
        lengths = _squared_lengths(centred)
        return torch.cat([-2 * centred, torch.ones_like(lengths), lengths], dim=1)

    @torch.no_grad()
    def nearest(self, queries: Tensor, k: int) -> Tensor:
        """The positions (B, min(k, N)) of each query's nearest points, nearest first."""
        blocks = self.lift(queries).split(128 if queries.is_cpu else 2048)
        return torch.cat([self._search(block, k) for block in blocks])

    def offsets(self, queries: Tensor, positions: Tensor) -> Tensor:
        """Point minus query (B, k, d), for the points at `positions` (B, k)."""
        return take_rows(self.points[:, :-2], positions) - (queries - self.centre)[:, None]

    def _search(self, lifted: Tensor, k: int) -> Tensor:
        best = lifted.new_empty(len(lifted), 0)
        positions = best.long()
        for start in range(0, len(self), _CANDIDATES_PER_BLOCK):
            squared = lifted @ self.points[start : start + _CANDIDATES_PER_BLOCK].T
            columns = _shortlist(squared, k)
            best = torch.cat([best, squared.gather(1, columns)], dim=1)
            best, kept = best.topk(min(k, best.shape[1]), largest=False)
            positions = torch.cat([positions, columns + start], dim=1).gather(1, kept)
        return positions


def _squared_lengths(points: Tensor) -> Tensor:
    # Shrink by a few rounding errors, so that equal points get a squared distance of at most 0. The
    # root of even a tiny positive error would be large enough to change a prediction.
    shrink = 1 - 4 * torch.finfo(points.dtype).eps
    return points.square().sum(1, keepdim=True) * shrink


def _shortlist(values: Tensor, k: int) -> Tensor:
    """A few columns per row that are sure to include its `k` smallest values.

    Those lie in the `k` groups with the smallest minima, and a minimum costs a tenth of `topk`.
    """
    n_rows, width = values.shape
    columns = torch.arange(width, device=values.device)
    group_size = math.isqrt(width // k)
    if group_size < 3:
        return columns.expand(n_rows, -1)
    n_groups = width // group_size
    grouped = n_groups * group_size
    minima = values[:, :grouped].unflatten(1, (group_size, n_groups)).amin(1)
    groups = minima.topk(k, largest=False, sorted=False).indices
    members = (groups[:, None] + columns[:grouped:n_groups, None]).flatten(1)
    return torch.cat([members, columns[grouped:].expand(n_rows, -1)], dim=1)


def take_rows(table: Tensor, positions: Tensor) -> Tensor:
    """`table[positions]`, with a backward pass that is quicker and repeats exactly on a CPU."""
    return table.index_select(0, positions.flatten()).view(*positions.shape, *table.shape[1:])


def compact(positions: Tensor, n_candidates: int) -> tuple[Tensor, Tensor]:
    """Return the candidates to encode, and `positions` as indices into them."""
    if positions.is_cpu:
        is_used = torch.zeros(n_candidates, dtype=torch.bool).index_fill_(0, positions.flatten(), 1)
        return is_used.nonzero().squeeze(1), (is_used.cumsum(0) - 1)[positions]
    # Counting the distinct ones would mean waiting for the device.
    if n_candidates <= positions.numel():
        return torch.arange(n_candidates, device=positions.device), positions
    slots = torch.arange(positions.numel(), device=positions.device)
    return positions.flatten(), slots.view_as(positions)
