"""The TabM network and its training hooks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor, nn

from tabbench.data.encoded import Schema
from tabbench.models.layers.checks import choose, require_positive
from tabbench.models.layers.embeddings import NumericEmbeddings
from tabbench.models.tabm.backbone import Backbone
from tabbench.models.tabm.layers import (
    Heads,
    OneHot,
    random_signs,
)
from tabbench.specs import TrainerSpec
from tabbench.training.batch import Batch
from tabbench.training.loop import Trainer
from tabbench.training.network import Network, Recipe, task_loss

_ARCH_TYPES = ("tabm", "tabm-mini", "tabm-naive", "tabm-packed", "vanilla")


class TabM(Network):
    """Maps (B, columns), or (B, k, columns) with a batch for each member, to (B, k, d_out).

    A single output gives (B, k). Categories are counted from `first_category`, and any index
    outside their range is unknown. `n_embedded` limits embedding to the first numerical columns.
    """

    takes_weights = True

    def __init__(
        self,
        n_num_features: int,
        cat_cardinalities: Sequence[int] | None,
        n_classes: int | None,
        backbone: Mapping[str, Any],
        num_embeddings: Mapping[str, Any] | None = None,
        arch_type: str = "tabm",
        k: int | None = 32,
        *,
        share_training_batches: bool = True,
        first_category: int = 0,
        n_embedded: int | None = None,
    ) -> None:
        super().__init__()
        arch_type = choose("arch_type", arch_type, {name: name for name in _ARCH_TYPES})
        members = 1 if arch_type == "vanilla" else k
        if members is None:
            raise ValueError(f"k must be a number for {arch_type}: only vanilla needs no k.")
        cardinalities = list(cat_cardinalities or ())
        require_positive(k=members, columns=n_num_features + len(cardinalities))
        self.k = members
        self.static_step = self.share_training_batches = share_training_batches
        self.eval_batch_size = max(2**14 // members, 1)
        n_embedded = n_num_features if n_embedded is None else n_embedded
        self.embeddings = NumericEmbeddings(n_num_features, n_embedded, num_embeddings)
        self.one_hot = OneHot(cardinalities, first_category)

        widths = [self.embeddings.d_embedding] * n_embedded + [1] * (n_num_features - n_embedded)
        widths += cardinalities
        draw = random_signs if self.embeddings.columns is None else torch.randn
        first_r = draw(members, len(widths)).repeat_interleave(torch.tensor(widths), dim=1)
        self.backbone = Backbone(arch_type, first_r, **backbone)
        self.heads = Heads(members, backbone["d_block"], n_classes or 1)

    @classmethod
    def from_schema(cls, schema: Schema, **settings: Any) -> Self:
        known = [max(cardinality - 1, 1) for cardinality in schema.cat_cardinalities]
        settings = {"first_category": 1, "n_embedded": schema.n_continuous, **settings}
        return cls(schema.n_num, known, schema.n_classes, **settings)

    def setup(self, train: Batch, recipe: Recipe) -> None:
        self.embeddings.setup(train.x_num, train.y)

    def undecayed(self) -> Iterator[nn.Parameter]:
        yield from self.embeddings.undecayed()
        yield from (p for name, p in self.backbone.named_parameters() if name.endswith("bias"))
        yield self.heads.bias

    def forward(self, x_num: Tensor | None = None, x_cat: Tensor | None = None) -> Tensor:
        parts = []
        if x_num is not None:
            parts.append(self.embeddings(x_num.flatten(0, -2)).unflatten(0, x_num.shape[:-1]))
        if x_cat is not None:
            parts.append(self.one_hot(x_cat, self.heads.weight.dtype))
        return self.heads(self.backbone(parts)).squeeze(-1)

    def recipe(self, spec: TrainerSpec, n_rows: int) -> Recipe:
        recipe = super().recipe(spec, n_rows)
        # The ensemble improves slightly for a hundred epochs, which is too slow on a large table.
        is_large = spec.patience == "auto" and n_rows > 20_000
        return replace(recipe, patience=8) if is_large else recipe

    def run_epoch(self, trainer: Trainer) -> Tensor:
        if self.share_training_batches:
            return super().run_epoch(trainer)
        train = trainer.train
        shuffles = [torch.randperm(len(train), device=train.y.device) for _ in range(self.k)]
        stand_ins = torch.stack(shuffles, dim=1)
        return trainer.run_pass(
            lambda batch: self.training_loss(train[stand_ins[batch.index]]), trainer.optimizer
        )

    def training_loss(self, batch: Batch) -> Tensor:
        """The mean of the members' losses, which is not the loss of their mean."""
        output = self(*batch.inputs)
        y = batch.y.view(len(batch), -1).expand(-1, self.k)
        return task_loss(output.movedim(1, -1), y, weights=batch.weights)

    def predict_batch(self, batch: Batch) -> Tensor:
        output = self(*batch.inputs)
        return (output if output.ndim == 2 else output.softmax(dim=-1)).mean(dim=1)
