"""A training step's forward and backward pass as one CUDA graph.

These networks are so small that a GPU waits for Python to launch each kernel. A graph launches
them all at once. The optimiser stays outside it, so that schedules can change the rate.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

_WARM_UP_STEPS = 3


class CapturedGradients:
    """Replays `gradients(rows)`, which sets each `.grad` and returns the loss, as a graph.

    It works only for batches of the first one's size. It keeps no reference to `gradients`, which
    refers to the trainer: that cycle would hold the graph's memory until garbage collection.
    """

    def __init__(
        self,
        gradients: Callable[[Tensor], Tensor],
        network: nn.Module,
        parameters: Sequence[Tensor],
        first_rows: Tensor,
    ) -> None:
        self.parameters, self.rows = parameters, first_rows.clone()
        with torch.cuda.device(self.rows.device):
            self._warm_up(gradients, network)
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph):
                self.loss = gradients(self.rows)
        self.grads = [parameter.grad for parameter in parameters]

    def serves(self, rows: Tensor) -> bool:
        return rows.shape == self.rows.shape

    def __call__(self, rows: Tensor) -> Tensor:
        self.rows.copy_(rows)
        self.graph.replay()
        for parameter, grad in zip(self.parameters, self.grads, strict=True):
            parameter.grad = grad
        return self.loss.clone()

    def _warm_up(self, gradients: Callable[[Tensor], Tensor], network: nn.Module) -> None:
        """Let the libraries allocate their workspaces, which they may not do under capture."""
        statistics = [buffer.clone() for buffer in network.buffers()]
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(_WARM_UP_STEPS):
                gradients(self.rows)
        torch.cuda.current_stream().wait_stream(stream)
        for buffer, before in zip(network.buffers(), statistics, strict=True):
            buffer.copy_(before)
