import pytest
import torch
from torch.testing import assert_close

from tabbench.models.protogate import GatingNet, ProtoGate
from tabbench.models.protogate.relaxed_sort import relaxed_top_ranks
from tabbench.specs import TrainerSpec
from tabbench.stats.metrics import METRICS
from tabbench.training.batch import Batch
from tabbench.training.context import Context
from tabbench.training.loop import Trainer

NO_PENALTY = {"l1_coef": 0, "lam": 0}


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def lively(model):
    """With weights large enough to spread the gates over their whole range."""
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    return model.eval()


def rows(n_rows):
    return torch.randn(n_rows, 12), torch.randint(3, (n_rows,))


def test_eval_gates_are_the_clipped_means():
    net, x = lively(GatingNet(12, a=2.0)), rows(50)[0]
    gated, mu, gates = net(x)
    assert_close(gates, (2 * mu).clamp(0, 1))
    assert torch.equal(gates == 0, mu <= 0)
    assert torch.equal(gated, gates * x)
    assert not torch.equal(gates[0], gates[1])
    assert net.hard_sigmoid(torch.tensor([-3, -1, 0, 0.5, 2])).tolist() == [0, 0, 0.5, 0.75, 1]


def test_the_local_penalty_is_the_mean_count_of_open_noisy_gates():
    net = lively(GatingNet(12)).train()
    _, mu, gates = net(rows(1)[0].expand(4000, -1))
    assert (gates > 0).sum(1).float().mean().item() == pytest.approx(
        net.expected_open_gates(mu).item(), abs=0.07
    )


def test_the_loss_weighs_its_three_terms():
    model, (x, y) = lively(ProtoGate(12, 3, **NO_PENALTY)), rows(10)
    wrong, mu = model.loss(x, y), model.gating(x)[1]
    model.pred_coef, model.l1_coef, model.lam = 2, 0.01, 0.3
    open_gates = torch.distributions.Normal(0, 0.5).cdf(mu).sum() / 10
    first_layer = model.gating.layers[0].weight.abs().sum()
    assert_close(model.loss(x, y), 2 * wrong + 0.01 * first_layer + 0.3 * open_gates)


def test_the_nearest_gated_rows_vote():
    model, (x, _), (train_x, train_y) = lively(ProtoGate(12, 3, pred_k=4)), rows(9), rows(60)
    model.set_prototypes(train_x, train_y)
    gated, _, gates = model.gating(x)
    voters = torch.cdist(gated, model.gating(train_x)[0]).argsort(1)[:, :4]
    votes = torch.nn.functional.one_hot(train_y[voters], 3).sum(1)
    model.train()  # a prediction is never noisy
    assert_close(model(x).exp(), (votes + 1 / 3) / 5)
    assert_close(model.explain(x), (gates, voters))
    account = model.explain_batch(Batch(x, torch.empty(9, 0), torch.zeros(9), torch.arange(9)))
    assert_close((account.importance, account.neighbours), (gates, voters))
    assert (account.weights == 0.25).all()


def test_the_relaxed_sort_has_the_dense_values_and_gradients():
    scores = torch.randn(5, 11).double().requires_grad_()
    spreads = (scores[:, :, None] - scores[:, None]).abs().sum(2)
    dense = torch.stack([(((12 - 2 * r) * scores - spreads) / 2).softmax(1) for r in (1, 2, 3)], 1)
    fast, upstream = relaxed_top_ranks(scores, 3, 2.0), torch.randn_like(dense)
    assert_close(fast, dense)
    assert_close(*(torch.autograd.grad(ranks, scores, upstream) for ranks in (fast, dense)))


@pytest.mark.parametrize("exclude_self", [True, False])
def test_a_cold_sort_counts_the_wrong_neighbours(exclude_self):
    model = ProtoGate(12, 3, sorting_tau=1e-6, exclude_self=exclude_self, **NO_PENALTY)
    x, y = rows(20)
    gated = lively(model).gating(x)[0]
    neighbours = torch.cdist(gated, gated).argsort(1)[:, int(exclude_self) :][:, :3]
    assert_close(model.loss(x, y), (y[neighbours] != y[:, None]).sum() / 20)


@pytest.mark.parametrize(("n_rows", "expected"), [(8, 3), (3, 2)])
def test_no_row_votes_for_itself(n_rows, expected):
    assert ProtoGate(12, 8, **NO_PENALTY).loss(rows(n_rows)[0], torch.arange(n_rows)) == expected


def test_gates_find_the_informative_columns_and_close_under_the_local_penalty():
    x = torch.randn(256, 20)
    train = Batch(x, torch.empty(256, 0), (x[:, 0] + x[:, 1] > 0).long(), torch.arange(256))

    def trained_gates(lam):
        model = ProtoGate(20, 2, hidden_layer_list=[32], lam=lam)
        recipe = model.recipe(TrainerSpec(lr=0.1, clip_norm=2.5), 256)
        trainer = Trainer(model, train, recipe, Context(METRICS["accuracy"]))
        model.setup(train, recipe)
        for _ in range(8):
            model.run_epoch(trainer)
        assert trainer.step == 8 * 48  # three passes of 16 batches make an epoch
        return model.explain(x)[0]

    mild, strict = trained_gates(1e-3), trained_gates(0.1)
    assert mild.mean(0)[:2].min() > 2 * mild.mean(0)[2:].max()
    assert (strict > 0).sum() < (mild > 0).sum()


def test_limits_on_prototypes_and_open_gates():
    model, x = lively(ProtoGate(12, 3, 10, 2, 0.1, pred_k=10)), rows(100)[0]
    y = torch.tensor([0] * 66 + [1] * 33 + [2])
    model.set_prototypes(x, y)
    gates, voters = model.explain(x)
    assert y[voters[0]].bincount().tolist() == [6, 3, 1]
    assert (gates > 0).sum(1).max() == 2
    assert_close(gates.topk(2).values, model.gating(x)[2].topk(2).values)
    model.set_prototypes(x, y)
    assert torch.equal(model.explain(x)[1], voters)


def test_prototypes_travel_in_the_state_dict_and_are_required():
    model, fresh, (x, y) = ProtoGate(12, 3), ProtoGate(12, 3), rows(30)
    with pytest.raises(RuntimeError, match="set_prototypes"):
        fresh(x)
    model.set_prototypes(x, y)
    fresh.load_state_dict(model.state_dict())
    assert torch.equal(fresh(x), model(x))
    with pytest.raises(ValueError, match="regression"):
        ProtoGate(12, 1)
