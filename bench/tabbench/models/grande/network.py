"""The GRANDE network and its training hooks."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import torch
from torch import Tensor

from tabbench.data.encoded import Schema
from tabbench.models.grande.loss import Loss
from tabbench.models.grande.routing import Forest, Walk
from tabbench.models.grande.trees import Trees
from tabbench.models.layers.checks import (
    choose,
    require_above_zero,
    require_flag,
    require_not_negative,
    require_positive,
)
from tabbench.models.layers.dropout import check_rate, keep_mask
from tabbench.specs import TrainerSpec
from tabbench.training.batch import Batch
from tabbench.training.loop import Trainer
from tabbench.training.network import Network, Recipe

_IS_REGRESSION = {
    "classification": False,
    "binclass": False,
    "multiclass": False,
    "regression": True,
}
_PRIME = 2**31 - 1


class GRANDE(Network):
    """Hard, axis-aligned trees, mixed for each row by a softmax over its leaves' weights.

    Without `d_in` the splits are built at the first call, or from a state dict. `batch_size` is
    the largest batch that training chooses by itself, and the chunk size of predictions.
    The `*_lr_factor` arguments multiply the learning rate, and `cosine_steps` is the first
    period of a cosine schedule that restarts at twice the length.
    """

    takes_weights = True
    bag_keys: Tensor

    def __init__(
        self,
        batch_size: int = 256,
        task_type: str = "classification",
        depth: int = 5,
        n_estimators: int = 2048,
        dropout: float = 0.0,
        *,
        d_in: int | None = None,
        n_classes: int = 2,
        selected_variables: float = 0.8,
        from_logits: bool = True,
        data_subset_fraction: float = 1.0,
        class_weights: bool = False,
        focal_loss: bool = False,
        loss_temperature: float = 0.0,
        column_lr_factor: float = 1.0,
        threshold_lr_factor: float = 1.0,
        value_lr_factor: float = 1.0,
        weight_lr_factor: float = 0.5,
        cosine_steps: int | None = None,
    ) -> None:
        super().__init__()
        require_positive(batch_size=batch_size, n_estimators=n_estimators)
        if cosine_steps is not None:
            require_positive(cosine_steps=cosine_steps)
        self.is_regression = choose("task_type", task_type, _IS_REGRESSION)
        self.lr_factors = {
            "column_logits": column_lr_factor,
            "thresholds": threshold_lr_factor,
            "leaf_values": value_lr_factor,
            "leaf_weights": weight_lr_factor,
        }
        require_not_negative(
            column_lr_factor=column_lr_factor,
            threshold_lr_factor=threshold_lr_factor,
            value_lr_factor=value_lr_factor,
            weight_lr_factor=weight_lr_factor,
        )
        require_flag(from_logits=from_logits)
        require_above_zero(data_subset_fraction=data_subset_fraction)
        if data_subset_fraction > 1:
            raise ValueError(f"data_subset_fraction must be at most 1, not {data_subset_fraction}.")
        if not self.is_regression and n_classes < 2:
            raise ValueError(f"n_classes must be at least 2, not {n_classes}.")
        self.eval_batch_size = self.batch_size = batch_size
        self.n_classes, self.from_logits, self.cosine_steps = n_classes, from_logits, cosine_steps
        alone = n_estimators == 1
        self.dropout = 0 if alone else check_rate(dropout)
        self.data_subset_fraction = 1 if alone else data_subset_fraction
        self.loss = Loss(class_weights, focal_loss, loss_temperature)
        channels = 1 if self.is_regression or n_classes == 2 else n_classes
        self.trees = Trees(n_estimators, depth, channels, None if alone else selected_variables)
        self.register_buffer("bag_keys", torch.randint(1, _PRIME, (2, n_estimators)))
        self._held_forest: Forest | None = None
        if d_in is not None:
            require_positive(d_in=d_in)
            self.trees.build(d_in)

    @classmethod
    def from_schema(cls, schema: Schema, **settings: Any) -> Self:
        task_type = "classification" if schema.n_classes else "regression"
        d_in = schema.numeric_width()
        return cls(task_type=task_type, d_in=d_in, n_classes=schema.n_classes, **settings)

    def forward(self, inputs: Tensor, tree_mask: Tensor | None = None) -> Tensor:
        """Return logits (B, classes) or values (B,).

        A row uses the trees that `tree_mask` (B, trees) and dropout keep, or all if none is kept.
        """
        inputs = self._accept(inputs)
        if self.training or len(inputs) <= self.batch_size:
            return self._mix(inputs, tree_mask)
        chunks = [slice(i, i + self.batch_size) for i in range(0, len(inputs), self.batch_size)]
        return torch.cat(
            [self._mix(inputs[c], None if tree_mask is None else tree_mask[c]) for c in chunks]
        )

    def leaf_indices(self, inputs: Tensor) -> Tensor:
        """(B, trees): the leaf that each row reaches, counted from the left."""
        inputs = self._accept(inputs)
        forest = Forest(*self.trees.export())
        leaves = torch.cat([Walk(forest, chunk).leaves for chunk in inputs.split(self.batch_size)])
        return leaves.long() % self.trees.leaf_weights.shape[1]

    def get_representation(self, inputs: Tensor) -> Tensor:
        """(B, trees, leaves): `leaf_indices` as one-hot vectors."""
        weights = self.trees.leaf_weights
        blank = weights.new_zeros(len(inputs), *weights.shape)
        return blank.scatter_(2, self.leaf_indices(inputs)[..., None], 1)

    def bags(self, rows: Tensor) -> Tensor:
        """(B, trees): whether a tree trains on a row. Hashing avoids a table of all rows."""
        factors, offsets = self.bag_keys
        return (rows[:, None] * factors + offsets) % _PRIME < self.data_subset_fraction * _PRIME

    def recipe(self, spec: TrainerSpec, n_rows: int) -> Recipe:
        return Recipe.standard(spec, n_rows, largest_batch=self.batch_size)

    def setup(self, train: Batch, recipe: Recipe) -> None:
        self.trees.build(train.x_num.shape[1])
        self.loss.count_classes(train.y, self.n_classes, train.weights)

    def make_optimizer(self, recipe: Recipe) -> torch.optim.Optimizer:
        groups = [
            {"params": [self.trees.get_parameter(name)], "lr": recipe.lr * factor}
            for name, factor in self.lr_factors.items()
        ]
        return torch.optim.AdamW(groups, weight_decay=recipe.weight_decay, fused=True)

    def before_step(self, trainer: Trainer) -> None:
        if self.cosine_steps:
            elapsed = trainer.step / self.cosine_steps + 1
            phase = elapsed / 2 ** math.floor(math.log2(elapsed)) - 1
            lr = trainer.recipe.lr * (1 + math.cos(math.pi * phase)) / 2
            for group, factor in zip(
                trainer.optimizer.param_groups, self.lr_factors.values(), strict=True
            ):
                group["lr"] = lr * factor

    def training_loss(self, batch: Batch) -> Tensor:
        bags = self.bags(batch.index) if self.data_subset_fraction < 1 else None
        return self.loss(self(batch.x_num, bags), batch.y, batch.weights)

    @contextmanager
    def predicting(self) -> Iterator[None]:
        self._held_forest = Forest(*self.trees.export()) if self.trees.d_in else None
        try:
            yield
        finally:
            self._held_forest = None

    def _accept(self, inputs: Tensor) -> Tensor:
        self.trees.build(inputs.shape[1])
        return inputs.to(self.trees.leaf_values.dtype)

    def _mix(self, x: Tensor, tree_mask: Tensor | None) -> Tensor:
        entries = self.trees(x, self._held_forest)
        logits, values = entries.split([1, len(entries) - 1])
        kept = None if tree_mask is None else tree_mask.to(logits.dtype)
        if self.training and self.dropout:
            survivors = keep_mask(logits[0], self.dropout)
            kept = survivors if kept is None else survivors.mul_(kept)
        if kept is not None:
            # Subtract from the row's largest entry, so that an all-zero mask removes no tree.
            removed = kept.amax(1, keepdim=True) - kept
            logits = logits.add(removed, alpha=-1e30)
        if self.from_logits or self.is_regression:
            mixed = (logits.softmax(2) * values).sum(2)
            return mixed[0] if self.is_regression else self._for_each_class(mixed).T
        by_tree = self._for_each_class(values).log_softmax(0)
        return (logits.log_softmax(2) + by_tree).logsumexp(2).T

    def _for_each_class(self, logits: Tensor) -> Tensor:
        """Expand the single channel z of a binary task to the logits (0, z), on axis 0."""
        return torch.cat([torch.zeros_like(logits), logits]) if self.n_classes == 2 else logits
