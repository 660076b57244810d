"""TabNet's self-supervised task: rebuild the hidden cells of a row from the others."""

from dataclasses import replace

import torch
from torch import Tensor

from tabbench.models.tabnet.encoder import Encoder, FeatureTransformers, linear_weight
from tabbench.models.tabnet.ghost import project, to_rows
from tabbench.stats.metrics import METRICS
from tabbench.training.batch import Batch
from tabbench.training.context import Context
from tabbench.training.loop import Trainer, evaluating
from tabbench.training.network import Network
from tabbench.training.stopping import EarlyStopping

RECONSTRUCTION = replace(METRICS["rmse"], name="reconstruction")  # tells stopping the direction


def check_ratio(ratio: float) -> float:
    if isinstance(ratio, str) or not 0 < ratio < 1:
        raise ValueError(f"pretraining_ratio must lie between 0 and 1, not {ratio!r}.")
    return ratio


class Autoencoder(Network):
    """An encoder with a decoder on top. Training hides each cell with probability `ratio`."""

    def __init__(self, encoder: Encoder, ratio: float) -> None:
        super().__init__()
        self.encoder = encoder
        self.ratio = check_ratio(ratio)
        n_d = encoder.n_d
        self.decoder = FeatureTransformers(encoder.n_steps, n_d, n_d, 1, 1, encoder.momentum)
        self.head = linear_weight(n_d, encoder.d_in)

    def forward(self, x: Tensor, hidden: Tensor) -> Tensor:
        """Rebuild embedded rows (B, d_in). `hidden` (B, columns) is 1 at the cells to hide."""
        shown = 1 - hidden
        blocks = []
        for steps in self.encoder(x * shown[:, self.encoder.column_of], prior=shown):
            decoded = [self.decoder(d, step) for step, d in enumerate(steps.decisions)]
            blocks.append(project(self.head, torch.stack(decoded).sum(0)))
        return to_rows(blocks)

    def loss(self, batch: Batch, hidden: Tensor) -> Tensor:
        """The squared error at hidden positions, in units of each position's variance."""
        x = self.encoder.embed(*batch.inputs)
        variance = x.var(0, correction=min(1, len(x) - 1))
        errors = (self(x, hidden) - x).square() / variance.where(variance > 0, 1)
        counted = hidden[:, self.encoder.column_of]
        return ((errors * counted).sum(1) / (counted.sum(1) + 1e-9)).mean()

    def training_loss(self, batch: Batch) -> Tensor:
        return self.loss(batch, self._hide(len(batch)))

    def validation_loss(self, rows: Batch) -> float:
        """Return the loss with the same cells hidden each time, so that epochs can be compared."""
        generator = torch.Generator(self.head.device).manual_seed(0)
        with evaluating(self):
            return self.loss(rows, self._hide(len(rows), generator)).item()

    def _hide(self, n_rows: int, generator: torch.Generator | None = None) -> Tensor:
        cells = self.head.new_empty(n_rows, self.encoder.n_columns)
        return cells.bernoulli_(self.ratio, generator=generator)


def pretrain(encoder: Encoder, supervised: Trainer, ratio: float, max_epochs: int) -> None:
    """Train `encoder` without labels, with the rows, recipe and deadline of a supervised fit.

    A tenth of the rows is held out to stop on.
    """
    rows, device = supervised.train, supervised.train.index.device
    order = torch.randperm(len(rows), device=device)
    n_held = len(rows) // 10
    held, seen = rows[order[: n_held or None]], rows[order[n_held:]]
    network = Autoencoder(encoder, ratio).to(device)

    def validate(stopping: EarlyStopping, train_loss: float) -> bool:
        return stopping.record(network.validation_loss(held))

    # A context of its own: pruning must not take these losses for the run's scores.
    context = Context(RECONSTRUCTION, deadline=supervised.context.deadline)
    Trainer(network, seen, replace(supervised.recipe, max_epochs=max_epochs), context).fit(validate)
