"""The top ranks of NeuralSort, from Grover et al., arXiv:1903.08850."""

import torch
from torch import Tensor


def relaxed_top_ranks(scores: Tensor, k: int, tau: float) -> Tensor:
    """(B, k, n): the soft assignment of `scores` (B, n) to each of the k highest ranks.

    The definition sums |s_j − s_l| over all pairs. One sort and its prefix sums give the same.
    """
    n = scores.shape[1]
    # Centring limits rounding errors.
    scores = (scores - scores.detach().mean(1, keepdim=True)) / tau
    order = _argsort(scores.detach())
    ascending = scores.gather(1, order)
    slopes = torch.arange(2 - n, n + 1, 2, device=scores.device, dtype=scores.dtype)
    # This omits the sum of all scores, which is the same for each j, so the softmax ignores it.
    in_order = torch.add(slopes * ascending, ascending.cumsum(1), alpha=-2)
    spreads = torch.empty_like(in_order).scatter(1, order, in_order)  # CUDA sums in float32
    return torch.addcmul(-spreads[:, None], 1 - slopes[:k, None], scores[:, None]).softmax(2)


def _argsort(scores: Tensor) -> Tensor:
    """Argsort each row, on a CPU with NumPy, whose vectorised sort is several times faster."""
    if scores.is_cpu and scores.dtype != torch.bfloat16:
        return torch.from_numpy(scores.numpy().argsort(axis=1))
    return scores.argsort(dim=1)
