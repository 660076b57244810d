"""The training loop."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial

import torch
from torch import Tensor
from torch.nn.utils import clip_grads_with_norm_, get_total_norm

from tabbench.errors import InputError
from tabbench.training.allocator import keeping_freed_memory
from tabbench.training.averaging import RunningAverage
from tabbench.training.batch import Batch, batch_sizes
from tabbench.training.capture import CapturedGradients
from tabbench.training.context import Context
from tabbench.training.device import autocast, flushing_denormals
from tabbench.training.limits import starting_in_time
from tabbench.training.network import Network, Recipe
from tabbench.training.stopping import EarlyStopping, History, diverged

Validate = Callable[[EarlyStopping, float], bool]


class Trainer:
    """Trains one network on rows that are already on its device."""

    def __init__(self, network: Network, train: Batch, recipe: Recipe, context: Context) -> None:
        self.network = network
        self.train = train
        self.recipe = recipe
        self.context = context
        self.epoch = 0  # epochs and steps that have been completed
        self.step = 0
        self._sizes = batch_sizes(len(train), recipe.batch_size, recipe.drop_last)
        self._captured: CapturedGradients | None = None
        self._average: RunningAverage | None = None

    @cached_property
    def optimizer(self) -> torch.optim.Optimizer:
        return self.network.make_optimizer(self.recipe)

    @property
    def steps_per_epoch(self) -> int:
        return len(self._sizes)

    @property
    def progress(self) -> float:
        """The share of all planned steps that has been completed."""
        return self.step / (self.steps_per_epoch * self.recipe.max_epochs)

    @keeping_freed_memory()
    def fit(self, validate: Validate) -> History:
        """Train until early stopping ends it, and leave the network with its best weights.

        `validate(stopping, train_loss)` reports the epoch's score to `stopping`, and returns
        whether this is the best epoch so far.
        """
        with starting_in_time(self.context.deadline, lambda: self.step):
            self.network.setup(self.train, self.recipe)
            if self.recipe.muon_lr and not any(g.get("muon") for g in self.optimizer.param_groups):
                raise InputError(
                    f"trainer.muon_lr would have no effect: {type(self.network).__name__} has "
                    "its own optimiser, or no hidden matrices. Set it to null."
                )
            if epochs := self.recipe.average_epochs:
                self._average = RunningAverage(self.network, epochs * self.steps_per_epoch)
            return self._train(validate)

    def _train(self, validate: Validate) -> History:
        network = self.network
        stopping = EarlyStopping(self.context, self.recipe.patience, self.recipe.min_gain)
        best: dict[str, Tensor] = {}
        while self.epoch < self.recipe.max_epochs and not stopping.should_stop:
            network.train()
            loss = network.run_epoch(self).item()  # the epoch's only wait for the device
            self.epoch += 1
            if not math.isfinite(loss):
                raise diverged("its loss is", self.epoch)
            averaged = self._average.in_place() if self._average else nullcontext()
            with averaged, network.validation_weights():
                if validate(stopping, loss):
                    best = {name: value.clone() for name, value in network.state_dict().items()}
            if recorded := network.take_recorded():
                row = stopping.history.curve[-1]
                if taken := recorded.keys() & {*row, "member"}:
                    raise InputError(
                        f"history.csv has a column {min(taken)} already. Record another name."
                    )
                row |= recorded
            if network.is_spent and not self.context.length:
                break
        network.load_state_dict(best)
        network.zero_grad()
        network.eval()
        return stopping.history

    @flushing_denormals()
    def run_pass(
        self, loss_of: Callable[[Batch], Tensor], optimizer: torch.optim.Optimizer
    ) -> Tensor:
        """Take a step on each batch of a fresh shuffle, and return the mean loss."""
        parameters = [p for group in optimizer.param_groups for p in group["params"]]
        order = torch.randperm(len(self.train), device=self.train.index.device)
        batches = order[: sum(self._sizes)].split(self._sizes)
        gradients = partial(self._gradients, loss_of, parameters)
        if self.recipe.cuda_graph and not self._captured:
            self._captured = CapturedGradients(gradients, self.network, parameters, batches[0])
        captured, losses = self._captured, []
        for rows in batches:
            self.network.before_step(self)
            losses.append(captured(rows) if captured and captured.serves(rows) else gradients(rows))
            optimizer.step()
            if self._average:
                self._average.update()
            self.step += 1
            if self.context.out_of_time:
                break
        return torch.stack(losses).mean()

    def _gradients(
        self, loss_of: Callable[[Batch], Tensor], parameters: list[Tensor], rows: Tensor
    ) -> Tensor:
        for parameter in parameters:
            parameter.grad = None
        with autocast(rows.device, self.recipe.bfloat16):
            loss = loss_of(self.train[rows])
        loss.backward()
        if self.recipe.clip_norm is not None:
            _clip(parameters, self.recipe.clip_norm)
        return loss.detach()


def _clip(parameters: list[Tensor], largest_norm: float) -> None:
    """Clip like `clip_grad_norm_`, but on a CPU skip the scaling if the norm is small enough."""
    norm = get_total_norm([p.grad for p in parameters if p.grad is not None])
    if not norm.is_cpu or norm > largest_norm:
        clip_grads_with_norm_(parameters, largest_norm, norm)


@contextmanager
def evaluating(network: Network) -> Iterator[None]:
    network.eval()
    with torch.no_grad(), network.predicting():
        yield


def predict(network: Network, rows: Batch) -> Tensor:
    """Predict in chunks, halving their size permanently when the device runs out of memory."""
    while True:
        size = min(network.eval_batch_size, len(rows))
        try:
            with evaluating(network):
                return torch.cat([network.predict_batch(chunk) for chunk in rows.chunks(size)])
        except torch.OutOfMemoryError:
            if size == 1:
                raise
            network.eval_batch_size = size // 2
