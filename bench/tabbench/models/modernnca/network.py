"""The ModernNCA network and its training hooks."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from tabbench.data.encoded import Schema
from tabbench.errors import InputError
from tabbench.models.layers.checks import require_above_zero, require_count, require_positive
from tabbench.models.layers.dropout import Dropout, check_rate
from tabbench.models.layers.embeddings import NumericEmbeddings
from tabbench.models.layers.neighbours import NeighbourIndex, take_rows
from tabbench.models.modernnca.voting import log_total_weight, vote_of_all, vote_of_some
from tabbench.models.retrieval import RetrievalNetwork, frozen, in_chunks
from tabbench.specs import TrainerSpec
from tabbench.training.batch import Batch
from tabbench.training.network import Account, Recipe, weighted

_EXPLAINED_NEIGHBOURS = 32


class Candidates(NamedTuple):
    search: NeighbourIndex
    y: Tensor


class ModernNCA(RetrievalNetwork[Candidates]):
    """Soft nearest neighbours in a learned space of width `d_embedding`.

    Two options are not in the paper: `k` limits the vote at inference to the nearest rows, and
    `max_candidates` limits a training step's sample.
    """

    takes_weights = True

    def __init__(
        self,
        d_in: int,
        d_out: int,
        k: int | None = None,
        dropout: float = 0.1,
        d_embedding: int = 128,
        *,
        d_num: int = 0,
        num_embeddings: Mapping[str, Any] | None = None,
        d_block: int = 512,
        n_blocks: int = 1,
        temperature: float = 1.0,
        sample_rate: float = 0.5,
        max_candidates: int | None = None,
    ) -> None:
        super().__init__()
        limits = {"k": k, "max_candidates": max_candidates}
        require_positive(**{name: limit for name, limit in limits.items() if limit is not None})
        require_positive(d_embedding=d_embedding, d_block=d_block)
        require_count(n_blocks=n_blocks)
        require_above_zero(temperature=temperature, sample_rate=sample_rate)
        if sample_rate > 1:
            raise ValueError(f"sample_rate is a share of the rows, at most 1, not {sample_rate}.")
        check_rate(dropout)
        self.d_out, self.k, self.temperature = d_out, k, temperature
        self.sample_rate, self.max_candidates = sample_rate, max_candidates
        self.embeddings = NumericEmbeddings(d_in, d_num, num_embeddings)
        self.stem = nn.Linear(self.embeddings.d_out, d_embedding)
        self.blocks = nn.Sequential(
            *(_block(d_embedding, d_block, dropout) for _ in range(n_blocks))
        )
        if n_blocks:
            self.blocks.append(nn.BatchNorm1d(d_embedding))
        self._widest = max(self.embeddings.d_out, d_embedding, d_block if n_blocks else 0)

    @classmethod
    def from_schema(cls, schema: Schema, **settings: Any) -> Self:
        return cls(schema.numeric_width(), schema.d_out, d_num=schema.n_continuous, **settings)

    def forward(
        self,
        x: Tensor,
        y: Tensor | None,
        candidate_x: Tensor,
        candidate_y: Tensor,
        is_train: bool,
        *,
        presampled: bool = False,
        counts: Tensor | None = None,
    ) -> Tensor:
        """(B, d_out) log-probabilities or (B,) values.

        With `is_train`, the candidates must not include `x`: a sample of them is joined with the
        batch, and no row votes on itself. `counts` weights the votes of both, the batch first.
        """
        if not is_train:
            return self._vote(x, self.memorise(candidate_x, candidate_y), self.k)
        if y is None:
            raise ValueError("is_train=True needs y, because the batch joins the candidates.")
        if not presampled:
            sample = self._sample(len(candidate_x), x.new_empty(0, dtype=torch.int64))
            candidate_x, candidate_y = candidate_x[sample], candidate_y[sample]
        if len(x) + len(candidate_x) < 2:
            raise ValueError("A lone row has no candidate: enlarge the batch or sample_rate.")
        # Unlike the authors, encode both together, so that batch norm keeps equal rows equal.
        points = self.encode(torch.cat([x, candidate_x]))
        labels = torch.cat([y, candidate_y])
        return vote_of_all(
            points[: len(x)], NeighbourIndex(points), labels, self.d_out, True, counts
        )

    def knn_prediction(self, x: Tensor, candidate_x: Tensor, candidate_y: Tensor, k: int) -> Tensor:
        """The vote of the `k` nearest candidates, in eval mode and without gradients."""
        require_positive(k=k)
        with frozen(self):
            return self._vote(x, self.memorise(candidate_x, candidate_y), k)

    def encode(self, x: Tensor) -> Tensor:
        """Encode rows as points, divided by the temperature."""
        if self.training:  # batch normalisation must see all rows at once
            points = self.blocks(in_chunks(self._project, x, self.embeddings.d_out))
        else:
            points = in_chunks(lambda rows: self.blocks(self._project(rows)), x, self._widest)
        return points / self.temperature

    def memorise(self, x: Tensor, y: Tensor) -> Candidates:
        return Candidates(NeighbourIndex(self.encode(x)), y)

    def recipe(self, spec: TrainerSpec, n_rows: int) -> Recipe:
        recipe = Recipe.standard(spec, n_rows, largest_batch=1024)
        if recipe.batch_size == 1 and self.sample_rate * (n_rows - 1) < 1:
            raise InputError(
                f"trainer.batch_size=1 and model.sample_rate={self.sample_rate} leave a row "
                f"no neighbour among {n_rows} rows. Raise either."
            )
        return recipe

    def setup(self, train: Batch, recipe: Recipe) -> None:
        super().setup(train, recipe)
        self.keep_vote_weights(train.weights)
        self.embeddings.setup(train.x_num, train.y)

    def training_loss(self, batch: Batch) -> Tensor:
        sample = self._sample(len(self.train_x), batch.index)
        candidates = take_rows(self.train_x, sample), self.train_y[sample]
        kept = self.vote_weights
        counts = None if kept is None else kept[torch.cat([batch.index, sample])]
        output = self(
            batch.x_num, batch.y, *candidates, is_train=True, presampled=True, counts=counts
        )
        loss = nn.functional.mse_loss if self.d_out == 1 else nn.functional.nll_loss
        if batch.weights is None:
            return loss(output, batch.y)
        return weighted(loss(output, batch.y, reduction="none"), batch.weights).mean()

    def predict_batch(self, batch: Batch) -> Tensor:
        output = self._vote(batch.x_num, self.memory(), self.k, self.vote_weights)
        return output if self.d_out == 1 else output.softmax(1)

    def explain_batch(self, batch: Batch) -> Account:
        """List the nearest rows. Without `k` all rows vote, so the weights sum to less than 1."""
        index, queries = self.memory().search, self.encode(batch.x_num)
        counts = self.vote_weights
        neighbours, distances = _nearest(queries, index, self.k or _EXPLAINED_NEIGHBOURS, counts)
        total = distances.neg().logsumexp(1) if self.k else log_total_weight(queries, index, counts)
        return Account(neighbours=neighbours, weights=(-distances - total[:, None]).exp())

    def _project(self, x: Tensor) -> Tensor:
        return self.stem(self.embeddings(x))

    def _sample(self, n_rows: int, batch_rows: Tensor) -> Tensor:
        """Positions drawn without replacement from the rows outside the batch."""
        size = min(
            int(self.sample_rate * (n_rows - len(batch_rows))), self.max_candidates or n_rows
        )
        lots = torch.rand(n_rows, device=batch_rows.device).index_fill_(0, batch_rows, -1)
        return lots.topk(size, sorted=False).indices

    def _vote(
        self, x: Tensor, candidates: Candidates, k: int | None, counts: Tensor | None = None
    ) -> Tensor:
        queries, (index, y) = self.encode(x), candidates
        if k is None or k >= len(index):
            return vote_of_all(queries, index, y, self.d_out, counts=counts)
        neighbours, distances = _nearest(queries, index, k, counts)
        return vote_of_some(distances, y[neighbours], self.d_out)


def _block(d: int, d_block: int, dropout: float) -> nn.Module:
    return nn.Sequential(
        nn.BatchNorm1d(d),
        nn.Linear(d, d_block),
        nn.ReLU(inplace=True),
        Dropout(dropout),
        nn.Linear(d_block, d),
    )


def _nearest(
    queries: Tensor, index: NeighbourIndex, k: int, counts: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The nearest candidates, and their distances less the logarithm of any `counts`."""
    neighbours = index.nearest(queries, k)

    def distances(rows: Tensor) -> Tensor:
        return index.offsets(queries[rows], neighbours[rows]).norm(dim=2)

    rows = torch.arange(len(queries), device=queries.device)
    found = in_chunks(distances, rows, k * queries.shape[1])
    return neighbours, found if counts is None else found - counts[neighbours].log()
