import math

import pytest
import torch
from torch.testing import assert_close

from tabbench.models import retrieval
from tabbench.models.tabr import TabR, mixer
from tabbench.specs import TrainerSpec
from tabbench.training.batch import Batch
from tabbench.training.loop import Trainer, predict

PLR = {"type": "PLREmbeddings", "n_frequencies": 4, "frequency_scale": 0.3, "d_embedding": 5}
# Searched on fewer dimensions than the keys have, on merged linear layers, and through blocks.
VARIANTS = [{}, {"num_embeddings": PLR}, {"encoder_n_blocks": 2, "activation": "gelu"}]


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def rows(n_rows, n_classes=3):
    y = torch.randn(n_rows).double() if n_classes == 1 else torch.randint(n_classes, (n_rows,))
    return torch.randn(n_rows, 4).double(), y


def network(n_classes=3, **settings):
    calm = {"d_main": 8, "context_size": 5, "dropout0": 0.0, "context_dropout": 0.0}
    return TabR(4, 0, n_classes, **calm | settings).double()


def set_up(model, x, y):
    train = Batch(x, torch.empty(len(x), 0), y, torch.arange(len(x)))
    recipe = model.recipe(TrainerSpec(), len(x))
    model.setup(train, recipe)
    return train, recipe


def plain(model, x, candidate_x, candidate_y, barred=None, kept_weights=1, kept_hidden=1):
    """The paper's equations over all pairs: the output, the context and its weights."""
    encoder, mix = model.encoder, model.mixer
    states = encoder.blocks(encoder.stem(encoder.embeddings(torch.cat([x, candidate_x]))))
    keys = encoder.key(encoder.key_norm(states))
    offsets = keys[: len(x), None] - keys[len(x) :]
    similarity = -offsets.square().sum(2)
    if barred is not None:
        similarity = similarity.masked_fill(barred, -math.inf)
    similarity, context = similarity.topk(model.context_size)
    offsets, weights = offsets.take_along_dim(context[..., None], 1), similarity.softmax(1)
    y = candidate_y[context]
    values = mix.labels(y[..., None] if y.is_floating_point() else y)
    values = values + mix.contract(mix.activation(mix.expand(offsets)) * kept_hidden)
    mixed = ((weights * kept_weights)[..., None] * values).sum(1)
    return model.predictor(states[: len(x)] + mixed).squeeze(1), context, weights


@pytest.mark.parametrize(("n_num", "n_cat", "n_classes"), [(3, 2, 4), (0, 2, None), (3, 0, 1)])
def test_the_manuals_call(n_num, n_cat, n_classes):
    model = TabR(
        n_num, n_cat, n_classes, 96, "layernorm", PLR, 16, 2, 1, 1, "auto", 0.1, "dropout0"
    )

    def features(n_rows):
        return [torch.randn(n_rows, width) if width else None for width in (n_num, n_cat)]

    y = torch.randint(4, (20,)) if n_classes == 4 else torch.randn(20)
    output = model(*features(1), *features(20), y, context_size=7, is_train=True)
    assert output.shape == ((1, 4) if n_classes == 4 else (1,))


@pytest.mark.parametrize("n_classes", [1, 3])
@pytest.mark.parametrize("variant", VARIANTS)
def test_training_has_the_plain_values_and_gradients(variant, n_classes, monkeypatch):
    monkeypatch.setattr(retrieval, "_VALUES_PER_CHUNK", 200)
    model, (x, y), own = (
        network(n_classes, **variant),
        rows(40, n_classes),
        torch.tensor([9, 3, 30]),
    )
    fast = model(x[own], None, x, None, y, is_train=True, self_index=own)
    slow, _, _ = plain(model, x[own], x, y, barred=own[:, None] == torch.arange(40))
    assert_close(fast, slow)
    weights = list(model.parameters())
    assert_close(*(torch.autograd.grad(out.square().sum(), weights) for out in (fast, slow)))


