"""The RealMLP network and its training hooks."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tabbench.data.encoded import Schema
from tabbench.models.layers.categorical import CategoricalEmbeddings
from tabbench.models.layers.checks import choose, require_above_zero, require_positive
from tabbench.models.layers.dropout import check_rate, dropout
from tabbench.models.realmlp.layers import (
    ParametricActivation,
    PeriodicEmbeddings,
    RobustClip,
    ScaledLinear,
)
from tabbench.specs import TrainerSpec
from tabbench.training.batch import Batch
from tabbench.training.loop import Trainer
from tabbench.training.network import Network, Recipe, weighted
from tabbench.training.optimizers import AdamW

_D_CATEGORY = 8
# Initialisation holds about four activations of this many numbers, which is 1 GB.
_INIT_NUMBERS = 2**26


def rate_schedule(t: float) -> float:
    """Four cycles between 0 and 1 as `t` goes from 0 to 1, each twice as long as the last."""
    return (1 - math.cos(math.tau * math.log2(1 + 15 * t))) / 2


def regularisation_schedule(t: float) -> float:
    """1 for the first half of training, then down a cosine to 0."""
    return (1 + math.cos(math.pi * max(2 * t - 1, 0))) / 2


class RealMLP(Network):
    """RealMLP. `x_num` holds `n_continuous` numerical columns in any units, then one-hot ones.

    The network scales them itself, so it needs `setup` before use. `act="auto"` is SELU for
    classification and Mish for regression, which ignores `ls_eps`.
    """

    takes_weights = True
    eval_batch_size = 1024
    target_range: Tensor

    def __init__(
        self,
        schema: Schema,
        *,
        hidden_sizes: Sequence[int] = (256, 256, 256),
        act: str = "auto",
        num_emb_type: str = "pbld",
        plr_sigma: float = 0.1,
        add_front_scale: bool = True,
        p_drop: float = 0.15,
        ls_eps: float = 0.1,
    ) -> None:
        super().__init__()
        for width in hidden_sizes:
            require_positive(hidden_sizes=width)
        require_above_zero(plr_sigma=plr_sigma)
        if isinstance(ls_eps, str) or not 0 <= ls_eps < 1:
            raise ValueError(f"ls_eps must be at least 0 and below 1, not {ls_eps!r}.")
        kinds = {name: name for name in ("pbld", "pl", "plr", "none")}
        kind = choose("num_emb_type", num_emb_type, kinds)
        self.is_regression = schema.task == "regression"
        if act == "auto":
            act = "mish" if self.is_regression else "selu"
        self.p_drop = self.current_p_drop = check_rate(p_drop)
        self.ls_eps = ls_eps
        self.n_embedded = n = 0 if kind == "none" else schema.n_continuous
        cardinalities = schema.cat_cardinalities
        d_in = schema.n_num + n * (PeriodicEmbeddings.width - 1) + len(cardinalities) * _D_CATEGORY
        self.widths = [d_in, *hidden_sizes, schema.d_out]

        self.clip = RobustClip(schema.n_num)
        self.periodic = PeriodicEmbeddings(n, kind, plr_sigma) if n else None
        self.categorical = None
        if cardinalities:
            self.categorical = CategoricalEmbeddings(cardinalities, _D_CATEGORY)
            nn.init.normal_(self.categorical.weight)
        self.front_scale = nn.Parameter(torch.ones(d_in)) if add_front_scale else None
        *layers, self.head = (ScaledLinear(*shape) for shape in pairwise(self.widths))
        self.layers = nn.ModuleList(layers)
        self.activations = nn.ModuleList(ParametricActivation(d, act) for d in hidden_sizes)
        self.register_buffer("target_range", torch.tensor([-math.inf, math.inf]))

    @classmethod
    def from_schema(cls, schema: Schema, **settings: Any) -> Self:
        return cls(schema, **settings)

    def recipe(self, spec: TrainerSpec, n_rows: int) -> Recipe:
        standard = Recipe.standard(spec, n_rows)
        return replace(
            standard,
            lr=(0.2 if self.is_regression else 0.04) if spec.lr == "auto" else spec.lr,
            batch_size=min(standard.batch_size, n_rows),
            patience=None if spec.patience == "auto" else spec.patience,
            drop_last=True,
        )

    @torch.no_grad()
    def setup(self, train: Batch, recipe: Recipe) -> None:
        self.clip.fit(train.x_num)
        if self.is_regression:
            self.target_range.copy_(torch.stack(train.y.aminmax()))
        widest = max(*self.widths, self.n_embedded * PeriodicEmbeddings.n_waves)
        sample = torch.randperm(len(train), device=train.y.device)[: _INIT_NUMBERS // widest]
        x = self.embed(*train[sample].inputs)
        for layer, activation in zip(self.layers, self.activations, strict=True):
            assert isinstance(layer, ScaledLinear)
            x = activation(layer.fit(x))
        self.head.fit(x)

    def embed(self, x_num: Tensor | None, x_cat: Tensor | None) -> Tensor:
        parts = []
        if x_num is not None:
            z = self.clip(x_num)
            if self.periodic is not None:
                parts.append(self.periodic(z[:, : self.n_embedded]))
            parts.append(z[:, self.n_embedded :])
        if self.categorical is not None:
            parts.append(self.categorical(x_cat).flatten(1))
        x = torch.cat(parts, dim=1)
        return x if self.front_scale is None else x * self.front_scale

    def forward(self, x_num: Tensor | None, x_cat: Tensor | None = None) -> Tensor:
        x = self.embed(x_num, x_cat)
        for layer, activation in zip(self.layers, self.activations, strict=True):
            x = dropout(activation(layer(x)), self.current_p_drop, self.training)
        return self.head(x).squeeze(-1)

    def make_optimizer(self, recipe: Recipe) -> torch.optim.Optimizer:
        """Build AdamW with a `factor` for each group, which scales both its rate and its decay.

        The decay per step thus has the factor squared. The authors' code does the same, though
        their documentation applies it once.
        """
        groups: dict[tuple[float, bool], list[nn.Parameter]] = {}
        for name, parameter in self.named_parameters():
            if name == "front_scale":
                role = 6.0, True
            elif name.startswith(("periodic.", "activations.")):
                role = 0.1, True
            else:
                role = (0.1, False) if name.endswith("bias") else (1.0, True)
            groups.setdefault(role, []).append(parameter)
        own = [{"params": own, "factor": f, "decayed": d} for (f, d), own in groups.items()]
        return AdamW([group | {"betas": (0.9, 0.95)} for group in own], recipe.lr, 0.0)

    @classmethod
    def may_use_torch_optimizers(cls) -> bool:
        return False

    def before_step(self, trainer: Trainer) -> None:
        strength = regularisation_schedule(trainer.progress)
        lr = trainer.recipe.lr * rate_schedule(trainer.progress)
        decay = trainer.recipe.weight_decay * strength
        self.current_p_drop = self.p_drop * strength
        for group in trainer.optimizer.param_groups:
            group["lr"] = group["factor"] * lr
            group["weight_decay"] = group["factor"] * decay if group["decayed"] else 0.0

    def training_loss(self, batch: Batch) -> Tensor:
        if self.is_regression:
            return super().training_loss(batch)
        loss = partial(F.cross_entropy, self(*batch.inputs), batch.y, label_smoothing=self.ls_eps)
        if batch.weights is None:
            return loss()
        return weighted(loss(reduction="none"), batch.weights).mean()

    def predict_batch(self, batch: Batch) -> Tensor:
        output = super().predict_batch(batch)
        return output.clamp(*self.target_range) if self.is_regression else output
