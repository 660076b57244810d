from copy import deepcopy

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from tabbench.models.grownet import GrowNet
from tabbench.models.grownet.stages import loss_derivatives, newton_loss
from tabbench.specs import TrainerSpec
from tabbench.stats.metrics import METRICS
from tabbench.training.batch import Batch
from tabbench.training.context import Context
from tabbench.training.loop import Trainer
from tabbench.training.network import Recipe


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def curved_rows(n_rows=128):
    x = torch.randn(n_rows, 3)
    y = x[:, 0] * x[:, 1] + torch.sin(2 * x[:, 2])
    return Batch(x, torch.randint(4, (n_rows, 1)), y, torch.arange(n_rows))


def grown(n_stages, output_dim=1, **settings):
    model = GrowNet(3, output_dim, **{"layer_dims": 8} | settings)
    for _ in range(n_stages - 1):
        model.add_stage()
    return model


def trainer_of(model, rows, weight_decay=0.0):
    return Trainer(model, rows, Recipe(5e-3, weight_decay, 64, 9, None), Context(METRICS["rmse"]))


def changed_by(step, model):
    before = deepcopy(model.state_dict())
    step()
    return {name for name, value in model.state_dict().items() if not value.equal(before[name])}


def plain_forward(model, x):
    """The paper's formula, with one norm and one linear layer over [x, h]."""
    total, h = model.c0, None
    for learner, rate in zip(model.learners, model.boost_rates, strict=True):
        u, weight = x, learner.x_weight
        if h is not None:
            norms = learner.x_norm, learner.h_norm
            scale, shift = torch.cat([n.weight for n in norms]), torch.cat([n.bias for n in norms])
            u = F.batch_norm(torch.cat([x, h], dim=1), None, None, scale, shift, training=True)
            weight = torch.cat([weight, learner.h_weight], dim=1)
        _, norm, _, last = learner.hidden
        h = last(norm(F.leaky_relu(F.linear(u, weight, learner.bias), 0.1)))
        total = total + rate * learner.output(h.relu())
    return total


@pytest.mark.parametrize(("output_dim", "shape"), [(1, (1,)), (2, (1, 2)), (5, (1, 5))])
def test_a_fresh_model_is_callable_even_on_one_row(output_dim, shape):
    model = GrowNet(
        10, output_dim, boost_rate=0.1, layers_per_net=2, layer_dims=[64, 32], dropout=0.1
    )
    output = model.eval()(torch.randn(1, 10))
    assert (output.shape, model.n_stages) == (shape, 1)
    assert output_dim != 2 or output[0, 0] == 0


def test_the_wide_first_layer_matches_the_formula():
    model = grown(4, 3, layer_dims=[7, 5]).double()
    for parameter in model.parameters():
        nn.init.normal_(parameter)
    x = (3 * torch.randn(9, 3) + 1).double().requires_grad_()
    inputs = [x, *model.parameters()]
    fast, plain = model(x), plain_forward(model, x)
    assert_close(fast, plain)
    assert_close(*(torch.autograd.grad(out.sin().sum(), inputs) for out in (fast, plain)))
    expected = nn.BatchNorm1d(3).double()
    expected(x)
    assert_close(model.learners[2].x_norm.running_mean, expected.running_mean)
    assert_close(model.learners[2].x_norm.running_var, expected.running_var)


@pytest.mark.parametrize("correct_epoch", [0, 1])
def test_after_a_few_steps_the_frozen_ensemble_is_the_trained_one(correct_epoch):
    rows = curved_rows(2000)
    x = 5 * rows.x_num + 3
    model = grown(1).fit(x, rows.y, num_nets=3, correct_epoch=correct_epoch, batch_size=1000)
    assert_close(model.eval()(x), model.train()(x), atol=5e-3, rtol=0)


def test_a_new_learner_trains_alone_and_the_corrective_step_trains_all():
    model = grown(3, categories=[4])
    trainer = trainer_of(model, curved_rows())
    changed = changed_by(lambda: model.fit_last_learner(trainer), model)
    assert changed == {name for name in model.state_dict() if name.startswith("learners.2.")}
    assert (
        changed_by(lambda: model.correct(trainer), model) >= dict(model.named_parameters()).keys()
    )


def test_embeddings_train_in_the_first_stage():
    model = grown(1, categories=[4])
    trainer = trainer_of(model, curved_rows())
    assert "embeddings.weight" in changed_by(lambda: model.run_epoch(trainer), model)


def test_a_learner_reads_its_predecessors_hidden_vector():
    model, x = grown(2).eval(), torch.randn(4, 3)
    for parameter in model.learners[0].output.parameters():
        nn.init.zeros_(parameter)
    before = model(x)
    model.learners[0].x_weight.data += 1
    assert not torch.allclose(model(x), before)


def test_binary_newton_targets_and_confident_mistakes():
    targets = torch.tensor([[1.0], [0.0]])
    gradient, curvature = loss_derivatives(torch.zeros(2, 1), targets, 2)
    assert (-gradient / curvature).flatten().tolist() == [2, -2]
    mistakes = loss_derivatives(torch.tensor([[-100.0], [100.0]]), targets, 2)
    assert newton_loss(torch.tensor([[1.0], [-1.0]]), *mistakes) == -2


