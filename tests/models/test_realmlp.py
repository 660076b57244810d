import math

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from torch.nn import functional as F
from torch.testing import assert_close

from helpers import make_frame, settings_for
from tabbench.data.encoded import Schema
from tabbench.models.realmlp import RealMLP, RealMLP_TD_Classifier, RealMLP_TD_Regressor
from tabbench.models.realmlp.layers import (
    ParametricActivation,
    PeriodicEmbeddings,
    RobustClip,
    ScaledLinear,
)
from tabbench.models.realmlp.network import rate_schedule
from tabbench.specs import TrainerSpec
from tabbench.stats.metrics import METRICS
from tabbench.training.batch import Batch
from tabbench.training.context import Context
from tabbench.training.loop import Trainer

MIXED = Schema(n_num=3, n_continuous=2, cat_cardinalities=(10,), n_classes=3)
SMALL = {"hidden_sizes": [32], "n_epochs": 24, "batch_size": 64, "random_state": 0, "device": "cpu"}


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def ready(n_rows=100, **settings):
    network = RealMLP(MIXED, hidden_sizes=[8, 8], **settings)
    x_num, x_cat = 5 + torch.randn(n_rows, 3), torch.randint(10, (n_rows, 1))
    train = Batch(x_num, x_cat, torch.randint(3, (n_rows,)), torch.arange(n_rows))
    spec = TrainerSpec(lr="auto", weight_decay=0.02, batch_size=30, max_epochs=4, patience=None)
    recipe = network.recipe(spec, n_rows)
    network.setup(train, recipe)
    return network, Trainer(network, train, recipe, Context(METRICS["accuracy"]))


def test_scaling_is_robust_and_softly_clipped():
    x = torch.tensor([[0.0, 1, 2, 3, 100], [7, 7, 7, 7, 7], [0, 0, 0, 0, 1]]).T
    clip = RobustClip(3)
    clip.fit(x)
    expected = [[0, 0, 0], [0.4932, 0, 0], [2.9944, 0, 2 / math.sqrt(1 + 4 / 9)]]
    assert_close(clip(x)[2:], torch.tensor(expected), atol=1e-4, rtol=0)
    assert_close(clip(torch.full((1, 3), -1e30)), torch.tensor([[-3.0, 0, -3]]))


@pytest.mark.parametrize("kind", ["pbld", "pl", "plr"])
def test_periodic_embeddings_follow_their_formula(kind):
    module, x, columns = PeriodicEmbeddings(3, kind, 0.5), torch.randn(6, 3), []
    for j, z in enumerate(x.T[..., None]):
        angle = math.tau * z * module.frequencies[j]
        weight, bias = module.linear.weight[j], module.linear.bias[j]
        if kind == "pbld":
            columns += [z, (angle + module.phases[j]).cos() @ weight + bias]
        else:
            mixed = torch.cat([angle.cos(), angle.sin()], dim=1) @ weight + bias
            columns.append(mixed.relu() if kind == "plr" else mixed)
    assert_close(module(x), torch.cat(columns, dim=1))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", ["relu", "selu", "mish"])
def test_the_activation_equals_pytorchs_in_values_and_gradients(name, dtype):
    module = ParametricActivation(5, name).to(dtype)
    alpha = torch.nn.init.uniform_(module.alpha, 0, 1.5)
    u = torch.cat([3 * torch.randn(40, 5), torch.tensor([[-200, -15, 0, 15, 200]])])
    u = u.to(dtype).requires_grad_()
    fast, plain = module(u), (1 - alpha) * u + alpha * getattr(F, name)(u)
    tolerance = {"atol": 1e-5, "rtol": 1e-5} if dtype == torch.float32 else {}
    assert_close(fast, plain, **tolerance)
    direction = torch.randn_like(u)
    gradients = [torch.autograd.grad(out, [u, alpha], direction) for out in (fast, plain)]
    assert_close(*gradients, **tolerance)
    with torch.no_grad():
        assert_close(module(u), plain, **tolerance)


def test_every_unit_starts_with_deviation_one_and_a_zero_among_the_rows():
    network, trainer = ready()
    outputs = []
    for layer in (*network.layers, network.head):
        layer.register_forward_hook(lambda module, inputs, output: outputs.append(output))
    network.eval()(*trainer.train.inputs)
    u = torch.cat(outputs, dim=1)
    assert_close(u.std(dim=0, correction=0), torch.ones(19))
    assert (u.amin(dim=0) * u.amax(dim=0) < 0).all()


@pytest.mark.parametrize("value", [0.0, 0.3])
def test_initialising_on_equal_rows_keeps_the_weights(value):
    layer = ScaledLinear(7, 50)
    before = layer.weight.clone()
    layer.fit(torch.full((33, 7), value))
    assert_close(layer.weight, before)


def test_the_rate_has_four_cycles():
    assert [rate_schedule(t / 15) for t in (0, 1, 3, 7, 15)] == pytest.approx([0] * 5)
    peaks = [rate_schedule(t) for t in (0.0276, 0.1219, 0.3105, 0.6876)]
    assert peaks == pytest.approx([1] * 4, abs=1e-4)


