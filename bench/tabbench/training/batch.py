"""Rows as tensors on the training device."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from tabbench.data.encoded import Rows


@dataclass(frozen=True)
class Batch:
    """A batch of rows, or all rows of a part, as tensors.

    `x_num` (B, n_num) and `x_cat` (B, n_cat) may have no columns. `y` (B,) holds class indices
    or standardised values. `index` (B,) is each row's position in the part that it came from.
    `weights` (B,), if there are any, average 1 over that whole part, though not over each batch.
    """

    x_num: Tensor
    x_cat: Tensor
    y: Tensor
    index: Tensor
    weights: Tensor | None = None

    @classmethod
    def from_rows(cls, rows: Rows, device: torch.device | str) -> Self:
        y = torch.tensor(rows.y) if len(rows.y) else torch.zeros(len(rows))
        weights = None if rows.weights is None else rows.weights / (rows.weights.mean() or 1)
        return cls(
            torch.tensor(rows.x_num, dtype=torch.float32, device=device),
            torch.tensor(rows.x_cat, dtype=torch.int64, device=device),
            y.to(device, torch.float32 if y.is_floating_point() else torch.int64),
            torch.arange(len(rows), device=device),
            None if weights is None else torch.tensor(weights, dtype=torch.float32, device=device),
        )

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: Tensor | slice) -> Self:
        parts = [self.x_num, self.x_cat, self.y, self.index]
        parts += [] if self.weights is None else [self.weights]
        if isinstance(rows, Tensor) and rows.ndim == 1 and rows.dtype == torch.int64:
            # `index_select` copies whole rows at once.
            return type(self)(*(part.index_select(0, rows) for part in parts))
        return type(self)(*(part[rows] for part in parts))

    @property
    def inputs(self) -> tuple[Tensor | None, Tensor | None]:
        """`x_num` and `x_cat` as networks take them: None in place of no columns."""
        return (
            self.x_num if self.x_num.shape[-1] else None,
            self.x_cat if self.x_cat.shape[-1] else None,
        )

    def chunks(self, size: int) -> Iterator[Self]:
        for start in range(0, len(self), size):
            yield self[start : start + size]


def batch_sizes(n_rows: int, batch_size: int, drop_last: bool = False) -> list[int]:
    """The sizes of an epoch's batches. A last lone row joins the batch before it, because batch
    normalisation cannot take a single row."""
    full, rest = divmod(n_rows, batch_size)
    sizes = [batch_size] * full
    if not sizes:
        return [n_rows]
    if drop_last or not rest:
        return sizes
    return [*sizes[:-1], batch_size + 1] if rest == 1 else [*sizes, rest]
