"""The base class of networks: the hooks that the training loop calls, each with a default."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tabbench.data.encoded import Schema
from tabbench.specs import TrainerSpec
from tabbench.specs.objective import LARGEST_EXPONENT, Objective
from tabbench.training.batch import Batch
from tabbench.training.optimizers import AdamW

if TYPE_CHECKING:
    from tabbench.training.loop import Trainer


@dataclass(frozen=True)
class Recipe:
    """The `trainer` settings with every `auto` decided."""

    lr: float
    weight_decay: float
    batch_size: int
    max_epochs: int
    patience: int | None
    clip_norm: float | None = None
    drop_last: bool = False
    bfloat16: bool = False
    cuda_graph: bool = False
    min_gain: float = 0.0
    average_epochs: float | None = None
    muon_lr: float | None = None

    @classmethod
    def standard(cls, spec: TrainerSpec, n_rows: int, largest_batch: int = 256) -> Self:
        """Resolve `auto`. The batch is the largest power of two that gives an epoch 16 steps."""
        fitting = 2 ** (max(n_rows // 16, 16).bit_length() - 1)
        return cls(
            lr=1e-3 if spec.lr == "auto" else spec.lr,
            weight_decay=spec.weight_decay,
            batch_size=min(fitting, largest_batch)
            if spec.batch_size == "auto"
            else spec.batch_size,
            max_epochs=spec.max_epochs,
            patience=16 if spec.patience == "auto" else spec.patience,
            clip_norm=spec.clip_norm,
        )


@dataclass(frozen=True)
class Account:
    """A network's own explanation of B predictions, over D columns: `x_num`, then `x_cat`."""

    importance: Tensor | None = None  # (B, D), not negative
    masks: Tensor | None = None  # (B, steps, D)
    neighbours: Tensor | None = None  # (B, K) positions among the training rows, nearest first
    weights: Tensor | None = None  # (B, K), each neighbour's share in the prediction


class Network(nn.Module):
    """A network whose `forward(x_num, x_cat)` gives (B, classes) logits or (B,) values."""

    eval_batch_size = 2048
    # Whether each step runs the same kernels with the same constants, as a CUDA graph needs.
    static_step = False
    # Whether the loss uses `Batch.weights`. A class with its own loss or epoch must set it again.
    takes_weights = True
    # Set once further epochs would change nothing.
    is_spent = False
    # The `trainer` keys that it does not support, each with advice. Setting one is an error.
    refused_keys: Mapping[str, str] = {}
    # The run's loss, which the standard `training_loss` heeds.
    objective = Objective()

    @classmethod
    def from_schema(cls, schema: Schema, **settings: Any) -> Self:
        """Build the network for a task from the `model` block of its YAML file.

        By default it has a plain module's contract: it is built as `cls(n_num, cat_cardinalities,
        d_out, **settings)`, always gets two tensors, and returns (B, d_out).
        """
        network = cls(schema.n_num, list(schema.cat_cardinalities), schema.d_out, **settings)
        network.register_forward_pre_hook(_with_both_inputs)
        network.register_forward_hook(_with_flat_values)
        return network

    def record(self, **values: Tensor | float) -> None:
        """Add columns to history.csv: each has the mean of what was recorded in the epoch."""
        for name, value in values.items():
            kept = value.detach() if isinstance(value, Tensor) else value
            vars(self).setdefault("_recorded", {}).setdefault(name, []).append(kept)

    def take_recorded(self) -> dict[str, float]:
        recorded = vars(self).pop("_recorded", {})
        return {name: float(sum(values) / len(values)) for name, values in recorded.items()}

    def recipe(self, spec: TrainerSpec, n_rows: int) -> Recipe:
        return Recipe.standard(spec, n_rows)

    def setup(self, train: Batch, recipe: Recipe) -> None:
        """Initialise from the training rows, or keep them, before the first step.

        Store whatever prediction needs from them in a buffer, which may have any shape.
        """

    def undecayed(self) -> Iterator[nn.Parameter]:
        """Return the parameters that get no weight decay."""
        return iter(())

    def hidden_matrices(self) -> Iterator[Tensor]:
        """Return the matrices that Muon trains: those of all linear layers but the head."""
        weights = [module.weight for module in self.modules() if isinstance(module, nn.Linear)]
        return (weight for weight in weights[:-1] if min(weight.shape) > 1)

    def make_optimizer(self, recipe: Recipe) -> torch.optim.Optimizer:
        spared = set(self.undecayed())
        matrices = set(self.hidden_matrices() if recipe.muon_lr else ()) - spared
        others = [p for p in self.parameters() if p not in matrices]
        muon = {"muon": True, "lr": recipe.muon_lr}
        groups: list[dict[str, Any]] = [
            {"params": [p for p in others if p not in spared]},
            {"params": [p for p in others if p in spared], "weight_decay": 0.0},
            {"params": [p for p in self.parameters() if p in matrices]} | muon,
        ]
        used = [group for group in groups if group["params"]]
        return AdamW(used, recipe.lr, recipe.weight_decay)

    @classmethod
    def may_use_torch_optimizers(cls) -> bool:
        """Whether to import PyTorch's compiler before a fit is timed, as its optimisers do."""
        return (cls.make_optimizer, cls.run_epoch) != (Network.make_optimizer, Network.run_epoch)

    def run_epoch(self, trainer: Trainer) -> Tensor:
        """Train until the next validation, and return the mean loss."""
        return trainer.run_pass(self.training_loss, trainer.optimizer)

    def before_step(self, trainer: Trainer) -> None:
        """Update any schedule before a step, from `trainer.step` or `trainer.progress`."""

    def training_loss(self, batch: Batch) -> Tensor:
        output = self(*batch.inputs)
        if self.objective.loss:
            return weighted(_named_losses(output, batch.y, self.objective), batch.weights).mean()
        return task_loss(output, batch.y, weights=batch.weights)

    @contextmanager
    def validation_weights(self) -> Iterator[None]:
        """Swap in the weights to validate and save, if they differ from those being trained."""
        yield

    @contextmanager
    def predicting(self) -> Iterator[None]:
        """Wraps a series of `predict_batch` calls, so that they can share work."""
        yield

    def predict_batch(self, batch: Batch) -> Tensor:
        """(B, classes) probabilities or (B,) standardised values."""
        output = self(*batch.inputs)
        return output if output.ndim == 1 else output.softmax(dim=-1)

    def explain_batch(self, batch: Batch) -> Account | None:
        return None

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> Any:
        """Load weights, resizing buffers to their stored shapes: `setup` sizes some by the data."""
        for name, buffer in list(self.named_buffers()):
            stored = state_dict.get(name)
            if stored is not None and stored.shape != buffer.shape:
                owner, _, attribute = name.rpartition(".")
                resized = torch.empty_like(stored, device=buffer.device)
                setattr(self.get_submodule(owner), attribute, resized)
        return super().load_state_dict(state_dict, strict, assign)


