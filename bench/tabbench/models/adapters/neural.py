"""The adapter that makes any network a `Model`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from tabbench.data.encoded import Rows, Schema
from tabbench.errors import InputError, TabbenchError
from tabbench.models.base import Model, vouches_for
from tabbench.specs import TrainerSpec
from tabbench.specs.objective import LARGEST_EXPONENT
from tabbench.training.batch import Batch
from tabbench.training.context import Context
from tabbench.training.device import (
    describe_device,
    resolve_device,
    seeded,
    using_tf32,
    using_threads,
)
from tabbench.training.loop import Trainer, evaluating, predict
from tabbench.training.network import Network, Recipe, both_inputs
from tabbench.training.stopping import EarlyStopping, History

if TYPE_CHECKING:
    from tabbench.export.graph import GraphRows, Value

_LARGEST_GPU_CHUNK = 32_768  # attention kernels take at most 65,535 rows


class PlainNetwork(Network):
    """Wraps a user's module, which always gets two tensors, even empty, and returns (B, d_out)."""

    static_step = True  # the user vouches for it by setting trainer.cuda_graph

    def __init__(self, module: nn.Module, d_out: int) -> None:
        super().__init__()
        self.module = module
        self.d_out = d_out

    def forward(self, x_num: Tensor | None, x_cat: Tensor | None) -> Tensor:
        inputs = both_inputs(x_num, x_cat)
        output = self.module(*inputs)
        if output.shape[1:] != (self.d_out,) and (output.ndim, self.d_out) != (1, 1):
            raise InputError(
                f"{type(self.module).__name__}.forward returned shape {tuple(output.shape)}, "
                f"but (rows, d_out) is {(len(inputs[0]), self.d_out)}."
            )
        return output.flatten() if self.d_out == 1 else output


