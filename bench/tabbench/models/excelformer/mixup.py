"""ExcelFormer's three ways to mix each row of a batch with another."""

import torch
from torch import Tensor

from tabbench.models.layers.checks import require_above_zero
from tabbench.training.network import task_loss

KINDS = ("feat_mix", "hidden_mix", "naive_mix")


def check_mixup(kind: str, beta: float) -> None:
    if kind not in KINDS:
        raise ValueError(f"The kind of mixup must be one of {', '.join(KINDS)}, not {kind!r}.")
    require_above_zero(beta=beta)


def mix(x: Tensor, beta: float, kind: str) -> tuple[Tensor, Tensor, Tensor]:
    """Mix rows (B, F) or their tokens (B, F, d). Return the mixture, `kept` and the partners.

    `kept` is a Boolean (B, F) mask for `feat_mix`, and otherwise each row's own share (B,).
    """
    check_mixup(kind, beta)
    if kind == "hidden_mix" and x.ndim != 3:
        raise ValueError(f"hidden_mix needs (rows, columns, channels), not {tuple(x.shape)}.")
    n_rows = len(x)
    partners = torch.randperm(n_rows, device=x.device)
    concentration = x.new_full((1 if kind == "naive_mix" else n_rows, 2), beta)
    ratio = torch.distributions.Dirichlet(concentration, validate_args=False).sample()[:, :1]
    others = x.index_select(0, partners)
    if kind == "feat_mix":
        keep = torch.rand(x.shape[:2], device=x.device) >= ratio
        return torch.where(keep if x.ndim == 2 else keep[..., None], x, others), keep, partners
    if kind == "hidden_mix":
        keep = torch.rand(n_rows, x.shape[2], device=x.device) < ratio
        return others.lerp(x, keep[:, None].to(x.dtype)), ratio[:, 0], partners
    return others.lerp(x, ratio), ratio[0].expand(n_rows), partners


def mixed_loss(
    output: Tensor, y: Tensor, share: Tensor, partners: Tensor, weights: Tensor | None = None
) -> Tensor:
    """The task loss of mixed rows, each `share` (B,) its own and the rest its partner's."""
    if y.is_floating_point():
        if weights is not None:  # the weighted mean of the two targets, with their total weight
            weights, own = weights[partners].lerp(weights, share), weights * share
            share = own / weights.clamp(min=1e-30)
        return task_loss(output, y[partners].lerp(y, share), weights=weights)
    own = task_loss(output, y, "none", weights)
    other = task_loss(output, y[partners], "none", None if weights is None else weights[partners])
    return other.lerp(own, share).mean()
