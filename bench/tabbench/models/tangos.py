"""TANGOS, by Jeffares et al., arXiv:2303.05506: an MLP with penalties on its input gradients."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from tabbench.data.encoded import Schema
from tabbench.models.layers.checks import require_count, require_not_negative
from tabbench.models.layers.dropout import dropout, keep_mask
from tabbench.models.mlp import MLP
from tabbench.training.batch import Batch
from tabbench.training.loop import Trainer
from tabbench.training.network import task_loss, weighted

_EPSILON = 1e-6


class Tangos(MLP):
    """An MLP with penalties on attributions: the last hidden units' gradients in the inputs.

    `lambda1` weights specialisation, the attributions' mean absolute entry. `lambda2` weights
    orthogonalisation, their mean absolute cosine over `subsample` random pairs (0: all pairs).
    """

    max_entries = 2**24  # the most attribution entries to hold at once

    static_step = False
    takes_weights = True

    def __init__(
        self,
        d_in: int,
        d_out: int,
        d_layers: Sequence[int],
        dropout: float,
        lambda1: float,
        lambda2: float,
        subsample: int = 50,
        *,
        warmup_epochs: int = 0,
    ) -> None:
        super().__init__(d_in, d_out, d_layers, dropout)
        if not d_layers:
            raise ValueError("d_layers must hold at least one width: the penalties act on it.")
        require_not_negative(lambda1=lambda1, lambda2=lambda2)
        require_count(subsample=subsample, warmup_epochs=warmup_epochs)
        self.lambda1, self.lambda2 = lambda1, lambda2
        self.subsample = subsample
        self.warmup_epochs = warmup_epochs
        self._warming_up = False
        self._widest = max(d_in, *d_layers) * min(d_in, d_layers[-1])

    @classmethod
    def from_schema(cls, schema: Schema, **settings: Any) -> Self:
        if settings.get("d_layers") is None:  # the authors' rule
            settings["d_layers"] = [schema.numeric_width() + 1] * 2
        return super().from_schema(schema, **settings)

    def cal_representation(self, x: Tensor) -> Tensor:
        """The last hidden layer, (B, H), after its ReLU and before its dropout."""
        return self._hidden(x)[0]

    def cal_tangos_loss(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The unweighted specialisation and orthogonalisation penalties."""
        specialisation, orthogonalisation = self._penalties(self._hidden(x)[1])
        return specialisation, orthogonalisation

    def before_step(self, trainer: Trainer) -> None:
        self._warming_up = trainer.epoch < self.warmup_epochs

    def training_loss(self, batch: Batch) -> Tensor:
        if self._warming_up or not (self.lambda1 or self.lambda2):
            return super().training_loss(batch)
        hidden, gates = self._hidden(batch.x_num)
        output = self.head(dropout(hidden, self.dropout, self.training)).squeeze(-1)
        specialisation, orthogonalisation = self._penalties(
            gates, bool(self.lambda1), batch.weights
        )
        penalty = self.lambda1 * specialisation + self.lambda2 * orthogonalisation
        return task_loss(output, batch.y, weights=batch.weights) + penalty

    def _hidden(self, x: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The representation, and the factor by which each layer multiplied its linear part."""
        gates = []
        for layer in self.layers:
            x = layer(x)
            gate = x.detach().sign().clamp_(min=0)
            if self.training and self.dropout and layer is not self.layers[-1]:
                gate *= keep_mask(gate, self.dropout).div_(1 - self.dropout)
            x = x * gate
            gates.append(gate)
        return x, gates

    def _penalties(
        self, gates: list[Tensor], specialise: bool = True, weights: Tensor | None = None
    ) -> Tensor:
        gates = [*gates[:-1], weighted(gates[-1], weights)]
        sums = partial(self._penalty_sums, self._draw_pairs(gates[-1]), specialise)
        n_rows, chunk = len(gates[0]), max(1, self.max_entries // self._widest)
        if n_rows <= chunk:
            return sums(*gates) / n_rows
        # Without recomputation, the backward pass would hold every chunk's attributions.
        chunks = zip(*(gate.split(chunk) for gate in gates), strict=True)
        parts = [checkpoint(sums, *rows, use_reentrant=False) for rows in chunks]
        return torch.stack(parts).sum(dim=0) / n_rows

    def _draw_pairs(self, last_gate: Tensor) -> Tensor | None:
        """Draw pairs of units: all first units, then all second ones. None means every pair."""
        width, device = last_gate.shape[1], last_gate.device
        if not 0 < self.subsample < math.comb(width, 2):
            return None
        first = torch.randint(width, (self.subsample,), device=device)
        step = torch.randint(1, width, (self.subsample,), device=device)
        return torch.cat([first, (first + step) % width])

    def _penalty_sums(self, pairs: Tensor | None, specialise: bool, *gates: Tensor) -> Tensor:
        """Sum both penalties over the rows.

        The last gate is 0 or the row's weight, so it is applied to the norms and cosines, which is
        cheaper than applying it to the gradients.
        """
        *inner, active = (gate.T.contiguous() for gate in gates)
        gradients = self._gradients(inner, None if specialise else pairs)
        specialisation = active.new_zeros(())
        if specialise:
            n_entries = gradients.shape[0] * gradients.shape[1]
            specialisation = (gradients.abs().sum(dim=1) * active).sum() / n_entries
            gradients = gradients if pairs is None else gradients.index_select(0, pairs)
        # A cosine multiplies two of these.
        active = (active if pairs is None else active[pairs]).sqrt()
        scale = active * (gradients * gradients).sum(dim=1).clamp(min=_EPSILON**2).rsqrt()
        if pairs is None:
            directions = (gradients * scale[:, None]).permute(2, 0, 1).contiguous()
            cosines = (directions @ directions.mT).triu(1)
            n_pairs = max(1, math.comb(len(active), 2))
        else:
            cosines = torch.mul(*gradients.chunk(2)).sum(dim=1) * torch.mul(*scale.chunk(2))
            n_pairs = len(cosines)
        return torch.stack([specialisation, cosines.abs().sum() / n_pairs])

    def _gradients(self, gates: list[Tensor], units: Tensor | None) -> Tensor:
        """(units, d_in, B): the attributions before the last ReLU, in closed form.

        They are a product of weights and gates, which is cheapest from its narrower end. With the
        rows last, each layer is one matrix product and all else runs along contiguous memory.
        """
        *inner, last = (layer.get_parameter("weight") for layer in self.layers)
        weights = [*inner, last if units is None else last[units]]
        if len(weights[-1]) >= weights[0].shape[1]:
            return _gated_product(weights, gates)
        return _gated_product([w.T for w in reversed(weights)], gates[::-1]).transpose(0, 1)


def _gated_product(matrices: list[Tensor], gates: list[Tensor]) -> Tensor:
    """…M₂·diag(g₂)·M₁·diag(g₁)·M₀ for each row's gates (width, B). Without gates, one for all."""
    product = matrices[0].contiguous()[..., None]
    for gate, matrix in zip(gates, matrices[1:], strict=True):
        product = torch.tensordot(matrix, product * gate[:, None], dims=1)
    return product
