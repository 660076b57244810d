"""The GrowNet network and its training hooks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional as F

from tabbench.data.encoded import Schema
from tabbench.models.grownet.learner import WeakLearner, project_together
from tabbench.models.grownet.stages import Schedule, loss_derivatives, newton_loss, run_step
from tabbench.models.layers.categorical import CategoricalEmbeddings
from tabbench.models.layers.checks import require_not_negative, require_positive
from tabbench.specs import TrainerSpec
from tabbench.stats.metrics import METRICS
from tabbench.training.batch import Batch
from tabbench.training.context import Context
from tabbench.training.loop import Trainer, predict
from tabbench.training.network import Network, Recipe, weighted
from tabbench.training.stopping import EarlyStopping


class GrowNet(Network):
    """F(x) = c₀ + Σ γ_m·f_m(x), where each learner also reads the last one's hidden vector.

    `output_dim` is 1 for regression and otherwise the number of classes; more than two are our
    extension. To the training loop, an epoch is one stage. `schedule` holds `Schedule` fields.
    """

    takes_weights = True
    refused_keys = dict.fromkeys(["average_epochs", "muon_lr"], "GrowNet grows as it trains.")
    c0: Tensor

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        boost_rate: float = 1.0,
        layers_per_net: int = 2,
        layer_dims: int | Sequence[int] = 128,
        dropout: float = 0.0,
        *,
        shared_boost_rate: bool = False,
        categories: Sequence[int] = (),
        d_embedding: int = 8,
        **schedule: Any,
    ) -> None:
        super().__init__()
        require_positive(output_dim=output_dim, layers_per_net=layers_per_net)
        require_positive(d_embedding=d_embedding)
        require_not_negative(boost_rate=boost_rate)
        listed = isinstance(layer_dims, list | tuple)
        widths: Any = layer_dims if listed else [layer_dims] * layers_per_net
        if len(widths) != layers_per_net:
            raise ValueError(f"layer_dims={widths} must be layers_per_net={layers_per_net} long.")
        for width in widths:
            require_positive(layer_dims=width)
        self.output_dim = output_dim
        self.shared_boost_rate = shared_boost_rate
        self.schedule = Schedule(**schedule)
        d_in, n_scores = input_dim + len(categories) * d_embedding, output_dim - (output_dim == 2)
        self._new_learner = partial(WeakLearner, d_in, widths, n_scores, dropout)
        self.embeddings = CategoricalEmbeddings(categories, d_embedding) if categories else None
        self.learners = nn.ModuleList([self._new_learner(chained=False)])
        self.boost_rates = nn.ParameterList([torch.tensor(float(boost_rate))])
        self.register_buffer("c0", torch.zeros(n_scores))
        self._frozen: tuple[Tensor, Tensor] | None = None

    @classmethod
    def from_schema(cls, schema: Schema, **settings: Any) -> Self:
        return cls(schema.n_num, schema.d_out, categories=schema.cat_cardinalities, **settings)

    @property
    def n_stages(self) -> int:
        return len(self.learners)

    def add_stage(self) -> None:
        """Append an untrained learner, which starts with its predecessor's boost rate."""
        self.learners.append(self._new_learner(chained=True).to(self.c0).train(self.training))
        if not self.shared_boost_rate:
            self.boost_rates.append(self.boost_rates[-1].detach().clone())

    def forward(self, x: Tensor | None, x_cat: Tensor | None = None) -> Tensor:
        scores, _ = self._run(self._embed(x, x_cat), self.n_stages)
        return F.pad(scores, (1, 0)) if self.output_dim == 2 else scores.squeeze(-1)

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> Any:
        """Load weights, after resizing the ensemble to the stored number of stages."""
        self._resize(len({key.split(".")[1] for key in state_dict if key.startswith("learners.")}))
        return super().load_state_dict(state_dict, strict, assign)

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        *,
        lr: float = 5e-3,
        weight_decay: float = 0.0,
        batch_size: int = 256,
        patience: int | None = 10,
        **schedule: Any,
    ) -> Self:
        """Grow the ensemble from its first learner, on scaled numbers and class indices or values.

        With validation rows the best ensemble is kept, and otherwise the last.
        """
        if (X_val is None) != (y_val is None):
            raise ValueError("Give both X_val and y_val, or neither.")
        self.schedule = replace(self.schedule, **schedule)
        val = None if X_val is None else self._batch_of(X_val, y_val)

        def validate(stopping: EarlyStopping, train_loss: float) -> bool:
            return val is None or stopping.observe(
                val.y.cpu().numpy(), predict(self, val).cpu().numpy().astype(np.float64)
            )

        recipe = Recipe(lr, weight_decay, batch_size, self.schedule.num_nets, patience)
        context = Context(METRICS["rmse" if self.output_dim == 1 else "log_loss"])
        Trainer(self, self._batch_of(X, y), recipe, context).fit(validate)
        return self

    def recipe(self, spec: TrainerSpec, n_rows: int) -> Recipe:
        stages = min(spec.max_epochs, self.schedule.num_nets)
        return replace(super().recipe(spec, n_rows), max_epochs=stages)

    def setup(self, train: Batch, recipe: Recipe) -> None:
        self._resize(1)
        mean = weighted(self._targets(train.y), train.weights).mean(dim=0)
        if self.output_dim > 1:  # a class without training rows must not get an infinite logit
            mean = mean.logit(eps=1e-6) if self.output_dim == 2 else mean.clamp(min=1e-6).log()
        self.c0.copy_(mean)

    def run_epoch(self, trainer: Trainer) -> Tensor:
        if trainer.epoch:
            self.add_stage()
        loss = self.fit_last_learner(trainer)
        return self.correct(trainer) if trainer.epoch and self.schedule.correct_epoch else loss

    def fit_last_learner(self, trainer: Trainer) -> Tensor:
        """Take a Newton step in function space, with all earlier learners and all rates frozen."""
        learner, rate = self.learners[-1], self.boost_rates[-1].detach()
        scores, hidden = self._frozen_outputs(trainer.train)
        gradient, curvature = loss_derivatives(
            scores, self._targets(trainer.train.y), self.output_dim
        )

        def loss_of(batch: Batch) -> Tensor:
            rows, x = batch.index, self._embed(*batch.inputs)
            score, _ = learner(x) if hidden is None else learner(x.detach(), hidden[rows])
            return newton_loss(rate * score, gradient[rows], curvature[rows], batch.weights)

        parameters = list(learner.parameters())
        if self.embeddings is not None and hidden is None:
            parameters += self.embeddings.parameters()
        # The paper halves the rate between a stage's two steps, so this step lags a stage.
        optimizer = self.schedule.adam(parameters, trainer.recipe, max(1, self.n_stages - 1))
        return run_step(learner, trainer, loss_of, optimizer, self.schedule.epochs_per_stage)

    def correct(self, trainer: Trainer) -> Tensor:
        """The corrective step: train all learners, rates and embeddings on the task's own loss."""
        self._frozen = None
        recipe = replace(trainer.recipe, lr=trainer.recipe.lr / self.schedule.lr_scaler)
        optimizer = self.schedule.adam(self.parameters(), recipe, self.n_stages)
        return run_step(self, trainer, self.training_loss, optimizer, self.schedule.correct_epoch)

    @torch.no_grad()
    def _frozen_outputs(self, train: Batch) -> tuple[Tensor, Tensor | None]:
        """Compute F and h of all learners but the last for every training row, once per stage.

        Without a corrective step in between, the previous stage's outputs are extended by a
        learner.
        """
        self.eval()
        if self.n_stages == 1:
            return self.c0.expand(len(train), -1), None
        parts = []
        for rows in train.chunks(self.eval_batch_size):
            x = self._embed(*rows.inputs)
            if self._frozen is None:
                parts.append(self._run(x, self.n_stages - 1))
            else:
                scores, hidden = (known[rows.index] for known in self._frozen)
                score, hidden = self.learners[-2](x, hidden)
                parts.append((scores + self._rate(-2) * score, hidden))
        scores, hidden = map(torch.cat, zip(*parts, strict=True))
        self._frozen = scores, hidden
        return self._frozen

    def _run(self, x: Tensor, n_stages: int) -> tuple[Tensor, Tensor]:
        """F and h of the first `n_stages` learners."""
        learners: list[Any] = list(self.learners)[:n_stages]
        projected = project_together(learners[1:], x) if self.training and n_stages > 1 else ()
        score, h = learners[0](x)
        total = self.c0 + self._rate(0) * score
        for stage, learner in enumerate(learners[1:], start=1):
            score, h = learner.finish(projected[stage - 1], h) if projected else learner(x, h)
            total = total.addcmul(self._rate(stage), score)
        return total, h

    def _rate(self, stage: int) -> Tensor:
        return self.boost_rates[0 if self.shared_boost_rate else stage]

    def _embed(self, x: Tensor | None, x_cat: Tensor | None) -> Tensor:
        if self.embeddings is None:
            assert x is not None
            return x
        embedded = self.embeddings(x_cat).flatten(1)
        return embedded if x is None else torch.cat([x, embedded], dim=1)

    def _targets(self, y: Tensor) -> Tensor:
        """(B, scores): values, 0 and 1, or one-hot rows."""
        return (F.one_hot(y, self.output_dim) if self.output_dim > 2 else y[:, None]).to(self.c0)

    def _batch_of(self, X: Any, y: Any) -> Batch:
        x, y = (a if isinstance(a, Tensor) else torch.tensor(np.asarray(a)) for a in (X, y))
        x = x.to(self.c0)
        y = y.flatten().to(x.device, x.dtype if self.output_dim == 1 else torch.int64)
        if len(x) != len(y):
            raise ValueError(f"There are {len(x)} rows but {len(y)} targets.")
        return Batch(x, x[:, :0].long(), y, torch.arange(len(x), device=x.device))

    def _resize(self, n_stages: int) -> None:
        self._frozen = None
        n_stages = max(1, n_stages)
        while self.n_stages < n_stages:
            self.add_stage()
        del self.learners[n_stages:]
        self.boost_rates = nn.ParameterList(list(self.boost_rates)[:n_stages])
