"""The ExcelFormer network and its training hooks."""

import math
from collections.abc import Iterator
from typing import Any, Self

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from tabbench.data.encoded import Schema
from tabbench.models.excelformer.column_information import mutual_information
from tabbench.models.excelformer.mixup import check_mixup, mix, mixed_loss
from tabbench.models.layers.attention import MultiheadAttention
from tabbench.models.layers.checks import require_count, require_not_negative, require_positive
from tabbench.models.layers.dropout import Dropout
from tabbench.models.layers.parameters import biases_and_norms
from tabbench.models.layers.residual import Residual
from tabbench.models.layers.stacked import default_init
from tabbench.specs import TrainerSpec
from tabbench.training.batch import Batch
from tabbench.training.loop import Trainer
from tabbench.training.network import Network, Recipe


class GatedEmbedding(nn.Module):
    """Maps (B, F) to (B, F, d): (x·u + b) ⊙ tanh(x·v + c), with four vectors per column."""

    def __init__(self, n_columns: int, d: int, bias: bool) -> None:
        super().__init__()
        self.weight = default_init(d, 2, n_columns, d)
        self.bias = default_init(d, 2, n_columns, d) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        both = x[..., None] * self.weight[:, None]
        values, gates = both if self.bias is None else both + self.bias[:, None]
        return values * gates.tanh()


class Block(nn.Module):
    """Semi-permeable attention, which is causal once columns are sorted, then a gated layer."""

    def __init__(
        self,
        attention: MultiheadAttention,
        around_attention: Residual,
        ffn_dropout: float,
        around_glu: Residual,
        init_scale: float,
    ) -> None:
        super().__init__()
        d = attention.W_q.in_features
        self.attention, self.around_attention = attention, around_attention
        self.glu, self.around_glu = nn.Linear(d, 2 * d), around_glu
        self.dropout = Dropout(ffn_dropout)
        bound = init_scale * d**-0.5
        for layer in (attention.W_q, attention.W_k, attention.W_v, self.glu):
            nn.init.uniform_(layer.weight, -bound, bound)
            nn.init.zeros_(layer.bias)

    def forward(self, tokens: Tensor) -> Tensor:
        sources = self.around_attention.enter(tokens)
        tokens = self.around_attention.leave(tokens, self.attention(sources, sources))
        values, gates = self.glu(self.around_glu.enter(tokens)).chunk(2, dim=-1)
        # tanh is vectorised only over contiguous memory.
        return self.around_glu.leave(tokens, self.dropout(values * gates.contiguous().tanh()))


