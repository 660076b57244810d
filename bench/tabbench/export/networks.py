"""A network as graph nodes, by PyTorch's own exporter."""

import io
import warnings
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from tabbench.data.encoded import Schema
from tabbench.errors import UnsupportedError
from tabbench.export.graph import OPSETS, GraphRows, Value
from tabbench.training.batch import Batch
from tabbench.training.loop import evaluating
from tabbench.training.network import Network

_EXAMPLE_ROWS = 3


class _Predicting(nn.Module):
    def __init__(self, network: Network, n_outputs: int) -> None:
        super().__init__()
        self.network, self.n_outputs = network, n_outputs

    def forward(self, x_num: Tensor, x_cat: Tensor) -> Tensor:
        unused = x_num.new_zeros(x_num.shape[0])
        output = self.network.predict_batch(Batch(x_num, x_cat, unused, unused.long()))
        return output.reshape(-1, self.n_outputs)


class _Reshaping(TorchFunctionMode):
    """Traces `unflatten` as `reshape`. The exporter would fix its number of rows for good."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is not Tensor.unflatten or kwargs:
            return function(*args, **kwargs or {})
        x, axis, sizes = args
        axis %= x.ndim
        return x.reshape(*x.shape[:axis], *sizes, *x.shape[axis + 1 :])


def traced(network: Network, schema: Schema, rows: GraphRows) -> Value:
    """Add what `predict_batch` does.

    It uses the tracing exporter, since the default one takes about a second for each network.
    """
    module, file = _Predicting(deepcopy(network).cpu(), schema.d_out).eval(), io.BytesIO()
    x_cat = torch.zeros(_EXAMPLE_ROWS, len(schema.cat_cardinalities), dtype=torch.int64)
    nothing = rows.matrix().columns([])
    inputs = {
        "x_num": rows.x_num or nothing.astype(np.float32),
        "x_cat": rows.x_cat or nothing.astype(np.int64),
    }
    try:
        with evaluating(module.network), _Reshaping(), warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                module,
                (torch.zeros(_EXAMPLE_ROWS, schema.n_num), x_cat),
                file,  # type: ignore[arg-type]
                input_names=list(inputs),
                dynamic_axes={name: {0: "rows"} for name in inputs},
                opset_version=OPSETS[""],
                dynamo=False,
            )
    except Exception as error:  # the exporter has many kinds
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise UnsupportedError(f"PyTorch cannot trace it: {cause[:200]}.") from error
    return rows.graph.include(file.getvalue(), inputs, np.float32)
