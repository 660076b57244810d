"""The two steps of a GrowNet stage: what they minimise, and at which learning rate."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from tabbench.models.grownet.learner import measuring_norms, untracked_norms
from tabbench.models.layers.checks import require_above_zero, require_count, require_positive
from tabbench.training.batch import Batch
from tabbench.training.loop import Trainer
from tabbench.training.network import Recipe, weighted
from tabbench.training.packed import PackedAdam

_MEASURED_ROWS = 8192


@dataclass(frozen=True)
class Schedule:
    num_nets: int = 40
    epochs_per_stage: int = 1
    correct_epoch: int = 1
    lr_scaler: float = 3.0  # the corrective step's learning rate is this many times lower
    halving_period: int = 15  # stages between halvings of learning rate and weight decay

    def __post_init__(self) -> None:
        require_positive(
            num_nets=self.num_nets,
            epochs_per_stage=self.epochs_per_stage,
            halving_period=self.halving_period,
        )
        require_count(correct_epoch=self.correct_epoch)
        require_above_zero(lr_scaler=self.lr_scaler)

    def adam(self, parameters: Iterable[Tensor], recipe: Recipe, stage: int) -> PackedAdam:
        share = 0.5 ** ((stage - 1) // self.halving_period)
        decay = recipe.weight_decay * share
        return PackedAdam(parameters, recipe.lr * share, decay, decoupled=False)


def run_step(
    module: nn.Module,
    trainer: Trainer,
    loss_of: Callable[[Batch], Tensor],
    optimizer: torch.optim.Optimizer,
    n_passes: int,
) -> Tensor:
    """Train `module`, a learner or the whole ensemble, and leave it frozen."""
    with untracked_norms(module):
        for _ in range(n_passes):
            loss = trainer.run_pass(loss_of, optimizer)
            if trainer.context.out_of_time:
                break
    # Unlike in the paper, the norms' statistics are measured anew. After the few batches of a
    # small table, their running means would still be close to the initial 0 and 1.
    rows = torch.randperm(len(trainer.train), device=trainer.train.index.device)
    with measuring_norms(module):
        loss_of(trainer.train[rows[:_MEASURED_ROWS]])
    return loss


def loss_derivatives(scores: Tensor, targets: Tensor, output_dim: int) -> tuple[Tensor, Tensor]:
    """The task loss's gradient g and curvature s in each row's scores."""
    if output_dim == 1:
        return scores - targets, torch.ones_like(scores)
    p = scores.sigmoid() if output_dim == 2 else scores.softmax(dim=-1)
    return p - targets, p * (1 - p)


def newton_loss(
    step: Tensor, gradient: Tensor, curvature: Tensor, weights: Tensor | None = None
) -> Tensor:
    """The Newton loss mean[s·(step + g/s)²], less its constant to avoid dividing by a tiny s."""
    return weighted((step * (curvature * step + 2 * gradient)).sum(dim=-1), weights).mean()
