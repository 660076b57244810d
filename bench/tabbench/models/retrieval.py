"""What the networks that predict from their training rows have in common."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from tabbench.training.batch import Batch
from tabbench.training.network import Network, Recipe

Memory = TypeVar("Memory")

_VALUES_PER_CHUNK = 2**23
_VOTE_WEIGHTS = "train_weights"  # a buffer that only a weighted fit has


class RetrievalNetwork(Network, Generic[Memory]):
    """Keeps the training rows with its weights, and encodes them once for many predictions."""

    eval_batch_size = 512
    train_x: Tensor
    train_y: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("train_x", torch.empty(0))
        self.register_buffer("train_y", torch.empty(0))
        self._memory: Memory | None = None

    def setup(self, train: Batch, recipe: Recipe) -> None:
        self.train_x, self.train_y = train.x_num, train.y

    @property
    def vote_weights(self) -> Tensor | None:
        """The training rows' weights, for networks that vote: the loss cannot teach them these."""
        return self._buffers.get(_VOTE_WEIGHTS)

    def keep_vote_weights(self, weights: Tensor | None) -> None:
        """Store the vote weights. A 0 becomes a tiny weight, so that no vote is empty."""
        self.register_buffer(_VOTE_WEIGHTS, None if weights is None else weights.clamp(min=1e-20))

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> Any:
        stored = state_dict.get(_VOTE_WEIGHTS)
        self.keep_vote_weights(None if stored is None else stored.to(self.train_x.device))
        return super().load_state_dict(state_dict, strict, assign)

    def memorise(self, x: Tensor, y: Tensor) -> Memory:
        """Encode candidate rows into all that prediction needs of them."""
        raise NotImplementedError

    def memory(self) -> Memory:
        """Return the training rows, encoded with the current weights."""
        return self.memorise(self.train_x, self.train_y) if self._memory is None else self._memory

    @contextmanager
    def predicting(self) -> Iterator[None]:
        # Cached only within this block, because training changes the weights.
        self._memory = self.memory()
        try:
            yield
        finally:
            self._memory = None


def in_chunks(function: Callable[[Tensor], Tensor], x: Tensor, width: int) -> Tensor:
    """Apply a row-wise `function` whose widest step holds about `width` values per row.

    Only one chunk's steps are alive at a time: the backward pass computes them again.
    """
    chunks = x.split(max(1, _VALUES_PER_CHUNK // width))
    if len(chunks) == 1:
        return function(x)
    if torch.is_grad_enabled():
        return torch.cat([checkpoint(function, chunk, use_reentrant=False) for chunk in chunks])
    return torch.cat([function(chunk) for chunk in chunks])


@contextmanager
def frozen(module: nn.Module) -> Iterator[None]:
    """Eval mode without gradients, then back to the mode that `module` was in."""
    was_training = module.training
    module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        module.train(was_training)
