"""The search and the soft vote, against the formulas written out over all pairs."""

import math

import pytest
import torch
from torch.testing import assert_close

from tabbench.models.layers.neighbours import NeighbourIndex
from tabbench.models.modernnca.voting import vote_of_all, vote_of_some


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def distances(queries, points):
    return (queries[:, None] - points).norm(dim=2)


def plain_vote(apart, y, d_out):
    if d_out == 1:
        return apart.neg().softmax(1) @ y
    by_class = [apart[:, y == label].neg().logsumexp(1) for label in range(d_out)]
    return torch.stack(by_class, dim=1).log_softmax(1)


def labels(n_rows, d_out):
    return torch.randn(n_rows).double() if d_out == 1 else torch.randint(d_out, (n_rows,))


@pytest.mark.parametrize(
    ("n_queries", "n_points", "k"), [(3, 5, 9), (130, 60, 7), (9, 1013, 5), (4, 65_539, 96)]
)
def test_search_is_exact(n_queries, n_points, k):
    points = torch.randn(n_points, 3).double()
    queries = torch.cat([points[-1:], torch.randn(n_queries - 1, 3)])
    expected = distances(queries, points).argsort(1)[:, :k]
    assert torch.equal(NeighbourIndex(points).nearest(queries, k), expected)


def test_search_stays_exact_far_from_the_origin():
    points, queries = torch.randn(300, 4) + 5000, torch.randn(20, 4) + 5000
    expected = distances(queries, points).argsort(1)[:, :5]
    assert torch.equal(NeighbourIndex(points).nearest(queries, 5), expected)


@pytest.mark.parametrize("skip_own", [False, True])
@pytest.mark.parametrize("d_out", [1, 3])
def test_streamed_vote_has_the_plain_values_and_gradients(d_out, skip_own):
    n_queries = 600  # several blocks of candidates, two of which hold queries
    points = torch.randn(1000, 3).double().requires_grad_()
    queries = points[:n_queries] if skip_own else points[:n_queries] + 0.1
    y = labels(len(points), d_out)
    apart = distances(queries, points)
    if skip_own:
        apart = apart.masked_fill(torch.eye(*apart.shape, dtype=torch.bool), math.inf)
    plain = plain_vote(apart, y, d_out)
    fast = vote_of_all(queries, NeighbourIndex(points), y, d_out, skip_own)
    assert_close(fast, plain)
    upstream = torch.randn_like(plain)
    assert_close(*(torch.autograd.grad(out, points, upstream, True) for out in (fast, plain)))


@pytest.mark.parametrize("d_out", [1, 3])
def test_vote_of_some_is_the_same_rule(d_out):
    apart, y = 100 * torch.rand(5, 40).double(), labels(40, d_out)
    assert_close(vote_of_some(apart, y.expand(5, -1), d_out), plain_vote(apart, y, d_out))


def test_a_distant_class_keeps_its_gradient_and_an_absent_one_gets_a_constant():
    query = torch.zeros(1, 1, requires_grad=True)
    index = NeighbourIndex(torch.tensor([[-100.0], [400.0]]))
    output = vote_of_all(query, index, torch.tensor([0, 1]), 3)
    assert output[0].tolist() == pytest.approx([0, -300, math.log(1e-7)], abs=0.01)
    output[0, 1].backward()
    assert query.grad.item() == pytest.approx(2, abs=1e-3)


def test_equal_rows_are_at_distance_zero_despite_rounding():
    points = 10 * torch.randn(50, 64)
    neighbours = points + torch.eye(64)[0]
    index = NeighbourIndex(torch.cat([points, neighbours]))
    share = vote_of_all(points, index, torch.arange(100) // 50, 2)[:, 0].exp()
    assert_close(share, torch.full((50,), 1 / (1 + math.exp(-1))), atol=2e-3, rtol=0)
