"""The TabNet network and its training hooks."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor

from tabbench.data.encoded import Schema
from tabbench.errors import InputError
from tabbench.models.layers.checks import (
    require_above_zero,
    require_flag,
    require_not_negative,
    require_positive,
)
from tabbench.models.tabnet.encoder import Encoder, Steps, linear_weight
from tabbench.models.tabnet.ghost import project, to_rows
from tabbench.models.tabnet.pretraining import check_ratio, pretrain
from tabbench.specs import TrainerSpec
from tabbench.training.batch import Batch
from tabbench.training.loop import Trainer
from tabbench.training.network import Account, Network, Recipe, task_loss, weighted
from tabbench.training.packed import PackedAdam


class TabNet(Network):
    """A linear head on the sum of the steps' decisions. `architecture` goes to `Encoder`.

    With `pretrain`, the encoder first learns for up to `pretraining_epochs` to fill in hidden
    cells of the training rows.
    """

    takes_weights = True

    def __init__(
        self,
        n_num: int,
        cat_dims: Sequence[int] = (),
        d_out: int = 1,
        *,
        lambda_sparse: float = 1e-3,
        lr_decay: float = 1.0,
        lr_decay_steps: int = 500,
        pretrain: bool = False,
        pretraining_ratio: float = 0.5,
        pretraining_epochs: int = 30,
        **architecture: Any,
    ) -> None:
        super().__init__()
        require_positive(lr_decay_steps=lr_decay_steps, pretraining_epochs=pretraining_epochs)
        require_not_negative(lambda_sparse=lambda_sparse)
        require_above_zero(lr_decay=lr_decay)
        require_flag(pretrain=pretrain)
        if lr_decay > 1:
            raise ValueError(f"lr_decay must be at most 1, not {lr_decay!r}.")
        self.lambda_sparse = lambda_sparse
        self.lr_decay, self.lr_decay_steps = lr_decay, lr_decay_steps
        self.pretrain, self.pretraining_epochs = pretrain, pretraining_epochs
        self.pretraining_ratio = check_ratio(pretraining_ratio)
        self.encoder = Encoder(n_num, cat_dims, **architecture)
        self.head = linear_weight(self.encoder.n_d, d_out)

    @classmethod
    def from_schema(cls, schema: Schema, **settings: Any) -> Self:
        return cls(schema.n_num, schema.cat_cardinalities, schema.d_out, **settings)

    def forward(self, x_num: Tensor | None, x_cat: Tensor | None = None) -> Tensor:
        return self._output(self._encode(x_num, x_cat))

    def output_and_penalty(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the output, and `lambda_sparse` times the masks' mean entropy."""
        blocks = self._encode(*batch.inputs)
        if batch.weights is None:  # without weights, the order of rows does not matter
            counted = masks = torch.cat([m.flatten() for steps in blocks for m in steps.masks])
        else:
            by_row = to_rows([torch.stack(steps.masks, dim=1) for steps in blocks])
            counted, masks = weighted(by_row, batch.weights.to(by_row)).flatten(), by_row.flatten()
        scale = -self.lambda_sparse / (len(batch) * self.encoder.n_steps)
        return self._output(blocks), counted.dot((masks + 1e-15).log()) * scale

    def training_loss(self, batch: Batch) -> Tensor:
        output, penalty = self.output_and_penalty(batch)
        return task_loss(output, batch.y, weights=batch.weights) + penalty

    def recipe(self, spec: TrainerSpec, n_rows: int) -> Recipe:
        if spec.batch_size == 1:
            raise InputError("trainer.batch_size=1: TabNet's batch norms need at least 2 rows.")
        return Recipe.standard(spec, n_rows, largest_batch=1024)

    def make_optimizer(self, recipe: Recipe) -> PackedAdam:
        return PackedAdam(self.parameters(), recipe.lr, recipe.weight_decay, decoupled=True)

    def run_epoch(self, trainer: Trainer) -> Tensor:
        if self.pretrain and not trainer.epoch:
            pretrain(self.encoder, trainer, self.pretraining_ratio, self.pretraining_epochs)
            self.train()
        return super().run_epoch(trainer)

    def before_step(self, trainer: Trainer) -> None:
        if self.lr_decay < 1:
            decay = self.lr_decay ** (trainer.step / self.lr_decay_steps)
            for group in trainer.optimizer.param_groups:
                group["lr"] = trainer.recipe.lr * decay

    def explain_batch(self, batch: Batch) -> Account:
        """A column's importance is its masks, each weighted by the size of that step's decision."""
        blocks = self._encode(*batch.inputs)
        masks = to_rows([torch.stack(steps.masks, dim=1) for steps in blocks])
        decisions = to_rows([torch.stack(steps.decisions, dim=1) for steps in blocks])
        return Account(importance=(decisions.sum(2, keepdim=True) * masks).sum(1), masks=masks)

    def _encode(self, x_num: Tensor | None, x_cat: Tensor | None) -> list[Steps]:
        return self.encoder(self.encoder.embed(x_num, x_cat))

    def _output(self, blocks: list[Steps]) -> Tensor:
        totals = [torch.stack(steps.decisions).sum(0) for steps in blocks]
        return to_rows([project(self.head, total) for total in totals]).squeeze(-1)
