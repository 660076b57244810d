"""What the estimators' `fit` adds to the training loop: callbacks, step decay, several scores."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from tabbench.training.batch import Batch
from tabbench.training.loop import Trainer
from tabbench.training.network import Network, Recipe
from tabbench.training.stopping import EarlyStopping


class Fitting(Network):
    """Trains `module` on `loss_of`. The last of the scores that `evaluate` gives stops it.

    Callbacks are called as in Keras: `on_train_*(logs)`, `on_epoch_*(epoch, logs)` and
    `on_batch_*(batch, logs)`, counting from 0.
    """

    def __init__(
        self,
        module: nn.Module,
        loss_of: Callable[[Batch], Tensor],
        evaluate: Callable[[], dict[str, float]],
        optimizer_params: dict[str, Any],
        scheduler_params: dict[str, Any] | None,
        callbacks: Sequence[object],
    ) -> None:
        super().__init__()
        self.module, self.loss_of, self.evaluate = module, loss_of, evaluate
        self.callbacks = callbacks
        options: dict[str, Any] = {"fused": True, **optimizer_params}
        self.adam = torch.optim.Adam(module.parameters(), **options)
        self.adam.register_step_post_hook(self._after_step)
        self.scheduler = (
            torch.optim.lr_scheduler.StepLR(self.adam, **scheduler_params)
            if scheduler_params
            else None
        )
        self.history: dict[str, list[float]] = {}
        self._batch = 0
        self._loss = torch.zeros(())

    def make_optimizer(self, recipe: Recipe) -> torch.optim.Optimizer:
        return self.adam

    def run_epoch(self, trainer: Trainer) -> Tensor:
        self.announce("on_epoch_begin", trainer.epoch, {})
        self._batch = 0
        return super().run_epoch(trainer)

    def training_loss(self, batch: Batch) -> Tensor:
        self.announce("on_batch_begin", self._batch, {})
        if not self.module.training:  # a callback has made predictions
            self.train()
        loss = self.loss_of(batch)
        self._loss = loss.detach()
        return loss

    def validate(self, stopping: EarlyStopping, train_loss: float) -> bool:
        scores = self.evaluate()
        logs = {"loss": train_loss, "lr": self.adam.param_groups[0]["lr"], **scores}
        for name, value in logs.items():
            self.history.setdefault(name, []).append(value)
        self.announce("on_epoch_end", stopping.history.epochs, logs)
        if self.scheduler:
            self.scheduler.step()
        if scores:
            return stopping.record([*scores.values()][-1])
        # With nothing to validate on, each epoch counts as better than the one before.
        epoch = stopping.history.epochs
        return stopping.record(math.nan, tiebreak=lambda: -epoch)

    def announce(self, event: str, *arguments: object) -> None:
        for callback in self.callbacks:
            if hasattr(callback, event):
                getattr(callback, event)(*arguments)

    def _after_step(self, *_: object) -> None:
        if self.callbacks:  # reading the loss waits for the device
            self.announce("on_batch_end", self._batch, {"loss": self._loss.item()})
        self._batch += 1
