"""The TabPack network, and the model that gives it rows to choose its ensemble on."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from tabbench.data.encoded import Rows, Schema
from tabbench.models.base import parse_arguments
from tabbench.models.neural import NeuralModel
from tabbench.models.tabpack.optimizer import PackOptimizer
from tabbench.models.tabpack.pack import (
    Pack,
    PackSpec,
    draw_pack,
    forward,
    joined,
    members_of,
    size_of,
)
from tabbench.models.tabpack.selection import EnsembleSelector
from tabbench.specs import TrainerSpec
from tabbench.training.batch import Batch
from tabbench.training.context import Context
from tabbench.training.loop import Trainer
from tabbench.training.network import Network, Recipe, task_loss
from tabbench.training.stopping import History, diverged

_HELD_OUT_OF_A_REFIT = 0.1


class PackNetwork(Network):
    """Trains a pack of members, and predicts with the ensemble chosen from them.

    The buffers hold the ensemble, and the optimiser holds the members still in training. Before
    training, set `selection` and its `held_out` rows. Each selector in `on_halves` makes the same
    choice on half of those rows.
    """

    eval_batch_size = 256
    selection: EnsembleSelector
    on_halves: Sequence[EnsembleSelector] = ()
    held_out: Batch

    def __init__(self, schema: Schema, spec: PackSpec) -> None:
        super().__init__()
        self.schema, self.spec = schema, spec
        deepest = spec.model_copy(update={"n_members": 1, "n_blocks": spec.n_blocks[1:] * 2})
        for name, tensor in draw_pack(schema, deepest).items():
            self.register_buffer(name, tensor.detach())

    @classmethod
    def from_schema(cls, schema: Schema, **settings: Any) -> Self:
        return cls(schema, parse_arguments(PackSpec, settings))

    @property
    def ensemble(self) -> Pack:
        return dict(self.named_buffers())

    def make_optimizer(self, recipe: Recipe) -> PackOptimizer:
        device = self.ensemble["head"].device
        pack = draw_pack(self.schema, self.spec)
        return PackOptimizer(
            {n: t.detach().to(device).requires_grad_(t.requires_grad) for n, t in pack.items()}
        )

    def run_epoch(self, trainer: Trainer) -> Tensor:
        optimizer = trainer.optimizer
        assert isinstance(optimizer, PackOptimizer)
        if self.is_spent:  # a refit runs a fixed number of epochs, even if all members have stopped
            return torch.zeros(())
        pack = optimizer.pack
        loss = trainer.run_pass(lambda batch: summed_loss(pack, batch), optimizer) / size_of(pack)
        with torch.no_grad():
            chunks = self.held_out.chunks(self.eval_batch_size)
            outputs = torch.cat([_predictions(pack, chunk) for chunk in chunks], dim=1)
        predictions = outputs.cpu().numpy()
        goes_on = self.selection.observe(members_of(pack), predictions, trainer.epoch)
        for selection in self.on_halves:  # they only predict, and so keep no weights
            selection.observe([{}] * len(goes_on), predictions, trainer.epoch, goes_on)
        if not self.selection.ensemble:
            raise diverged("its members' predictions are", trainer.epoch + 1)
        if not all(goes_on):
            optimizer.keep(torch.tensor(goes_on, device=outputs.device))
        self.is_spent = not any(goes_on)
        chosen = joined([checkpoint.member for checkpoint in self.selection.ensemble])
        self.load_state_dict({name: t[:0] for name, t in self.ensemble.items()} | chosen)
        return loss

    def predict_batch(self, batch: Batch) -> Tensor:
        return _predictions(self.ensemble, batch).mean(dim=0)


def summed_loss(pack: Pack, batch: Batch) -> Tensor:
    """Sum the members' losses, so that each gets the gradient that it would get alone."""
    size, output = size_of(pack), forward(pack, batch.x_num, training=True)
    weights = None if batch.weights is None else batch.weights.repeat(size)
    losses = task_loss(output.flatten(0, 1).squeeze(1), batch.y.repeat(size), "none", weights)
    return losses.view(size, -1).mean(dim=1).nan_to_num(posinf=0).sum()


def _predictions(pack: Pack, batch: Batch) -> Tensor:
    output = forward(pack, batch.x_num)
    return output.squeeze(2) if output.shape[2] == 1 else output.softmax(dim=2)


class TabPack(NeuralModel):
    """TabPack as a `Model`. It chooses its ensemble on the validation rows while it trains.

    That makes its predictions for those rows optimistic. So it also chooses an ensemble on each
    half of them, and reports for each row the prediction of the other half's ensemble.
    """

    network: PackNetwork
    takes_weights = True

    def __init__(self, schema: Schema, trainer: TrainerSpec, arguments: dict[str, Any]) -> None:
        super().__init__(schema, trainer, arguments, PackNetwork)

    def fit(self, train: Rows, val: Rows, context: Context) -> History:
        halves: list[np.ndarray] = []
        choosing = val
        if context.length:  # in a refit, `val` holds training rows
            aside = train.set_aside(_HELD_OUT_OF_A_REFIT, context.seed)
            choosing, train = train.take(aside), train.take(~aside)
        elif (half := val.set_aside(0.5, context.seed)).any():
            halves = [half, ~half]
        self._choosing = choosing, halves
        try:
            history = super().fit(train, val, context)
        finally:
            del self._choosing
        network = self.network
        if halves:
            first, second = (selection.predictions for selection in network.on_halves)
            self.held_out = self._in_target_units(np.where(halves[0], second.T, first.T).T)
        del network.selection, network.on_halves, network.held_out
        self.details["ensemble_size"] = size_of(network.ensemble)
        return history

    def _before_training(self, context: Context) -> None:
        (rows, halves), metric, spec = self._choosing, context.watched, self.network.spec

        def selector_on(chosen: np.ndarray) -> EnsembleSelector:
            part = rows.take(chosen)

            def error_of(output: np.ndarray) -> tuple[float, float]:
                given = part.y, self._in_target_units(output[chosen]), part.weights
                return metric.sort_key(metric(*given)), metric.tiebreak(*given)

            return EnsembleSelector(error_of, spec.member_patience, spec.max_ensemble)

        self.network.held_out = self._on_device(rows)
        self.network.selection = selector_on(np.ones(len(rows), bool))
        self.network.on_halves = [selector_on(half) for half in halves]
