"""Learned vectors for numerical columns, from Gorishniy et al., arXiv:2203.05556."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tabbench.errors import InputError
from tabbench.models.layers.bins import compute_bins
from tabbench.models.layers.checks import choose, require_above_zero, require_positive
from tabbench.models.layers.stacked import StackedLinear, default_init

# From this many rows on, finding a column's distinct values costs less than it usually saves.
_MANY_ROWS = 2048


def waves(x: Tensor, frequencies: Tensor, phases: Tensor) -> Tensor:
    """cos(2π·frequency·x + phase) as (F, B, k), from `x` (B, F) and `frequencies` (F, k)."""
    return torch.baddbmm(
        phases[..., None, :], x.T[..., None], math.tau * frequencies[:, None]
    ).cos()


class PLREmbeddings(nn.Module):
    """Periodic, linear and ReLU embeddings, from (B, F) to (B, F, d).

    With `lite`, all columns share the linear layer. As in the authors' package, the initial
    frequencies lie within three standard deviations.
    """

    phases: Tensor

    def __init__(
        self,
        n_features: int,
        n_frequencies: int = 48,
        frequency_scale: float = 0.01,
        d_embedding: int = 24,
        lite: bool = False,
    ) -> None:
        super().__init__()
        require_positive(
            n_features=n_features, n_frequencies=n_frequencies, d_embedding=d_embedding
        )
        require_above_zero(frequency_scale=frequency_scale)
        self.n_features, self.d_embedding, self.lite = n_features, d_embedding, lite
        draws = nn.init.trunc_normal_(torch.empty(n_features, n_frequencies), a=-3, b=3)
        self.frequencies = nn.Parameter(frequency_scale * draws)
        self.linear = StackedLinear(1 if lite else n_features, 2 * n_frequencies, d_embedding)
        # A sine is a cosine that lags by a quarter turn, so one pass makes both.
        phases = torch.tensor([0, -math.pi / 2]).repeat_interleave(n_frequencies)
        self.register_buffer("phases", phases, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        frequencies = self.frequencies.repeat(1, 2)
        if len(x) < _MANY_ROWS or not x.is_cpu or x.requires_grad:
            return self.linear(waves(x, frequencies, self.phases)).relu_().transpose(0, 1)
        weights = self.linear.weight.expand(self.n_features, -1, -1)
        biases = self.linear.bias.expand(self.n_features, -1, -1)
        columns = []
        for column, own, weight, bias in zip(x.T, frequencies, weights, biases, strict=True):
            values, positions = column.unique(return_inverse=True)
            periodic = waves(values[:, None], own[None], self.phases).squeeze(0)
            columns.append(torch.addmm(bias, periodic, weight).relu_().index_select(0, positions))
        return torch.stack(columns, dim=1)

    def undecayed(self) -> Iterator[nn.Parameter]:
        yield from (self.frequencies, self.linear.bias)


class PiecewiseLinearEmbeddings(nn.Module):
    """A linear layer over each column's piecewise-linear encoding: maps (B, F) to (B, F, d).

    Version A is the paper's. Version B, from TabM, starts at zero beside a linear embedding.
    The encoding is never built: a value takes the sum of the weights of the bins below its own,
    and its fraction of that bin's.
    """

    starts: Tensor  # (F, T), infinite where a column has fewer bins
    widths: Tensor

    def __init__(
        self, bins: Sequence[Tensor], d_embedding: int, activation: bool = False, version: str = "B"
    ) -> None:
        super().__init__()
        require_positive(n_features=len(bins), d_embedding=d_embedding)
        starts_linear = choose("version", version, {"A": False, "B": True})
        if starts_linear and activation:
            raise ValueError("Version B cannot learn with an activation: turn it off or choose A.")
        self.n_features, self.d_embedding, self.activation = len(bins), d_embedding, activation
        shape = self.n_features, max(map(len, bins)) - 1
        self.register_buffer("starts", torch.empty(shape))
        self.register_buffer("widths", torch.empty(shape))
        self.weight = nn.Parameter(torch.zeros(*shape, d_embedding))
        self.bias = default_init(d_embedding, self.n_features, d_embedding)
        self.slope = default_init(d_embedding, *self.bias.shape) if starts_linear else None
        self.reset(bins)

    def reset(self, bins: Sequence[Tensor]) -> None:
        """Reinitialise with new bin edges. There may be fewer than before, but not more."""
        self.starts.fill_(math.inf)
        self.widths.fill_(1)
        for column, edges in enumerate(map(torch.as_tensor, bins)):
            if len(edges) < 2 or not (edges.isfinite().all() and (edges.diff() > 0).all()):
                raise ValueError(f"Column {column} needs two or more finite, increasing edges.")
            self.starts[column, : len(edges) - 1] = edges[:-1]
            self.widths[column, : len(edges) - 1] = edges.diff()
        if self.slope is None:
            bound = (max(map(len, bins)) - 1) ** -0.5
            nn.init.uniform_(self.weight, -bound, bound)
            nn.init.uniform_(self.bias, -bound, bound)

    def forward(self, x: Tensor) -> Tensor:
        if torch.jit.is_tracing():  # ONNX has no search
            own_bin = (x[..., None] >= self.starts[:, 1:]).sum(-1).T
        else:
            own_bin = (
                torch.searchsorted(self.starts, x.T.contiguous(), right=True).sub_(1).clamp_(0)
            )
        offsets = torch.arange(0, self.starts.numel(), self.starts.shape[1], device=x.device)
        index = (own_bin.T + offsets).flatten()
        fraction = (x.flatten() - self.starts.flatten()[index]) / self.widths.flatten()[index]
        # The embedding at the start of each bin, and its change across the bin.
        level = F.pad(self.weight[:, :-1], (0, 0, 1, 0)).cumsum(1) + self.bias[:, None]
        rise: Tensor = self.weight
        if self.slope is not None:
            level = level + self.starts.nan_to_num(posinf=0)[..., None] * self.slope[:, None]
            rise = rise + self.widths[..., None] * self.slope[:, None]
        level, rise = (table.flatten(0, 1).index_select(0, index) for table in (level, rise))
        embedded = torch.addcmul(level, fraction[:, None], rise).unflatten(0, x.shape)
        return embedded.relu() if self.activation else embedded

    def undecayed(self) -> Iterator[nn.Parameter]:
        yield from (self.bias,) if self.slope is None else (self.bias, self.slope)


_OWN_KEYS = {
    PLREmbeddings: {"n_frequencies", "frequency_scale", "lite"},
    PiecewiseLinearEmbeddings: {"bins", "n_bins", "tree_kwargs", "activation", "version"},
}


class NumericEmbeddings(nn.Module):
    """Maps (B, d_in) to (B, `d_out`): the first `d_num` columns embedded, the rest as they are.

    `settings` is a model's `num_embeddings`: None, or `type` and that class's arguments. The
    other class's arguments are ignored, so that one YAML block can list both. In place of `bins`
    it may give `n_bins` and `tree_kwargs`, and then `setup` finds the edges.
    """

    def __init__(self, d_in: int, d_num: int, settings: Mapping[str, Any] | None) -> None:
        super().__init__()
        if not 0 <= d_num <= d_in:
            raise ValueError(f"d_num must lie between 0 and d_in={d_in}, not {d_num}.")
        self.binning: dict[str, Any] = {}
        self.columns = None if settings is None else self._build(d_num, {**settings})
        self.d_num = d_num
        self.d_embedding = 1 if self.columns is None else self.columns.d_embedding
        self.d_out = d_in + d_num * (self.d_embedding - 1)

    def _build(
        self, d_num: int, settings: dict[str, Any]
    ) -> PLREmbeddings | PiecewiseLinearEmbeddings | None:
        kinds = {kind.__name__: kind for kind in _OWN_KEYS}
        kind = choose("num_embeddings.type", settings.pop("type", None), kinds)
        ignored = set().union(*_OWN_KEYS.values()) - _OWN_KEYS[kind]
        arguments = {key: value for key, value in settings.items() if key not in ignored}
        if not d_num:
            return None
        if kind is PLREmbeddings:
            return PLREmbeddings(**{**arguments, "n_features": d_num})
        binning = {
            "n_bins": arguments.pop("n_bins", 48),
            "tree_kwargs": arguments.pop("tree_kwargs", None),
        }
        if "bins" not in arguments:
            require_positive(n_bins=binning["n_bins"])
            self.binning = binning
            arguments["bins"] = [torch.linspace(-3, 3, binning["n_bins"] + 1)] * d_num
        return PiecewiseLinearEmbeddings(**arguments)

    def setup(self, x: Tensor, y: Tensor) -> None:
        """Find any bin edges from the training rows. A floating-point `y` means regression."""
        if self.binning and isinstance(self.columns, PiecewiseLinearEmbeddings):
            x, regression = x[:, : self.d_num], y.is_floating_point()
            try:
                self.columns.reset(compute_bins(x, y=y, regression=regression, **self.binning))
            except (TypeError, ValueError) as error:
                raise InputError(f"model.num_embeddings cannot find its bins: {error}") from error

    def forward(self, x: Tensor) -> Tensor:
        if self.columns is None:
            return x
        embedded = self.columns(x[:, : self.d_num]).flatten(1)
        return (
            embedded if x.shape[1] == self.d_num else torch.cat([embedded, x[:, self.d_num :]], 1)
        )

    def undecayed(self) -> Iterator[nn.Parameter]:
        """Return what gets no weight decay: biases, frequencies and version B's linear part."""
        return iter(()) if self.columns is None else self.columns.undecayed()
