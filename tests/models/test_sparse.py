import entmax
import pytest
import torch

from tabbench.models.layers import sparse

NAMES = ["sparsemax", "entmax15"]


@pytest.mark.parametrize(
    ("name", "logits", "expected"),
    [
        ("sparsemax", [1, 0.5, -1], [0.75, 0.25, 0]),
        ("entmax15", [1, 0.5, -1], [0.6740, 0.3260, 0]),
        ("entmax15", [1, 0.0, -2], [0.8307, 0.1693, 0]),
    ],
)
def test_cases_worked_by_hand(name, logits, expected):
    z = torch.tensor(logits)
    p = getattr(sparse, name)(z)
    assert p.tolist() == pytest.approx(expected, abs=1e-4)
    assert p[-1] == 0
    assert z.tolist() == logits


@pytest.mark.parametrize(("shape", "dim"), [((4, 14, 9), 1), ((3000, 3), 0), ((5, 1), -1)])
@pytest.mark.parametrize("spread", [0, 0.01, 1, 1e4])
@pytest.mark.parametrize("name", NAMES)
def test_newton_finds_what_sorting_finds(name, spread, shape, dim):
    torch.manual_seed(0)
    z = (spread * torch.randn(shape)).double().requires_grad_()
    ours, theirs = getattr(sparse, name)(z, dim), getattr(entmax, name)(z, dim)
    upstream = torch.randn_like(z)
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-12)
    torch.testing.assert_close(*(torch.autograd.grad(p, z, upstream) for p in (ours, theirs)))
    single = getattr(sparse, name)(z.float(), dim)
    torch.testing.assert_close(single, theirs.float(), rtol=0, atol=2e-6)
    assert torch.equal(single == 0, theirs == 0)


@pytest.mark.parametrize("name", NAMES)
def test_gradients_match_finite_differences(name):
    torch.manual_seed(0)
    z = torch.randn(3, 6, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(getattr(sparse, name), z)


@pytest.mark.parametrize("row", [[1, torch.nan, 0], [1, torch.inf, 0], [-torch.inf] * 3])
@pytest.mark.parametrize("as_on_a_gpu", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_a_diverged_row_stays_visible_and_spoils_no_other(name, as_on_a_gpu, row, monkeypatch):
    monkeypatch.setattr(sparse, "_suits_newton", lambda logits: not as_on_a_gpu)
    z = torch.tensor([row, [1, 0.5, -1]])
    p = getattr(sparse, name)(z)
    assert p[0].isnan().any()
    torch.testing.assert_close(p[1], getattr(entmax, name)(z[1]))
