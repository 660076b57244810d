"""The NODE network and its training hooks."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tabbench.data.encoded import Schema
from tabbench.models.layers.checks import choose, require_positive
from tabbench.models.layers.sparse import entmax15, sparsemax
from tabbench.models.node.gates import entmoid15_lean, sparsemoid_lean
from tabbench.models.node.optimizer import QHAdam
from tabbench.models.node.trees import ObliviousTrees
from tabbench.training.batch import Batch
from tabbench.training.loop import Trainer
from tabbench.training.network import Network, Recipe

_INITIAL_ROWS = 1000
_DEEPEST = 10


class Node(Network):
    """`num_layers` densely connected layers of `layer_dim` trees, each `tree_dim` channels wide.

    The prediction is the mean of all trees' first `output_dim` channels. The weights that are
    validated and kept are the mean over the last `averaged_epochs` epochs, where the authors take
    a snapshot every 100 steps.
    """

    takes_weights = True
    eval_batch_size = 512
    refused_keys = {"average_epochs": "NODE has its own average: set model.averaged_epochs."}

    def __init__(
        self,
        input_dim: int,
        layer_dim: int = 1024,
        output_dim: int = 1,
        num_layers: int = 1,
        tree_dim: int | None = None,
        depth: int = 6,
        choice_function: str = "entmax15",
        bin_function: str = "entmoid15",
        *,
        averaged_epochs: int = 5,
    ) -> None:
        super().__init__()
        tree_dim = output_dim + 1 if tree_dim is None else tree_dim
        require_positive(input_dim=input_dim, layer_dim=layer_dim, output_dim=output_dim)
        require_positive(num_layers=num_layers, tree_dim=tree_dim, depth=depth)
        require_positive(averaged_epochs=averaged_epochs)
        if depth > _DEEPEST:
            raise ValueError(f"depth must be at most {_DEEPEST}, not {depth}.")
        choices = {"entmax15": entmax15, "sparsemax": sparsemax}
        leans = {"entmoid15": entmoid15_lean, "sparsemoid": sparsemoid_lean}
        choice = choose("choice_function", choice_function, choices)
        lean = choose("bin_function", bin_function, leans)
        channels = max(tree_dim, output_dim)
        self.output_dim, self.n_trees = output_dim, num_layers * layer_dim
        self.layers: Any = nn.ModuleList(
            ObliviousTrees(
                input_dim + i * layer_dim * channels, layer_dim, depth, channels, choice, lean
            )
            for i in range(num_layers)
        )
        self.initialized = False
        self._snapshots: deque[list[Tensor]] = deque(maxlen=averaged_epochs)
        self._held_splits: list[Tensor] = []

    @classmethod
    def from_schema(cls, schema: Schema, **settings: Any) -> Self:
        return cls(schema.numeric_width(), output_dim=schema.d_out, **settings)

    def forward(self, x: Tensor, x_cat: Tensor | None = None) -> Tensor:
        return self._mean(x, lambda channels: channels[:, : self.output_dim])

    @torch.no_grad()
    def initialize(self, x: Tensor) -> None:
        """Set thresholds and temperatures from the rows `x`, unless that has been done."""
        if self.initialized:
            return
        x = x.T
        for layer in self.layers[:-1]:
            layer.initialize(x)
            x = torch.cat([x, layer(x, layer.splits()).flatten(0, 1)])
        self.layers[-1].initialize(x)
        self.initialized = True

    def setup(self, train: Batch, recipe: Recipe) -> None:
        order = torch.randperm(len(train), device=train.index.device)
        self.initialize(train.x_num[order[:_INITIAL_ROWS]])
        self._snapshots.clear()

    def make_optimizer(self, recipe: Recipe) -> torch.optim.Optimizer:
        return QHAdam(self.parameters(), recipe.lr, recipe.weight_decay)

    def training_loss(self, batch: Batch) -> Tensor:
        if self.output_dim != 2:
            return super().training_loss(batch)
        # Only the difference of two logits counts, and it is half the work.
        margin = self._mean(batch.x_num, lambda channels: channels[:, :2].diff(dim=1))
        return F.binary_cross_entropy_with_logits(margin, batch.y.to(margin.dtype), batch.weights)

    def run_epoch(self, trainer: Trainer) -> Tensor:
        loss = super().run_epoch(trainer)
        self._snapshots.append([parameter.detach().clone() for parameter in self.parameters()])
        return loss

    @contextmanager
    def validation_weights(self) -> Iterator[None]:
        self._assign([torch.stack(past).mean(0) for past in zip(*self._snapshots, strict=True)])
        try:
            yield
        finally:
            self._assign(self._snapshots[-1])

    @contextmanager
    def predicting(self) -> Iterator[None]:
        self._held_splits = [layer.splits() for layer in self.layers] if self.initialized else []
        try:
            yield
        finally:
            self._held_splits = []

    # The flag is saved as extra state, because reading a buffer would wait for the device.
    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.initialized)

    def set_extra_state(self, state: Tensor) -> None:
        self.initialized = bool(state)

    def _mean(self, x: Tensor, readout: Callable[[Tensor], Tensor]) -> Tensor:
        """The mean over all trees of `readout`, a linear map of their channels on axis 1."""
        self.initialize(x)
        *inner, last = self.layers
        splits = self._held_splits or [layer.splits() for layer in self.layers]
        x, totals = x.T, []
        for i, layer in enumerate(inner):
            outputs = layer(x, splits[i])
            totals.append(readout(outputs).sum(0))
            x = torch.cat([x, outputs.flatten(0, 1)])
        totals.append(last.total(x, splits[-1], readout(last.responses)))
        return torch.stack(totals).sum(0).T.squeeze(-1) / self.n_trees

    @torch.no_grad()
    def _assign(self, values: list[Tensor]) -> None:
        for parameter, value in zip(self.parameters(), values, strict=True):
            parameter.copy_(value)
