"""The parameters of GRANDE's trees."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from tabbench.models.grande.routing import Forest, ReadLeaves, Walk
from tabbench.models.layers.checks import require_above_zero, require_positive
from tabbench.models.layers.sparse import entmax15

_INITIAL_STD = 0.05
_DEEPEST = 10


def subset_size(d_in: int, selected_variables: float) -> int:
    """Return how many columns a tree gets.

    A setting above 1 is a count. Otherwise it is a share, held between 10 and 50 columns.
    """
    if selected_variables > 1:
        return min(d_in, int(selected_variables))
    return min(d_in, max(10, min(50, math.floor(selected_variables * d_in))))


class Trees(nn.Module):
    """Complete binary trees, each on its own n columns. Node i has children 2i + 1 and 2i + 2.

    `column_logits` and `thresholds` are (n, trees, nodes), `leaf_values` is (channels, trees,
    leaves) and `leaf_weights` (trees, leaves). Those that depend on n get their shape from
    `build`, or from a state dict. `selected_variables=None` gives each tree all columns.
    """

    subsets: Tensor
    width: Tensor

    def __init__(
        self, n_trees: int, depth: int, n_channels: int, selected_variables: float | None
    ) -> None:
        super().__init__()
        require_positive(depth=depth)
        if depth > _DEEPEST:
            raise ValueError(f"depth must be at most {_DEEPEST}, not {depth}.")
        if selected_variables is not None:
            require_above_zero(selected_variables=selected_variables)
            if selected_variables > 1 and selected_variables % 1:
                raise ValueError(
                    f"selected_variables must be a share or a count, not {selected_variables}."
                )
        self.selected_variables = selected_variables
        self.d_in: int | None = None
        self.column_logits: Any = nn.UninitializedParameter()
        self.thresholds: Any = nn.UninitializedParameter()
        self.leaf_values = nn.Parameter(torch.randn(n_channels, n_trees, 2**depth) * _INITIAL_STD)
        self.leaf_weights = nn.Parameter(torch.randn(n_trees, 2**depth) * _INITIAL_STD)
        self.register_buffer("subsets", torch.empty(n_trees, 0, dtype=torch.int64))
        self.register_buffer("width", torch.tensor(0))  # `d_in`, for the state dict

    def build(self, d_in: int) -> None:
        """Draw the column subsets and the splits, unless that has been done."""
        if self.d_in is not None:
            if d_in != self.d_in:
                raise ValueError(f"These trees take {self.d_in} columns, not {d_in}.")
            return
        n = d_in if self.selected_variables is None else subset_size(d_in, self.selected_variables)
        n_trees, n_leaves = self.leaf_weights.shape
        with torch.inference_mode(False):  # the first call may be a prediction
            self.subsets = torch.rand(n_trees, d_in, device=self.width.device).topk(n).indices
            for parameter in self.column_logits, self.thresholds:
                parameter.materialize((n, n_trees, n_leaves - 1))
                nn.init.normal_(parameter, std=_INITIAL_STD)
        self.d_in = d_in
        self.width.fill_(d_in)

    def export(self) -> tuple[Tensor, Tensor]:
        """Each node's column and threshold, both (trees, nodes). Lower values go left."""
        return self._splits(self._chosen())

    def forward(self, x: Tensor, forest: Forest | None = None) -> Tensor:
        """The weight, then the values, of the leaves that `x` reaches: (1 + channels, B, trees).

        Pass a `forest` of the exported splits to reuse it between predictions.
        """
        table = torch.cat([self.leaf_weights[None], self.leaf_values]).flatten(1)
        if not torch.is_grad_enabled():
            return Walk(forest or Forest(*self.export()), x).read(table)
        chosen = self._chosen()
        walk = Walk(Forest(*self._splits(chosen)), x)
        soft_choice = entmax15(self.column_logits, 0)
        return ReadLeaves.apply(table, soft_choice, self.thresholds, x, chosen, self.subsets, walk)

    def _chosen(self) -> Tensor:
        return self.column_logits.detach().max(0, keepdim=True).indices

    def _splits(self, chosen: Tensor) -> tuple[Tensor, Tensor]:
        return self.subsets.gather(1, chosen[0]), self.thresholds.detach().gather(0, chosen)[0]

    def _load_from_state_dict(
        self, state_dict: Any, prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        if f"{prefix}width" in state_dict:
            self.build(int(state_dict[f"{prefix}width"]))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