def test_a_step_uses_each_parameters_own_rate_and_decay():
    network, trainer = ready()
    assert trainer.steps_per_epoch == 3
    trainer.step = 9  # three quarters of the way, where dropout and decay are halved
    network.before_step(trainer)
    assert network.current_p_drop == pytest.approx(0.075)
    for parameter in network.double().parameters():
        parameter.data.fill_(5)
        parameter.grad = torch.ones_like(parameter)
    trainer.optimizer.step()
    lr = 0.04 * rate_schedule(0.75)
    for parameter, factor, decay in [
        (network.layers[0].weight, 1, 0.01),
        (network.head.weight, 1, 0.01),
        (network.categorical.weight, 1, 0.01),
        (network.front_scale, 6, 0.01),
        (network.periodic.phases, 0.1, 0.01),
        (network.periodic.linear.bias, 0.1, 0.01),
        (network.activations[1].alpha, 0.1, 0.01),
        (network.head.bias, 0.1, 0),
    ]:
        expected = 5 * (1 - factor**2 * lr * decay) - factor * lr
        assert_close(parameter, torch.full_like(parameter, expected), atol=1e-8, rtol=0)


def test_the_loss_smooths_labels():
    network, trainer = ready(p_drop=0.0)
    log_proba = network(*trainer.train.inputs).log_softmax(dim=1)
    smoothed = 0.9 * F.one_hot(trainer.train.y) + 0.1 / 3
    assert_close(network.training_loss(trainer.train), -(smoothed * log_proba).sum(dim=1).mean())


def test_parameter_count_of_the_default_classifier():
    assert sum(p.numel() for p in RealMLP(Schema(10, 10, (), 3)).parameters()) == 144_489


def test_without_alpha_the_layers_are_affine():
    network, trainer = ready()
    for activation in network.activations:
        activation.alpha.data.zero_()
    embedded = network.embed(*trainer.train.inputs)
    for layer in (*network.layers, network.head):
        embedded = embedded @ layer.weight / math.sqrt(embedded.shape[1]) + layer.bias
    assert_close(network.eval()(*trainer.train.inputs), embedded)


def test_trains_under_autocast_and_stays_on_its_device():
    network, trainer = ready()
    with torch.autocast("cpu", torch.bfloat16):
        loss = network.training_loss(trainer.train)
    loss.backward()
    assert all(p.grad.isfinite().all() for p in network.parameters())
    assert network.to("meta")(*(x.to("meta") for x in trainer.train.inputs)).is_meta


@pytest.mark.parametrize(
    ("estimator", "n_classes", "act", "lr"),
    [(RealMLP_TD_Classifier(), 2, "selu", 0.04), (RealMLP_TD_Regressor(), 0, "mish", 0.2)],
)
def test_the_config_and_the_estimators_hold_the_same_tuned_defaults(estimator, n_classes, act, lr):
    settings = settings_for("model=realmlp_paper")
    network = RealMLP(Schema(1, 1, (), n_classes), **settings.model_arguments)
    recipe = network.recipe(settings.trainer, 1000)
    assert network.activations[0].curve is ParametricActivation(1, act).curve
    assert recipe.lr == lr
    configured = settings.model_arguments | {"act": act, "hidden_sizes": (256, 256, 256), "lr": lr}
    configured |= {"wd": recipe.weight_decay, "n_epochs": recipe.max_epochs}
    configured |= {"batch_size": recipe.batch_size, "val_fraction": 0.2}
    assert estimator.get_params().items() - configured.items() == {
        ("random_state", None),
        ("device", None),
    }


def test_the_classifier_learns_labels_from_a_frame_and_repeats():
    X = make_frame("multiclass", 500, gaps=0.02)
    y = X.pop("y")
    model = RealMLP_TD_Classifier(**SMALL).fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.8
    again = clone(model).fit(X[:400], y[:400])
    np.testing.assert_array_equal(again.predict_proba(X), model.predict_proba(X))


def test_the_regressor_keeps_its_best_epoch_and_the_training_range():
    random = np.random.default_rng(0)
    X = np.column_stack([random.normal(size=300), random.integers(12, size=300)])
    y = 100 + X[:, 0] + X[:, 1] % 2
    model = RealMLP_TD_Regressor(**SMALL).fit(X, y, np.arange(50), cat_features=[False, True])
    assert model.model_.schema.cat_cardinalities == (13,)
    error = METRICS["rmse"](y[:50], model.predict(X[:50]))
    assert error == pytest.approx(min(epoch["val_score"] for epoch in model.history_.curve))
    assert error < 0.3
    model.model_.network.head.weight.data *= 100
    extremes = model.predict([[-1e9, 0], [1e9, 99]])
    np.testing.assert_allclose(extremes, [y[50:].min(), y[50:].max()], rtol=1e-6)


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, {"cat_features": [1]}, "2 Booleans"),
        ({}, {"y": [1] * 10}, "one class"),
        ({}, {"y": [0, 1]}, "inconsistent numbers"),
        ({}, {"val_idxs": []}, "val_idxs"),
        ({}, {"val_idxs": [10]}, "val_idxs"),
        ({}, {"val_idxs": range(10)}, "val_idxs"),
        ({"act": "tanh"}, {}, "act must be one of"),
        ({"ls_eps": 1}, {}, "ls_eps"),
    ],
)
def test_wrong_input_is_named(settings, arguments, message):
    model = RealMLP_TD_Classifier(**settings)
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": np.arange(20).reshape(10, 2), "y": [0, 1] * 5} | arguments)
    with pytest.raises(NotFittedError):
        model.predict([[0, 1]])
