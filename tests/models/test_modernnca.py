import math

import pytest
import torch
from torch.testing import assert_close

from tabbench.models import retrieval
from tabbench.models.modernnca import ModernNCA
from tabbench.specs import TrainerSpec
from tabbench.training.batch import Batch

PLR = {"type": "PLREmbeddings", "n_frequencies": 4, "frequency_scale": 0.3, "d_embedding": 3}


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def rows(n_rows, d_out=3):
    y = torch.randn(n_rows) if d_out == 1 else torch.arange(n_rows) % d_out
    return torch.randn(n_rows, 4), y


def network(d_out=3, **settings):
    return ModernNCA(4, d_out, d_embedding=8, d_block=8, d_num=2, num_embeddings=PLR, **settings)


def test_the_manuals_call():
    model = ModernNCA(d_in=4, d_out=3, k=5, dropout=0.1, d_embedding=128)
    assert model(*rows(6), *rows(20), is_train=True).shape == (6, 3)
    assert model.knn_prediction(rows(1)[0], *rows(20), k=5).shape == (1, 3)
    assert model.training
    assert ModernNCA(4, 1)(*rows(1, 1), *rows(20, 1), is_train=True).shape == (1,)


def test_weights_are_a_softmax_of_unsquared_distances_over_the_temperature():
    model = ModernNCA(2, 1, d_embedding=2, n_blocks=0, temperature=2.0)
    torch.nn.init.eye_(model.stem.weight)
    candidates, y = torch.tensor([[3.0, 4.0], [0.0, 1.0]]), torch.tensor([10.0, 20.0])
    far, near = math.exp(-5 / 2), math.exp(-1 / 2)
    output = model(torch.zeros(1, 2), None, candidates, y, is_train=False)
    assert output.item() == pytest.approx((10 * far + 20 * near) / (far + near))


@pytest.mark.parametrize("d_out", [1, 3])
def test_no_row_sees_its_own_label(d_out):
    model, (x, y), candidates = network(d_out), rows(6, d_out), rows(20, d_out)
    outputs = []
    for label in (0, 1):
        y[2] = label
        torch.manual_seed(1)
        outputs.append(model(x, y, *candidates, is_train=True).view(6, -1))
    changed = (outputs[0] != outputs[1]).any(1)
    assert changed.tolist() == [True, True, False, True, True, True]


def test_a_training_step_never_samples_its_own_batch():
    model = network(12, sample_rate=1.0)
    train = Batch(*rows(12)[:1], torch.empty(12, 0), torch.arange(12), torch.arange(12))
    model.setup(train, model.recipe(TrainerSpec(), 12))
    # Each row is alone in its class, so only the row itself could give it any weight.
    assert model.training_loss(train[torch.tensor([7, 2, 9])]).item() == pytest.approx(
        -math.log(1e-7)
    )


def test_inference_ignores_order_and_other_queries_and_follows_relabelling():
    model, (x, _), (candidate_x, candidate_y) = network().eval(), rows(5), rows(30)
    output, order = model(x, None, candidate_x, candidate_y, False), torch.randperm(30)
    assert_close(model(x, None, candidate_x[order], candidate_y[order], False), output)
    assert_close(model(x[:1], None, candidate_x, candidate_y, False), output[:1])
    assert_close(model(x, None, candidate_x, (candidate_y + 1) % 3, False), output.roll(1, 1))


def test_knn_prediction_runs_from_the_nearest_label_to_the_full_vote():
    model, (x, _), (candidate_x, y) = network(1).eval(), rows(5), rows(30, 1)
    nearest = torch.cdist(model.encode(x), model.encode(candidate_x)).argmin(1)
    assert_close(model.knn_prediction(x, candidate_x, y, 1), y[nearest])
    assert_close(model.knn_prediction(x, candidate_x, y, 30), model(x, None, candidate_x, y, False))
    model.k = 1
    assert_close(model(x, None, candidate_x, y, False), y[nearest])


@pytest.mark.parametrize(("limit", "sampled"), [(None, 12), (5, 5)])
def test_only_sampled_candidates_get_gradients(limit, sampled):
    model, (candidate_x, candidate_y) = network(sample_rate=0.3, max_candidates=limit), rows(41)
    model(*rows(6), candidate_x.requires_grad_(), candidate_y, True)[:, 0].sum().backward()
    assert candidate_x.grad.any(1).sum() == sampled


def test_duplicate_rows_give_modest_gradients():
    model, (x, y) = network(n_blocks=0, sample_rate=1.0), rows(6)
    model(x, y, x, y.roll(1), is_train=True)[:, 0].mean().backward()
    assert all(parameter.grad.abs().max() < 10 for parameter in model.parameters())


def test_encoding_in_chunks_changes_no_value_or_gradient(monkeypatch):
    model, batch, candidates = network(dropout=0.0), rows(6), rows(30)

    def step():
        output = model(*batch, *candidates, is_train=True, presampled=True)
        return output, torch.autograd.grad(output[:, 0].sum(), list(model.parameters()))

    whole = step()
    monkeypatch.setattr(retrieval, "_VALUES_PER_CHUNK", 50)
    assert_close(step(), whole, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("k", [None, 4])
def test_the_account_gives_each_neighbours_true_share(k):
    model, (x, y) = network(1, k=k).eval(), rows(50, 1)
    table = Batch(x, torch.empty(50, 0), y, torch.arange(50))
    model.setup(table[5:], model.recipe(TrainerSpec(), 45))
    apart, order = (model.encode(x[:5])[:, None] - model.encode(x[5:])).norm(dim=2).sort(1)
    account = model.explain_batch(table[:5])
    assert torch.equal(account.neighbours, order[:, : k or 32])
    assert_close(account.weights, apart[:, :k].neg().softmax(1)[:, :32])


def test_a_row_without_candidates_is_refused():
    with pytest.raises(ValueError, match="no candidate"):
        network()(*rows(1), *rows(1), is_train=True)
    with pytest.raises(ValueError, match="no candidate"):
        network().knn_prediction(rows(2)[0], *rows(0), k=1)
    with pytest.raises(ValueError, match="needs y"):
        network()(rows(2)[0], None, *rows(9), is_train=True)
