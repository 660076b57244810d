"""The TabR network and its training hooks."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from tabbench.data.encoded import Schema
from tabbench.models.layers.checks import (
    choose,
    require_above_zero,
    require_count,
    require_positive,
)
from tabbench.models.layers.neighbours import NeighbourIndex, compact, take_rows
from tabbench.models.layers.parameters import biases_and_norms
from tabbench.models.retrieval import RetrievalNetwork, frozen
from tabbench.models.tabr.encoder import RowEncoder, Skip, make_branch
from tabbench.models.tabr.mixer import (
    ContextMixer,
    Encoded,
    Neighbourhood,
    context_without_equals,
    context_without_own,
)
from tabbench.specs import TrainerSpec
from tabbench.training.batch import Batch
from tabbench.training.loop import Trainer
from tabbench.training.network import Account, Recipe, task_loss

_NORMS: dict[str, Callable[[int], nn.Module]] = {
    "LayerNorm": nn.LayerNorm,
    "BatchNorm1d": nn.BatchNorm1d,
    "BatchNorm": nn.BatchNorm1d,
}
_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "ReLU": partial(nn.ReLU, inplace=True),
    "GELU": nn.GELU,
    "SiLU": nn.SiLU,
    "SELU": nn.SELU,
    "LeakyReLU": nn.LeakyReLU,
    "Tanh": nn.Tanh,
}


class Memory(NamedTuple):
    search: NeighbourIndex
    candidates: Encoded


class TabR(RetrievalNetwork[Memory]):
    """A residual network with one step that attends to the `context_size` nearest training rows.

    `n_cat_features` counts one-hot columns. After `freeze_context_after` epochs, each training row
    keeps the neighbours that it then has. Unlike the authors' search, ours sees no dropout.
    """

    takes_weights = True

    def __init__(
        self,
        n_num_features: int,
        n_cat_features: int,
        n_classes: int | None,
        context_size: int = 96,
        normalization: str = "LayerNorm",
        num_embeddings: Mapping[str, Any] | None = None,
        d_main: int = 265,
        d_multiplier: float = 2.0,
        encoder_n_blocks: int = 0,
        predictor_n_blocks: int = 1,
        mixer_normalization: bool | str = "auto",
        dropout0: float = 0.3885,
        dropout1: float | str = 0.0,
        activation: str = "ReLU",
        *,
        context_dropout: float = 0.3892,
        freeze_context_after: int | None = None,
    ) -> None:
        super().__init__()
        require_positive(context_size=context_size, d_main=d_main)
        require_above_zero(d_multiplier=d_multiplier)
        require_count(
            encoder_n_blocks=encoder_n_blocks,
            predictor_n_blocks=predictor_n_blocks,
            freeze_context_after=freeze_context_after or 0,
        )
        norm = choose("normalization", normalization, _NORMS)
        act = choose("activation", activation, _ACTIVATIONS)
        d_out, d_hidden = n_classes or 1, max(1, int(d_main * d_multiplier))
        rates = dropout0, dropout0 if dropout1 == "dropout0" else dropout1

        def block(normalised: bool = True) -> nn.Module:
            branch = make_branch(d_main, d_hidden, act(), *rates)
            return Skip(norm(d_main), *branch) if normalised else Skip(*branch)

        self.context_size, self.freeze_context_after = context_size, freeze_context_after
        self.encoder = RowEncoder(
            n_num_features + n_cat_features,
            n_num_features,
            num_embeddings,
            d_main,
            [block(normalised=depth > 0) for depth in range(encoder_n_blocks)],
            norm(d_main) if _normalises_keys(mixer_normalization, encoder_n_blocks) else None,
        )
        self.mixer = ContextMixer(d_main, d_hidden, d_out, act(), dropout0, context_dropout)
        self.predictor = nn.Sequential(
            *(block() for _ in range(predictor_n_blocks)),
            norm(d_main),
            act(),
            nn.Linear(d_main, d_out),
        )
        self._frozen_context: Tensor | None = None

    @classmethod
    def from_schema(cls, schema: Schema, **settings: Any) -> Self:
        n_encoded = schema.numeric_width() - schema.n_continuous
        return cls(schema.n_continuous, n_encoded, schema.d_out, **settings)

    def forward(
        self,
        x_num: Tensor | None,
        x_cat: Tensor | None,
        candidate_x_num: Tensor | None,
        candidate_x_cat: Tensor | None,
        candidate_y: Tensor,
        context_size: int | None = None,
        is_train: bool = False,
        *,
        y: Tensor | None = None,
        self_index: Tensor | None = None,
    ) -> Tensor:
        """(B, n_classes) logits or (B,) values.

        With `is_train`, a row is kept out of its own context in one of three ways. `self_index`
        gives the batch's positions among the candidates. Or else, with `y`, the batch is added to
        the candidates. With neither, candidates that equal the query are left out.
        """
        size = self.context_size if context_size is None else context_size
        require_positive(context_size=size)
        x, candidate_x = self._join(x_num, x_cat), self._join(candidate_x_num, candidate_x_cat)
        if is_train and self_index is None and y is not None:
            candidate_x, candidate_y = torch.cat([x, candidate_x]), torch.cat([y, candidate_y])
            self_index = torch.arange(len(x), device=x.device)
        index, queries = self._search_space(x, candidate_x)
        if not is_train:
            context = Neighbourhood(index.nearest(queries, size))
        elif self_index is None:
            context = context_without_equals(index, queries, size, x, candidate_x)
        else:
            context = context_without_own(index, queries, size, self_index)
        return self._with_context(x, candidate_x, candidate_y, context)

    def recipe(self, spec: TrainerSpec, n_rows: int) -> Recipe:
        # Each step encodes all training rows for its search, so large batches cost far less.
        return Recipe.standard(spec, n_rows, largest_batch=1024)

    def setup(self, train: Batch, recipe: Recipe) -> None:
        super().setup(train, recipe)
        self.encoder.embeddings.setup(train.x_num, train.y)
        self._frozen_context = None

    def undecayed(self) -> Iterator[nn.Parameter]:
        yield from biases_and_norms(self)
        yield from self.encoder.embeddings.undecayed()

    def before_step(self, trainer: Trainer) -> None:
        if trainer.epoch == self.freeze_context_after and self._frozen_context is None:
            self._frozen_context = self._training_context(trainer.train)

    def training_loss(self, batch: Batch) -> Tensor:
        known = self._frozen_context
        context = Neighbourhood(
            self._training_context(batch) if known is None else known[batch.index]
        )
        return task_loss(
            self._with_context(batch.x_num, self.train_x, self.train_y, context),
            batch.y,
            weights=batch.weights,
        )

    def memorise(self, x: Tensor, y: Tensor) -> Memory:
        keys = self.encoder.keys(x)
        return Memory(NeighbourIndex(keys), self.mixer.prepare(keys, y))

    def predict_batch(self, batch: Batch) -> Tensor:
        (index, candidates), (state, keys) = self.memory(), self.encoder(batch.x_num)
        context = Neighbourhood(index.nearest(keys, self.context_size))
        output = self.predictor(state + self.mixer(keys, candidates, context))
        return output.squeeze(1) if output.shape[1] == 1 else output.softmax(1)

    def explain_batch(self, batch: Batch) -> Account:
        (index, candidates), keys = self.memory(), self.encoder.keys(batch.x_num)
        context = Neighbourhood(index.nearest(keys, self.context_size))
        weights = self.mixer.weights(keys, candidates, context)
        return Account(neighbours=context.positions, weights=weights)

    def _join(self, x_num: Tensor | None, x_cat: Tensor | None) -> Tensor:
        parts = [part for part in (x_num, x_cat) if part is not None]
        if sum(part.shape[1] for part in parts) != self.encoder.d_in:
            raise ValueError(
                f"x_num and one-hot x_cat must hold {self.encoder.d_in} columns in all."
            )
        return torch.cat(parts, dim=1).to(self.encoder.stem.weight.dtype)

    def _search_space(self, x: Tensor, candidate_x: Tensor) -> tuple[NeighbourIndex, Tensor]:
        with frozen(self.encoder):
            place = self.encoder.search_map()
            return NeighbourIndex(place(candidate_x)), place(x)

    def _training_context(self, rows: Batch) -> Tensor:
        index, queries = self._search_space(rows.x_num, self.train_x)
        return context_without_own(index, queries, self.context_size, rows.index).positions

    def _with_context(
        self, x: Tensor, candidate_x: Tensor, candidate_y: Tensor, context: Neighbourhood
    ) -> Tensor:
        """Predict with gradients, for which only the retrieved candidates are encoded."""
        used, positions = compact(context.positions, len(candidate_x))
        state, keys = self.encoder(torch.cat([x, take_rows(candidate_x, used)]), len(x))
        candidates = self.mixer.prepare(keys[len(x) :], candidate_y[used])
        mixed = self.mixer(keys[: len(x)], candidates, context._replace(positions=positions))
        return self.predictor(state + mixed).squeeze(1)


def _normalises_keys(setting: bool | str, n_blocks: int) -> bool:
    options = {"auto": n_blocks > 0, "true": True, "false": False}
    wanted = choose("mixer_normalization", str(setting), options)
    if wanted and not n_blocks:
        raise ValueError("mixer_normalization=true needs encoder_n_blocks of 1 or more.")
    return wanted
