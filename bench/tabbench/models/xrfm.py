"""xRFM, by Beaglehole et al., arXiv:2508.10053, through its makers' package.

A tree halves the rows until its leaves are small. Each leaf is a kernel ridge regression that
learns its own distance from the gradients of its previous solution.
"""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import xrfm
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator
from safetensors.torch import load_file, save
from torch import Tensor

from tabbench.data.encoded import Rows
from tabbench.models.base import Model, parse_arguments
from tabbench.specs.base import Spec, flatten, set_keys
from tabbench.training.context import Context
from tabbench.training.device import describe_device, resolve_device, seeded, using_threads
from tabbench.training.limits import starting_in_time
from tabbench.training.stopping import EarlyStopping, History

_TENSORS_FILE, _TREE_FILE = "xrfm.safetensors", "xrfm.json"
_VALUES_AT_ONCE = 2**23
_AUTO_PATIENCE = 2
_LEAST_PROBABILITY = 1e-3  # the makers' bound: a regression on classes strays beyond 0 and 1


class _Arguments(Spec):
    bandwidth: PositiveFloat
    exponent: PositiveFloat
    norm_p: float = Field(gt=0, le=2)
    diag: bool
    reg: PositiveFloat
    max_leaf_size: int = Field(ge=16)
    split_temperature: NonNegativeFloat

    @model_validator(mode="after")
    def _is_a_kernel(self) -> Self:
        if self.exponent > self.norm_p:
            raise ValueError(f"exponent={self.exponent} should be at most norm_p={self.norm_p}")
        return self