def both_inputs(x_num: Tensor | None, x_cat: Tensor | None) -> tuple[Tensor, Tensor]:
    """The inputs, with a tensor of no columns in place of None."""
    present = x_cat if x_num is None else x_num
    assert present is not None
    nothing = present.new_empty(present.shape[0], 0)
    return nothing.float() if x_num is None else x_num, nothing.long() if x_cat is None else x_cat


def _with_both_inputs(_: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    return (*both_inputs(*inputs[:2]), *inputs[2:]) if inputs[1:] else inputs


def _with_flat_values(_: nn.Module, inputs: object, output: Any) -> Any:
    return output[:, 0] if isinstance(output, Tensor) and output.shape[1:] == (1,) else output


def weighted(losses: Tensor, weights: Tensor | None) -> Tensor:
    """Each row's losses (B, ...) times its weight.

    Callers take the plain mean and do not divide by the batch's total weight. That would make a
    rare, heavy row count too little in the few batches that have it.
    """
    if weights is None:
        return losses
    return losses * weights.view(weights.shape + (1,) * (losses.ndim - weights.ndim))


def task_loss(
    output: Tensor, y: Tensor, reduction: str = "mean", weights: Tensor | None = None
) -> Tensor:
    """Squared error for values, cross-entropy for class indices."""
    if y.ndim == 1 and output.shape[1:] == (1,):  # or it would be compared with every target
        output = output[:, 0]
    if weights is not None:
        losses = weighted(task_loss(output, y, "none"), weights)
        return losses if reduction == "none" else getattr(losses, reduction)()
    if y.is_floating_point():
        return F.mse_loss(output, y, reduction=reduction)
    return F.cross_entropy(output, y, reduction=reduction)


def _named_losses(output: Tensor, y: Tensor, objective: Objective) -> Tensor:
    """Each row's pinball loss, or half its deviance up to a constant, for log-predictions."""
    if not objective.has_log_link:
        return torch.maximum(
            objective.quantile * (y - output), (1 - objective.quantile) * (output - y)
        )
    log = output.float().clamp(-LARGEST_EXPONENT, LARGEST_EXPONENT)

    def integral(power: float) -> Tensor:
        return (power * log).exp() / power if power else log

    return integral(2 - objective.power) - y * integral(1 - objective.power)