@pytest.mark.parametrize("n_classes", [1, 3])
def test_dropout_scales_weights_and_hidden_units_without_renormalising(n_classes, monkeypatch):
    model = network(n_classes, dropout0=0.25, context_dropout=0.5, predictor_n_blocks=0)
    (x, _), candidates = rows(3), rows(20, n_classes)
    kept_weights, kept_hidden = torch.rand(3, 5) > 0.5, torch.rand(3, 5, 16).double() > 0.25
    monkeypatch.setattr(mixer, "keep_mask", lambda like, p: kept_hidden)
    monkeypatch.setattr(model.mixer.context_dropout, "forward", lambda w: w * kept_weights / 0.5)
    expected, _, _ = plain(model, x, *candidates, None, kept_weights / 0.5, kept_hidden / 0.75)
    assert_close(model(x, None, candidates[0], None, candidates[1]), expected)


@pytest.mark.parametrize("variant", VARIANTS)
def test_prediction_and_its_account_are_the_plain_ones(variant):
    model, (x, y) = network(1, **variant).eval(), rows(40, 1)
    train, _ = set_up(model, x, y)
    output, context, weights = plain(model, x[:6], x, y)
    assert_close(predict(model, train[:6]), output)
    account = model.explain_batch(train[:6])
    assert torch.equal(account.neighbours, context)
    assert_close(account.weights, weights)


@pytest.mark.parametrize("copies", [1, 3, 9])
@pytest.mark.parametrize("form", ["self_index", "y", "neither"])
def test_no_row_sees_its_own_label_even_among_duplicates(form, copies):
    model, (x, y) = network(1), rows(12, 1)
    x[:copies] = x[0].clone()

    def output(label):
        y[0] = label
        if form == "y":
            return model(x[:4], None, x[4:], None, y[4:], is_train=True, y=y[:4])
        own = torch.arange(4) if form == "self_index" else None
        return model(x[:4], None, x, None, y, is_train=True, self_index=own)

    assert output(-5.0)[0] == output(5.0)[0]


def test_only_the_context_matters_or_gets_gradients():
    model, (x, _), (candidate_x, y) = network(1), rows(1), rows(30, 1)
    inside = torch.isin(torch.arange(30), plain(model, x, candidate_x, y)[1])
    output = model(x, None, candidate_x.requires_grad_(), None, y)
    output.backward()
    assert torch.equal(candidate_x.grad.any(1), inside)
    assert model(x, None, candidate_x, None, y + ~inside) == output
    assert model(x, None, candidate_x, None, y + inside) != output


def test_inference_ignores_order_other_queries_and_a_surplus_of_context():
    model, (x, _), (candidate_x, y) = network().eval(), rows(4), rows(9)
    output = model(x, None, candidate_x, None, y, 9)
    assert_close(model(x, None, candidate_x.flip(0), None, y.flip(0), 9), output)
    assert_close(model(x[:1], None, candidate_x, None, y, 500), output[:1])


def test_a_frozen_context_keeps_the_neighbours_of_its_epoch():
    model, (x, y) = network(1, freeze_context_after=2), rows(30, 1)
    train, recipe = set_up(model, x, y)
    trainer, own = Trainer(model, train, recipe, None), torch.eye(30, dtype=torch.bool)
    for trainer.epoch in range(4):
        torch.nn.init.normal_(model.encoder.stem.weight)
        model.before_step(trainer)
        if trainer.epoch <= 2:
            barred = torch.ones_like(own).scatter(1, plain(model, x, x, y, own)[1], False)
        expected = (plain(model, x, x, y, barred)[0] - y)[4:9].square().mean()
        assert_close(model.training_loss(train[4:9]), expected)


def test_weight_decay_spares_biases_norms_and_frequencies():
    model = network(num_embeddings=PLR)
    spared = set(model.undecayed())
    for name, parameter in model.named_parameters():
        is_matrix = parameter.ndim > 1 and name.endswith("weight")
        assert (parameter in spared) != is_matrix, name


def test_a_row_without_candidates_is_refused():
    x, y = rows(1)
    for form in ({}, {"self_index": torch.tensor([0])}):
        with pytest.raises(ValueError, match="no candidate"):
            network()(x, None, x, None, y, is_train=True, **form)