class _Tree(xrfm.xRFM):
    """The package's tree, with one solve per leaf and sizes that do not depend on hardware."""

    def __init__(self, arguments: _Arguments, n_outputs: int, device: torch.device) -> None:
        kernel = arguments.model_dump(include={"bandwidth", "exponent", "norm_p", "diag"})
        kernel["kernel"] = "l2" if arguments.norm_p == 2 else "lpq_legacy"
        self.batch_size = max(1, _VALUES_AT_ONCE // (arguments.max_leaf_size * n_outputs))
        super().__init__(
            {
                "model": kernel,
                "fit": {"reg": arguments.reg, "iters": 0, "return_best_params": False},
            },
            device=device,
            tuning_metric="mse",
            split_temperature=arguments.split_temperature,
            use_temperature_tuning=False,
            verbose=False,
        )
        self.max_leaf_size = arguments.max_leaf_size  # the package scales it by GPU memory
        self.default_rfm_params["fit"]["M_batch_size"] = self.batch_size

    def _get_agop_on_subset(self, X: Tensor, y: Tensor, **_: Any) -> Tensor:
        """Choose a split on as many rows as a leaf holds. The package would take up to 50,000."""
        return super()._get_agop_on_subset(
            X, y, subset_size=2**40, max_subset_size_for_split_rfm=self.max_leaf_size
        )

    def _refill_val_set(
        self, X: Tensor, y: Tensor, X_val: Tensor, y_val: Tensor, train_indices: Tensor
    ) -> tuple[Tensor, ...]:
        """Keep all of a leaf's rows for training, since leaves do not validate separately."""
        return X, y, X[:1], y[:1], train_indices

    def rounds(self, x: Tensor, y: Tensor) -> Iterator[dict[str, Any]]:
        """Yield the tree's state as a flat dict, after each round of solving all leaves."""
        self.fit(x, y, x[:1], y[:1])
        while True:
            yield flatten(self.get_state_dict()["param_trees"][0])
            for leaf in self._collect_leaf_nodes(self.trees[0]):
                machine = leaf["model"]
                machine.fit_M(machine.centers, y.shape[1], self.batch_size)
                machine.fit_predictor(machine.centers, y[leaf["train_indices"]])

    def restore(self, tree: dict[str, Any], x: Tensor) -> Self:
        state: dict[str, Any] = {
            "rfm_params": self.rfm_params,
            "categorical_info": None,
            "extra_rfm_params_": {},
        }
        self.load_state_dict(state | {"n_classes": 0, "param_trees": [tree]}, x)
        return self


class XRFM(Model):
    """xRFM as a `Model`, in which an epoch is one solve in every leaf.

    The package lets each leaf stop by itself. Here all stop together, on the run's metric, so that
    pruning and refits work as for any model.

    `state` holds the training rows `x`, the targets' `mean` and `scale`, and the `tree`.
    """

    state: dict[str, Any]

    def check(self) -> None:
        self.schema.numeric_width()
        parse_arguments(_Arguments, self.arguments)

    def fit(self, train: Rows, val: Rows, context: Context) -> History:
        self._use(context.device, context.threads)
        y = train.y[:, None].astype(np.float64)
        if n_classes := self.schema.n_classes:  # two classes need only the second one's column
            y = 1.0 * (y == np.arange(int(n_classes == 2), n_classes))
        mean, scale = y.mean(axis=0), 1.0 if n_classes else float(y.std()) or 1.0
        x = torch.tensor(train.x_num, device=self.device)
        targets = torch.tensor((y - mean) / scale, dtype=x.dtype, device=self.device)
        patience = _AUTO_PATIENCE if self.trainer.patience == "auto" else self.trainer.patience
        stopping = EarlyStopping(context, patience)
        epochs = context.length.epochs if context.length else self.trainer.max_epochs
        with (
            using_threads(self.threads),
            seeded(context.seed, self.device),
            starting_in_time(context.deadline, lambda: stopping.history.epochs),
        ):
            for tree in islice(self._tree(len(mean)).rounds(x, targets), epochs):
                state = {"x": x, "mean": mean.tolist(), "scale": scale} | flatten({"tree": tree})
                if stopping.observe(val.y, self._predict(state, val)):
                    # Laid out as in the saved file, since a product's rounding follows the layout.
                    self.state = {
                        key: value.cpu().contiguous() if torch.is_tensor(value) else value
                        for key, value in state.items()
                    }
                if stopping.should_stop:
                    break
        return stopping.history

    def predict(self, rows: Rows) -> np.ndarray:
        with using_threads(self.threads):
            return self._predict(self.state, rows)

    def save(self, folder: Path) -> None:
        tensors = {key: value for key, value in self.state.items() if torch.is_tensor(value)}
        others = {key: value for key, value in self.state.items() if key not in tensors}
        (folder / _TENSORS_FILE).write_bytes(save(tensors))
        (folder / _TREE_FILE).write_text(json.dumps(others))

    def load(self, folder: Path, device: str) -> None:
        self._use(device, torch.get_num_threads())
        self.state = json.loads((folder / _TREE_FILE).read_text())
        self.state |= load_file(folder / _TENSORS_FILE)

    def _use(self, device: str, threads: int) -> None:
        self.device, self.threads = resolve_device(device, needs_float64=True), threads
        self.hardware = describe_device(self.device)

    def _tree(self, n_outputs: int) -> _Tree:
        return _Tree(parse_arguments(_Arguments, self.arguments), n_outputs, self.device)

    def _predict(self, state: dict[str, Any], rows: Rows) -> np.ndarray:
        """Predict in float64: in float32, short distances round differently in each batch."""
        parts = set_keys({}, {key: self._widened(value) for key, value in state.items()})
        tree = self._tree(len(state["mean"])).restore(parts["tree"], parts["x"])
        batches = torch.tensor(rows.x_num).split(max(1, _VALUES_AT_ONCE // tree.max_leaf_size))
        output = np.concatenate([tree.predict(self._widened(batch)) for batch in batches])
        output = state["mean"] + state["scale"] * output
        if not self.schema.n_classes:
            return output[:, 0]
        proba = np.hstack([1 - output, output]) if self.schema.n_classes == 2 else output
        proba = proba.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        return proba / proba.sum(axis=1, keepdims=True)

    def _widened(self, value: Any) -> Any:
        if not torch.is_tensor(value):
            return value
        return value.to(self.device, torch.float64 if value.is_floating_point() else None)
