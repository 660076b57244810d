"""The ProtoGate network and its training hooks."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor

from tabbench.data.encoded import Schema
from tabbench.errors import InputError
from tabbench.models.layers.checks import require_above_zero, require_not_negative, require_positive
from tabbench.models.layers.neighbours import NeighbourIndex
from tabbench.models.protogate.gating import GatingNet
from tabbench.models.protogate.relaxed_sort import relaxed_top_ranks
from tabbench.models.retrieval import RetrievalNetwork, frozen, in_chunks
from tabbench.specs import TrainerSpec
from tabbench.training.batch import Batch
from tabbench.training.loop import Trainer
from tabbench.training.network import Account, Recipe, weighted

# The authors train for 8,000 steps however few the rows. This minimum gives that in 200 epochs.
_FEWEST_STEPS_PER_EPOCH = 40


class ProtoGate(RetrievalNetwork[NeighbourIndex]):
    """A vote of the `pred_k` nearest training rows, each row masked by its own gates.

    Not in the paper: `n_prototypes` limits the voters to a stratified sample, `n_components`
    limits the open gates per row, and `exclude_self` stops a training row voting for itself.
    """

    takes_weights = True
    prototype_rows: Tensor

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        n_prototypes: int | None = None,
        n_components: int | None = None,
        dropout: float = 0.0,
        *,
        hidden_layer_list: Sequence[int] = (200,),
        a: float = 1.0,
        sigma: float = 0.5,
        pred_k: int = 3,
        sorting_tau: float = 16.0,
        l1_coef: float = 2e-4,
        lam: float = 1e-3,
        pred_coef: float = 1.0,
        exclude_self: bool = True,
    ) -> None:
        super().__init__()
        if output_dim < 2:
            raise ValueError(f"output_dim={output_dim} means regression, but ProtoGate classifies.")
        limits = {"n_prototypes": n_prototypes, "n_components": n_components}
        require_positive(pred_k=pred_k, **{name: n for name, n in limits.items() if n is not None})
        require_above_zero(sorting_tau=sorting_tau)
        require_not_negative(l1_coef=l1_coef, lam=lam, pred_coef=pred_coef)
        if n_prototypes is not None and n_prototypes < max(output_dim, pred_k):
            raise ValueError(
                f"n_prototypes={n_prototypes} is too few for {output_dim} classes and "
                f"pred_k={pred_k}: give {max(output_dim, pred_k)} or more."
            )
        self.output_dim, self.n_prototypes = output_dim, n_prototypes
        self.n_components, self.pred_k = n_components, pred_k
        self.sorting_tau, self.exclude_self = sorting_tau, exclude_self
        self.l1_coef, self.lam, self.pred_coef = l1_coef, lam, pred_coef
        self.gating = GatingNet(input_dim, a, sigma, hidden_layer_list, dropout=dropout)
        self.register_buffer("prototype_rows", torch.empty(0, dtype=torch.int64))

    @classmethod
    def from_schema(cls, schema: Schema, **settings: Any) -> Self:
        return cls(schema.numeric_width(), schema.d_out, **settings)

    def set_prototypes(self, X: Tensor, y: Tensor, weights: Tensor | None = None) -> None:
        """Keep the rows that vote, which become part of the state dict."""
        rows = torch.arange(len(X))
        if self.n_prototypes is not None and self.n_prototypes < len(X):
            rows = _stratified_sample(y.long().cpu(), self.n_prototypes)
        self.prototype_rows = rows = rows.to(X.device)
        self.train_x, self.train_y = X.detach()[rows], y.long()[rows]
        self.keep_vote_weights(None if weights is None else weights[rows])

    def forward(self, x: Tensor) -> Tensor:
        """(B, classes) log-probabilities: the vote, with one more vote shared by all classes."""
        voters = self._consult(x)[1]
        votes = x.new_full((len(x), self.output_dim), 1 / self.output_dim)
        votes.scatter_add_(1, self.train_y[voters], self._votes_of(voters).to(x))
        return (votes / (voters.shape[1] + 1)).log()

    def explain(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The gates (B, F), and the voters' positions (B, K) among the training rows."""
        gates, voters = self._consult(x)
        return gates, self.prototype_rows[voters]

    def loss(self, x: Tensor, y: Tensor, weights: Tensor | None = None) -> Tensor:
        """The soft count of wrong neighbours within the batch, plus both sparsity penalties."""
        gated, mu, _ = self._gate(x)
        centred = gated - gated.detach().mean(0)
        products = centred @ centred.T
        # Negative squared distances, up to a constant per row that does not change its ranks.
        scores, agree = 2 * products - products.diagonal(), y[:, None] == y
        if self.exclude_self:
            scores, agree = _off_diagonal(scores), _off_diagonal(agree)
        ranks = relaxed_top_ranks(scores, self.pred_k, self.sorting_tau)
        wrong = ranks.shape[1] - weighted((ranks.sum(1) * agree).sum(1), weights).mean()
        return (
            self.pred_coef * wrong
            + self.l1_coef * self.gating.first_layer_norm()
            + self.lam * self.gating.expected_open_gates(mu, weights)
        )

    def recipe(self, spec: TrainerSpec, n_rows: int) -> Recipe:
        if spec.batch_size == 1:
            raise InputError("trainer.batch_size=1 leaves a row no neighbour. Use 2 or more.")
        return replace(Recipe.standard(spec, n_rows, largest_batch=64), drop_last=True)

    def setup(self, train: Batch, recipe: Recipe) -> None:
        self.set_prototypes(train.x_num, train.y, train.weights)

    def make_optimizer(self, recipe: Recipe) -> torch.optim.Optimizer:
        decay = recipe.weight_decay
        return torch.optim.SGD(self.parameters(), recipe.lr, weight_decay=decay, fused=True)

    def run_epoch(self, trainer: Trainer) -> Tensor:
        losses = []
        for _ in range(math.ceil(_FEWEST_STEPS_PER_EPOCH / trainer.steps_per_epoch)):
            losses.append(super().run_epoch(trainer))
            if trainer.context.out_of_time:
                break
        return torch.stack(losses).mean()

    def training_loss(self, batch: Batch) -> Tensor:
        return self.loss(batch.x_num, batch.y, batch.weights)

    def memorise(self, x: Tensor, y: Tensor) -> NeighbourIndex:
        if not len(x):
            raise RuntimeError("ProtoGate has no prototypes yet: call set_prototypes(X, y) first.")
        return NeighbourIndex(
            in_chunks(lambda rows: self._gate(rows)[0], x, max(self.gating.widths))
        )

    def predict_batch(self, batch: Batch) -> Tensor:
        return self(batch.x_num).exp()

    def explain_batch(self, batch: Batch) -> Account:
        gates, voters = self._consult(batch.x_num)
        shares = self._votes_of(voters).to(gates) / voters.shape[1]
        return Account(importance=gates, neighbours=self.prototype_rows[voters], weights=shares)

    def _votes_of(self, voters: Tensor) -> Tensor:
        """(B, K): a row's K voters share K votes by their weights."""
        if self.vote_weights is None:
            return torch.ones_like(voters)
        weights = self.vote_weights[voters]
        return weights / weights.mean(1, keepdim=True)

    def _gate(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        gated, mu, gates = self.gating(x)
        if self.n_components is None or self.n_components >= x.shape[1]:
            return gated, mu, gates
        kept = torch.zeros_like(gates).scatter_(1, gates.topk(self.n_components).indices, 1)
        return gated * kept, mu, gates * kept

    def _consult(self, x: Tensor) -> tuple[Tensor, Tensor]:
        with frozen(self):
            gated, _, gates = self._gate(x)
            return gates, self.memory().nearest(gated, self.pred_k)


def _off_diagonal(square: Tensor) -> Tensor:
    """Drop the diagonal, giving (n, n − 1). Masking it with −∞ would spoil the relaxed sort."""
    n = len(square)
    if n < 2:
        raise ValueError("A batch of one row leaves it no neighbour.")
    return square.flatten()[1:].view(n - 1, n + 1)[:, :-1].reshape(n, n - 1)


def _stratified_sample(y: Tensor, size: int) -> Tensor:
    """One row of each class, and the rest in proportion. The same labels give the same rows."""
    generator, turns = torch.Generator().manual_seed(0), torch.empty(len(y))
    for label in y.unique():
        members = y == label
        count = int(members.sum())
        order = torch.randperm(count, generator=generator)
        turns[members] = torch.where(order > 0, (order + 0.5) / count, 0)
    return turns.argsort(stable=True)[:size].sort().values