class NeuralModel(Model):
    """A network as a `Model`. It standardises a regression target and predicts in chunks."""

    network: Network
    precision = np.float32

    def __init__(
        self,
        schema: Schema,
        trainer: TrainerSpec,
        arguments: dict[str, Any],
        module_class: type[nn.Module],
    ) -> None:
        super().__init__(schema, trainer, arguments)
        self.module_class = module_class
        self.device = torch.device("cpu")
        self.threads = torch.get_num_threads()
        self.target_mean, self.target_std = 0.0, 1.0

    @property
    def takes_weights(self) -> bool:
        kind = self.module_class if issubclass(self.module_class, Network) else PlainNetwork
        return vouches_for(kind, "training_loss", "run_epoch") and kind.takes_weights

    @property
    def takes_loss(self) -> bool:
        hooks = "training_loss", "run_epoch", "predict_batch"
        own = self.module_class if issubclass(self.module_class, Network) else Network
        return all(getattr(own, hook) is getattr(Network, hook) for hook in hooks)

    def check(self) -> None:
        with seeded(0, self.device):
            network = self._build()
        for key, advice in network.refused_keys.items():
            if getattr(self.trainer, key):
                raise InputError(f"trainer.{key} would have no effect. {advice}")

    def fit(self, train: Rows, val: Rows, context: Context) -> History:
        self.device, self.threads = resolve_device(context.device), context.threads
        self.hardware = describe_device(self.device)
        if self.schema.task == "regression" and not self.objective.has_log_link:
            self.target_mean, self.target_std = float(train.y.mean()), float(train.y.std()) or 1.0
            train = replace(train, y=(train.y - self.target_mean) / self.target_std)
        train_batch, val_batch = self._on_device(train), self._on_device(val)

        def validate(stopping: EarlyStopping, train_loss: float) -> bool:
            return stopping.observe(
                val.y, self._predict(val_batch), val.weights, train_loss=train_loss
            )

        tf32 = using_tf32(self.trainer.precision == "tf32")
        with using_threads(self.threads), seeded(context.seed, self.device), tf32:
            self.network = self._build()
            # A refit keeps the batch size under which its epochs were counted.
            recipe = self._recipe(context.length.rows if context.length else len(train))
            self.details |= {"batch_size": recipe.batch_size}
            if self.trainer.cuda_graph:
                self.details["cuda_graph"] = recipe.cuda_graph
            self._before_training(context)
            return Trainer(self.network, train_batch, recipe, context).fit(validate)

    def _before_training(self, context: Context) -> None:
        """A hook for subclasses whose network needs more than the training rows."""

    def predict(self, rows: Rows) -> np.ndarray:
        with using_threads(self.threads):
            return self._predict(self._on_device(rows))

    def to_onnx(self, rows: "GraphRows") -> "Value":
        from tabbench.export.networks import traced

        output = traced(self.network, self.schema, rows).astype(np.float64)
        if self.objective.has_log_link:
            return output.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT).exp()
        return output if self.schema.n_classes else output * self.target_std + self.target_mean

    def explain(self, rows: Rows) -> dict[str, np.ndarray]:
        with using_threads(self.threads), evaluating(self.network):
            chunks = self._on_device(rows).chunks(self.network.eval_batch_size)
            accounts = [vars(a) for chunk in chunks if (a := self.network.explain_batch(chunk))]
        given = [name for name, part in accounts[0].items() if part is not None] if accounts else []
        return {name: torch.cat([a[name] for a in accounts]).cpu().numpy() for name in given}

    def save(self, folder: Path) -> None:
        # Copies, because safetensors refuses weights that share memory.
        state = {k: v.cpu().contiguous().clone() for k, v in self.network.state_dict().items()}
        (folder / "weights.safetensors").write_bytes(save(state))
        (folder / "target.json").write_text(json.dumps([self.target_mean, self.target_std]))

    def load(self, folder: Path, device: str) -> None:
        self.device = resolve_device(device)
        self.target_mean, self.target_std = json.loads((folder / "target.json").read_text())
        with seeded(0, self.device):
            self.network = self._build()
        self.network.load_state_dict(load_file(folder / "weights.safetensors"))
        self.network.to(self.device)

    def _build(self) -> Network:
        schema, named = self.schema, self.module_class
        with _blaming_arguments(named):
            if issubclass(named, Network):
                network = named.from_schema(schema, **self.arguments)
            else:
                shape = schema.n_num, list(schema.cat_cardinalities), schema.d_out
                network = PlainNetwork(named(*shape, **self.arguments), schema.d_out)
        network.objective, size = self.objective, self.trainer.eval_batch_size
        if isinstance(size, int):
            network.eval_batch_size = size
        elif size == "auto" and self.device.type == "cuda":
            network.eval_batch_size = _LARGEST_GPU_CHUNK  # `predict` halves it until it fits
        return network.to(self.device)

    def _recipe(self, n_rows: int) -> Recipe:
        can_capture = self.network.static_step and self.device.type == "cuda"
        return replace(
            self.network.recipe(self.trainer, n_rows),
            bfloat16=self.trainer.precision == "bfloat16",
            cuda_graph=self.trainer.cuda_graph and can_capture,
            min_gain=self.trainer.min_gain,
            average_epochs=self.trainer.average_epochs,
            muon_lr=self.trainer.muon_lr,
        )

    def _on_device(self, rows: Rows) -> Batch:
        if np.isnan(rows.x_num).any():
            raise InputError(
                "A network cannot take missing values: set preprocess.imputation=mean or median."
            )
        return Batch.from_rows(rows, self.device)

    def _predict(self, rows: Batch) -> np.ndarray:
        return self._in_target_units(predict(self.network, rows).cpu().numpy())

    def _in_target_units(self, output: np.ndarray) -> np.ndarray:
        if self.objective.has_log_link:
            return np.exp(output.astype(np.float64).clip(-LARGEST_EXPONENT, LARGEST_EXPONENT))
        return output.astype(np.float64) * self.target_std + self.target_mean


@contextmanager
def _blaming_arguments(module_class: type) -> Iterator[None]:
    """Report a constructor's errors as wrong settings, its only input besides the shapes."""
    try:
        yield
    except TabbenchError:
        raise
    except (TypeError, ValueError, RuntimeError) as error:
        message = f"{module_class.__name__} cannot be built from these model settings: {error}"
        raise InputError(message) from error