class ExcelFormer(Network):
    """A transformer in which a column reads only itself and more informative columns.

    The keyword-only arguments control training. `mixup` is the kind of mixup or `none`, with shares
    from Beta(`beta`, `beta`). The learning rate rises linearly for `warmup_epochs`, and with
    `cosine_decay` then falls to 0 at the last epoch.
    """

    takes_weights = True
    order: Tensor  # the columns, most informative first
    importance: Tensor  # each column's share of the mutual information, in the caller's order

    def __init__(
        self,
        d_numerical: int,
        d_token: int = 256,
        n_blocks: int = 3,
        attention_dropout: float = 0.3,
        ffn_dropout: float = 0.0,
        residual_dropout: float = 0.0,
        d_out: int = 1,
        n_heads: int = 32,
        prenormalization: bool = True,
        init_scale: float = 0.01,
        token_bias: bool = True,
        *,
        mixup: str | None = "none",
        beta: float = 0.5,
        warmup_epochs: int = 10,
        cosine_decay: bool = True,
    ) -> None:
        super().__init__()
        require_positive(d_numerical=d_numerical, d_token=d_token, n_blocks=n_blocks)
        require_not_negative(init_scale=init_scale)
        require_count(warmup_epochs=warmup_epochs)
        self.mixup, self.beta = None if mixup == "none" else mixup, beta
        if self.mixup is not None:
            check_mixup(self.mixup, beta)
        self.warmup_epochs, self.cosine_decay = warmup_epochs, cosine_decay
        self.embedding = GatedEmbedding(d_numerical, d_token, token_bias)
        self.blocks = nn.Sequential()
        for depth in range(n_blocks):
            block = Block(
                MultiheadAttention(d_token, n_heads, attention_dropout, causal=True),
                Residual(d_token, residual_dropout, prenormalization, first=depth == 0),
                ffn_dropout,
                Residual(d_token, residual_dropout, prenormalization),
                init_scale,
            )
            self.blocks.append(block)
        self.pool = nn.Linear(d_numerical, 1)
        last_norm = nn.LayerNorm(d_token) if prenormalization else nn.Identity()
        self.head = nn.Sequential(last_norm, nn.PReLU(), nn.Linear(d_token, d_out))
        self.register_buffer("order", torch.arange(d_numerical))
        self.register_buffer("importance", torch.full((d_numerical,), 1 / d_numerical))
        self.eval_batch_size = max(1, 16_384 // d_numerical)

    @classmethod
    def from_schema(cls, schema: Schema, **settings: Any) -> Self:
        return cls(schema.numeric_width(), d_out=schema.d_out, **settings)

    def set_feature_importance(self, scores: ArrayLike) -> None:
        """Order the columns by decreasing score, and weight them by it in `feat_mix`."""
        given = torch.asarray(scores, dtype=torch.float64, device="cpu", copy=True)
        if given.shape != self.order.shape or not (given.isfinite() & (given >= 0)).all():
            raise ValueError(f"scores must be {len(self.order)} numbers of at least 0: {given}")
        self.order.copy_(given.argsort(descending=True, stable=True))
        given = given if given.any() else torch.ones_like(given)
        self.importance.copy_(given / given.sum())

    def mixup_process(
        self, x: Tensor, beta: float = 0.5, mtype: str = "feat_mix"
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Mix a batch, and return (mixed, feat_masks, shuffled_ids) as `mix` does."""
        return mix(x, beta, mtype)

    def forward(
        self,
        x_num: Tensor,
        x_cat: Tensor | None = None,
        mix_up: bool = False,
        beta: float = 0.5,
        mtype: str = "feat_mix",
    ) -> Tensor | tuple[Tensor, Tensor, Tensor]:
        """The output, and with `mix_up` also the last two results of `mixup_process`."""
        if x_cat is not None:
            raise ValueError("ExcelFormer takes no x_cat: encode categories as numbers in x_num.")
        if x_num.shape[1:] != self.order.shape:
            raise ValueError(f"x_num must be (rows, {len(self.order)}), not {tuple(x_num.shape)}.")
        check_mixup(mtype, beta)
        if mix_up and mtype != "hidden_mix":
            x_num, kept, partners = mix(x_num, beta, mtype)
        tokens = self.embedding(x_num[:, self.order])
        if mix_up and mtype == "hidden_mix":
            tokens, kept, partners = mix(tokens, beta, mtype)
        pooled = (self.blocks(tokens) * self.pool.weight.T).sum(dim=1) + self.pool.bias
        output = self.head(pooled).squeeze(-1)
        return (output, kept, partners) if mix_up else output

    def recipe(self, spec: TrainerSpec, n_rows: int) -> Recipe:
        """Attention's memory grows with columns squared, so wide tables get smaller batches."""
        fitting = 2**22 // len(self.order) ** 2
        return Recipe.standard(spec, n_rows, largest_batch=min(256, max(16, fitting)))

    def setup(self, train: Batch, recipe: Recipe) -> None:
        scores = mutual_information(train.x_num.cpu().numpy(), train.y.cpu().numpy())
        self.set_feature_importance(scores)

    def undecayed(self) -> Iterator[nn.Parameter]:
        yield from self.embedding.parameters()
        yield from biases_and_norms(self)

    def before_step(self, trainer: Trainer) -> None:
        warmup = self.warmup_epochs * trainer.steps_per_epoch
        total = trainer.recipe.max_epochs * trainer.steps_per_epoch
        share = 1.0
        if trainer.step < warmup:
            share = (trainer.step + 1) / warmup
        elif self.cosine_decay:
            share = (1 + math.cos(math.pi * (trainer.step - warmup) / (total - warmup))) / 2
        for group in trainer.optimizer.param_groups:
            group["lr"] = trainer.recipe.lr * share

    def training_loss(self, batch: Batch) -> Tensor:
        if self.mixup is None:
            return super().training_loss(batch)
        output, kept, partners = self(batch.x_num, mix_up=True, beta=self.beta, mtype=self.mixup)
        share = (kept * self.importance).sum(dim=1) if self.mixup == "feat_mix" else kept
        return mixed_loss(output, batch.y, share, partners, batch.weights)
