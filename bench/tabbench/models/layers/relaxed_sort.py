"""The top ranks of NeuralSort, from Grover et al., arXiv:1903.08850."""

import torch
from torch import Tensor


def relaxed_top_ranks(scores: Tensor, k: int, tau: float) -> Tensor:
    """(B, k, n): how far each of the `scores` (B, n) holds each of the k highest ranks.

    The definition sums |s_j − s_l| over all pairs. One sort and its prefix sums give the same.
    """
    n = scores.shape[1]
    scores = scores - scores.detach().mean(1, keepdim=True)  # changes nothing but the rounding
    ascending, order = scores.sort(dim=1)
    ranks = torch.arange(1, n + 1, device=scores.device, dtype=scores.dtype)
    below = ascending.cumsum(1)
    in_order = (2 * ranks - n) * ascending + below[:, -1:] - 2 * below
    spreads = torch.empty_like(scores).scatter(1, order, in_order)
    logits = (n + 1 - 2 * ranks[:k, None]) * scores[:, None] - spreads[:, None]
    return (logits / tau).softmax(2)
