"""T2G-Former of Yan et al., arXiv:2211.16887, as in the authors' code."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tabbench.models.ftt.network import Transformer
from tabbench.models.layers.attention import MultiheadAttention
from tabbench.models.layers.checks import require_above_zero, require_count, require_flag
from tabbench.models.layers.stacked import default_init
from tabbench.training.loop import Trainer
from tabbench.training.network import Recipe

# Finite, so that a token without edges reads all tokens, and so that the graph has a gradient.
_PENALTY = 10_000


class Graph(nn.Module):
    """Which tokens each token may read in each head. It is the same for every row."""

    allowed: Tensor

    def __init__(self, n_heads: int, n_tokens: int, symmetric: bool, self_loops: bool) -> None:
        super().__init__()
        size = math.ceil(2 * math.log2(n_tokens))
        # Each token's vector as a query and, unless the graph is symmetric, another as a key.
        self.ends = default_init(n_tokens * size, 1 if symmetric else 2, n_heads, n_tokens, size)
        self.bias = nn.Parameter(torch.zeros(()))
        allowed = torch.ones(n_tokens, n_tokens).fill_diagonal_(self_loops)
        allowed[:, 0] = 0  # nothing reads the readout
        self.register_buffer("allowed", allowed, persistent=False)

    def forward(self) -> Tensor:
        """(heads, T, T) zeros and ones, with the gradient of the probabilities behind them."""
        ends = F.normalize(self.ends, dim=-1)
        probabilities = (ends[0] @ ends[-1].mT + self.bias).sigmoid() * self.allowed
        return (probabilities > 0.5) + (probabilities - probabilities.detach())


class GraphAttention(MultiheadAttention):
    """Attention along a graph's edges, with a learned factor on each term of a score."""

    def __init__(
        self, d: int, n_heads: int, dropout: float, initialization: str, graph: Graph, tied: bool
    ) -> None:
        super().__init__(d, n_heads, dropout, initialization=initialization)
        if tied:
            self.W_k = self.W_q
        self.relation = nn.Parameter(torch.ones(d))
        self.graph = graph

    def forward(self, x_q: Tensor, x_kv: Tensor) -> Tensor:  # type: ignore[override]
        """Attend from `x_q`, which is either all of `x_kv` or only its readout token."""
        keys = self.W_k(x_kv)
        queries = keys[:, : x_q.shape[1]] if self.W_k is self.W_q else self.W_q(x_q)
        return self.attend(queries, keys, self.W_v(x_kv))

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        edges = self.graph()[:, : queries.shape[1]]
        # Do not penalise all of a token's scores: that would only lose them to rounding.
        offsets = _PENALTY * (edges - edges.detach().amax(dim=-1, keepdim=True))
        return self._attend(queries * self.relation, keys, values, offsets)


class T2GFormer(Transformer):
    """An FT-Transformer whose heads each learn a graph over the columns.

    The authors can freeze the graphs when patience first runs out. `freeze_graph_after` counts
    epochs instead, so that a refit, which has no validation rows, trains in the same way.
    """

    def __init__(
        self,
        d_numerical: int,
        categories: Sequence[int] | None,
        d_token: int,
        n_layers: int,
        n_heads: int,
        d_ffn_factor: float,
        attention_dropout: float,
        ffn_dropout: float,
        residual_dropout: float,
        activation: str,
        prenormalization: bool,
        d_out: int,
        token_bias: bool = True,
        initialization: str = "kaiming",
        sym_weight: bool = True,
        sym_topology: bool = False,
        nsi: bool = True,
        col_lr: float = 0.01,
        freeze_graph_after: int | None = None,
    ) -> None:
        super().__init__(
            d_numerical,
            categories,
            d_token,
            n_layers,
            n_heads,
            d_ffn_factor,
            attention_dropout,
            ffn_dropout,
            residual_dropout,
            activation,
            prenormalization,
            d_out,
            token_bias,
            initialization,
        )
        require_flag(sym_weight=sym_weight, sym_topology=sym_topology, nsi=nsi)
        require_above_zero(col_lr=col_lr)
        if freeze_graph_after is not None:
            require_count(freeze_graph_after=freeze_graph_after)
        self.col_lr, self.freeze_graph_after = col_lr, freeze_graph_after
        self.static_step = freeze_graph_after is None
        for layer in self.layers:
            graph = Graph(n_heads, self.tokenizer.n_tokens, sym_topology, self_loops=not nsi)
            layer.attention = GraphAttention(
                d_token, n_heads, attention_dropout, initialization, graph, tied=sym_weight
            )

    @property
    def graphs(self) -> list[Graph]:
        return [module for module in self.modules() if isinstance(module, Graph)]

    def make_optimizer(self, recipe: Recipe) -> torch.optim.Optimizer:
        optimizer = super().make_optimizer(recipe)
        ends = [graph.ends for graph in self.graphs]
        for group in optimizer.param_groups:
            group["params"] = [p for p in group["params"] if all(p is not own for own in ends)]
        optimizer.add_param_group({"params": ends, "lr": self.col_lr, "weight_decay": 0.0})
        return optimizer

    def before_step(self, trainer: Trainer) -> None:
        if trainer.epoch == self.freeze_graph_after:
            for graph in self.graphs:
                graph.requires_grad_(False)