def test_the_multiclass_stage_loss_has_the_gradient_of_weighted_least_squares():
    scores, y = torch.randn(6, 4).double(), torch.randint(4, (6,))
    gradient, curvature = loss_derivatives(scores, F.one_hot(y, 4).double(), 4)

    def loss(scores):
        return F.cross_entropy(scores, y, reduction="sum")

    assert_close(gradient, torch.autograd.functional.jacobian(loss, scores))
    assert_close(
        curvature, torch.einsum("bcbc->bc", torch.autograd.functional.hessian(loss, scores))
    )
    step = torch.randn_like(scores).requires_grad_()
    plain = (curvature * (step + gradient / curvature) ** 2).sum(dim=1).mean()
    ours = newton_loss(step, gradient, curvature)
    assert_close(torch.autograd.grad(ours, step), torch.autograd.grad(plain, step))


def test_boosting_alone_fits_a_curved_target():
    rows, errors = curved_rows(256), []
    for num_nets in (1, 12):
        model = GrowNet(3, 1, layer_dims=32)
        model.fit(
            rows.x_num.numpy(), rows.y.numpy(), num_nets=num_nets, correct_epoch=0, batch_size=32
        )
        assert model.n_stages == num_nets
        errors.append(F.mse_loss(model(rows.x_num), rows.y) / rows.y.var())
    assert errors[1] < min(0.25, errors[0] / 2)


@pytest.mark.parametrize("correct_epoch", [0, 1])
def test_cached_outputs_are_those_of_the_frozen_ensemble(correct_epoch):
    model, rows = (
        grown(1, categories=[4], correct_epoch=correct_epoch, boost_rate=0.5),
        curved_rows(),
    )
    model.eval_batch_size = 50
    trainer = trainer_of(model, rows)
    for trainer.epoch in range(4):
        model.run_epoch(trainer)
    expected = model.eval()(*rows.inputs)
    model.add_stage()
    assert_close(model._frozen_outputs(rows)[0][:, 0], expected)


@pytest.mark.parametrize(
    ("y", "output_dim", "expected"),
    [
        ([1, 2, 6, 7], 1, 4.0),
        ([0, 0, 0, 1], 2, [0.75, 0.25]),
        ([0, 2, 2, 1], 4, [0.25, 0.25, 0.5, 0]),
    ],
)
def test_silent_learners_leave_the_mean_or_the_class_frequencies(y, output_dim, expected):
    model = grown(1, output_dim).fit(torch.randn(4, 3), y, num_nets=2)
    for learner in model.learners:
        learner.output.weight.data.zero_()
        learner.output.bias.data.zero_()
    assert_close(model.predict_batch(curved_rows(1))[0], torch.tensor(expected))


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("n_stages", [1, 7])
def test_a_state_dict_resizes_the_ensemble(n_stages, shared):
    rows, target = curved_rows(), grown(n_stages, shared_boost_rate=shared).eval()
    source = grown(1, shared_boost_rate=shared).fit(rows.x_num, rows.y, num_nets=5)
    target.load_state_dict(source.state_dict())
    assert (target.n_stages, len(target.boost_rates)) == (5, 1 if shared else 5)
    assert target(rows.x_num).equal(source(rows.x_num))


def test_validation_keeps_the_whole_best_ensemble():
    rows = curved_rows()
    model = grown(1)
    torch.manual_seed(1)
    first = deepcopy(model).fit(rows.x_num, rows.y, num_nets=1)
    torch.manual_seed(1)
    model.fit(rows.x_num, rows.y, rows.x_num, first(rows.x_num).detach(), patience=2)
    assert_close(model.state_dict(), first.state_dict())


def test_a_new_rate_starts_at_its_predecessors():
    model = grown(1, boost_rate=0.5)
    model.boost_rates[0].data += 0.25
    model.add_stage()
    assert [rate.item() for rate in model.boost_rates] == [0.75, 0.75]


def test_rates_halve_between_the_two_steps_of_a_stage():
    model, seen = grown(1, halving_period=2, lr_scaler=4, categories=[4]), []
    trainer = trainer_of(model, curved_rows(), weight_decay=1.0)
    trainer.run_pass = lambda loss_of, optimizer: seen.append(optimizer.defaults)
    for trainer.epoch in range(4):
        model.run_epoch(trainer)
    assert [step["weight_decay"] for step in seen] == [1, 1, 1, 1, 0.5, 0.5, 0.5]
    assert [step["lr"] / 5e-3 for step in seen] == [1, 1, 1 / 4, 1, 1 / 8, 1 / 2, 1 / 8]


@pytest.mark.parametrize(("max_epochs", "stages"), [(3, 3), (200, 40)])
def test_the_lower_cap_on_stages_holds(max_epochs, stages):
    assert grown(1).recipe(TrainerSpec(max_epochs=max_epochs), 100).max_epochs == stages


def test_new_stages_stay_on_the_device():
    model = grown(1, 3).to("meta")
    model.add_stage()
    model(torch.empty(4, 3, device="meta")).sum().backward()
    assert all(parameter.grad.is_meta for parameter in model.parameters())


@pytest.mark.parametrize(
    "wrong", [{"layer_dims": [8]}, {"layers_per_net": 0}, {"correct_epoch": -1}, {"lr_scaler": 0}]
)
def test_wrong_settings_are_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        grown(1, **wrong)
