import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from tabbench.models.excelformer import ExcelFormer
from tabbench.models.excelformer.column_information import mutual_information
from tabbench.models.excelformer.mixup import KINDS
from tabbench.specs import TrainerSpec
from tabbench.stats.metrics import METRICS
from tabbench.training.batch import Batch
from tabbench.training.context import Context
from tabbench.training.loop import Trainer
from tabbench.training.network import Recipe

SCORES, ORDER = [1, 4, 0, 2, 1], [1, 3, 0, 4, 2]


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def network(**settings):
    defaults = {"d_token": 8, "n_blocks": 2, "n_heads": 2, "attention_dropout": 0, "init_scale": 1}
    model = ExcelFormer(5, **defaults | settings)
    model.set_feature_importance(SCORES)
    return model


def batch_of(x, y):
    return Batch(x, x[:, :0].long(), y, torch.arange(len(x)))


def plain_forward(model, x):
    (u, v), (b, c) = model.embedding.weight, model.embedding.bias
    x = x[:, ORDER, None]
    z = (x * u + b) * torch.tanh(x * v + c)
    hidden = torch.ones(5, 5).triu(1).bool()
    for depth, block in enumerate(model.blocks):
        a, source = block.attention, block.around_attention.before(z) if depth else z
        q, k, values = (w(source).chunk(2, dim=-1) for w in (a.W_q, a.W_k, a.W_v))
        scores = [(q[h] @ k[h].mT / 2).masked_fill(hidden, -math.inf) for h in (0, 1)]
        z = z + a.W_out(torch.cat([scores[h].softmax(-1) @ values[h] for h in (0, 1)], dim=-1))
        halves = block.glu(block.around_glu.before(z))
        z = z + halves[..., :8] * halves[..., 8:].tanh()
    norm, activation, last = model.head
    return last(activation(norm(model.pool(z.mT)[..., 0])))


def test_the_manuals_example():
    model = ExcelFormer(10, d_token=64, n_blocks=3, attention_dropout=0.1, ffn_dropout=0.1, d_out=3)
    assert sum(parameter.numel() for parameter in model.parameters()) == 78_415
    for block in model.blocks:
        a = block.attention
        assert all(w.weight.abs().max() <= 0.01 / 8 for w in (a.W_q, a.W_k, a.W_v, block.glu))
        assert a.W_out.weight.abs().max() > 0.1
    x = torch.randn(32, 10)
    output, masks, partners = model(x, mix_up=True, beta=0.5, mtype="feat_mix")
    assert model(x).shape == output.shape == (32, 3)
    assert (masks.shape, masks.dtype) == ((32, 10), torch.bool)
    assert sorted(partners.tolist()) == list(range(32))


# A rate too small to drop anything takes the route that attention has for dropout.
@pytest.mark.parametrize("attention_dropout", [0, 1e-12])
@pytest.mark.parametrize("training", [True, False])
def test_matches_the_formula(attention_dropout, training):
    model = network(d_out=3, attention_dropout=attention_dropout).double().train(training)
    x = torch.randn(6, 5).double()
    outputs = model(x), plain_forward(model, x)
    assert_close(*outputs)
    assert_close(*(torch.autograd.grad(o.sin().sum(), list(model.parameters())) for o in outputs))


@pytest.mark.parametrize("prenormalization", [True, False])
def test_a_column_never_reaches_better_ones(prenormalization):
    model, tokens = network(prenormalization=prenormalization, token_bias=False).eval(), []
    for block in model.blocks:
        block.register_forward_hook(lambda module, inputs, output: tokens.append(output))
    x = torch.randn(1, 5).repeat(2, 1)
    x[1, ORDER[2]] += 1
    model(x)
    for after_block in tokens:
        moved = (after_block[0] - after_block[1]).abs().amax(dim=-1) > 1e-6
        assert moved.tolist() == [False, False, True, True, True]


@pytest.mark.parametrize("target", [lambda x: x**2, lambda x: (x > 0).long()])
def test_the_informative_column_comes_first_and_the_order_is_saved(target):
    model, x = network(), torch.randn(200, 5)
    model.setup(batch_of(x, target(x[:, 4])), None)
    assert model.order[0] == model.importance.argmax() == 4
    assert model.importance.sum() == pytest.approx(1)
    loaded = network()
    loaded.load_state_dict(model.state_dict())
    assert loaded(x).equal(model(x))


def test_without_information_the_order_stays_and_weights_are_equal():
    model = network()
    model.set_feature_importance(mutual_information(np.eye(2, 5), np.array([0, 1])))
    assert model.order.tolist() == [0, 1, 2, 3, 4]
    assert_close(model.importance, torch.full((5,), 0.2))


@pytest.mark.parametrize("shape", [(20, 5), (20, 5, 8)])
def test_feat_mix_swaps_whole_columns(shape):
    x = torch.randn(shape)
    mixed, keep, partners = network().mixup_process(x)
    assert 0 < keep.sum() < keep.numel()
    assert mixed[keep].equal(x[keep])
    assert mixed[~keep].equal(x[partners][~keep])


def test_hidden_mix_keeps_the_same_share_of_channels_in_every_token():
    x = torch.randn(20, 5, 2000)
    mixed, share, partners = network().mixup_process(x, mtype="hidden_mix")
    moved = partners != torch.arange(20)
    own = mixed == x
    assert (own | (mixed == x[partners])).all()
    assert (own == own[:, :1]).all()
    assert_close(own.float().mean(dim=(1, 2))[moved], share[moved], atol=0.05, rtol=0)


def test_naive_mix_interpolates_with_one_ratio():
    x = torch.randn(20, 5)
    mixed, share, partners = network().mixup_process(x, mtype="naive_mix")
    assert share.tolist() == [share[0].item()] * 20
    assert_close(mixed, share[0] * x + (1 - share[0]) * x[partners])


def test_ratios_follow_the_beta_distribution():
    share = network().mixup_process(torch.zeros(5000, 1, 1), 2.0, "hidden_mix")[1]
    assert (share.mean(), share.var()) == pytest.approx((1 / 2, 1 / 20), rel=0.05)


def test_masks_are_in_the_callers_column_order():
    model, x = network(), torch.randn(9, 5)
    output, keep, partners = model(x, mix_up=True)
    assert_close(output, model(torch.where(keep, x, x[partners])))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("d_out", [1, 3])
def test_the_mixed_loss_row_by_row(d_out, kind):
    model, x = network(d_out=d_out, mixup=kind), torch.randn(9, 5)
    y = torch.randn(9) if d_out == 1 else torch.randint(3, (9,))
    torch.manual_seed(1)
    loss = model.training_loss(batch_of(x, y))
    torch.manual_seed(1)
    terms = []
    for own, output, kept, partner in zip(y, *model(x, mix_up=True, mtype=kind), strict=True):
        share = torch.tensor(SCORES)[kept].sum() / sum(SCORES) if kind == "feat_mix" else kept
        if d_out == 1:
            terms.append((output - share * own - (1 - share) * y[partner]) ** 2)
        else:
            losses = F.cross_entropy(output, own), F.cross_entropy(output, y[partner])
            terms.append(share * losses[0] + (1 - share) * losses[1])
    assert_close(loss, sum(terms) / 9)


def test_the_learning_rate_warms_up_then_follows_a_cosine():
    model, rates = network(warmup_epochs=1), []
    rows = batch_of(torch.randn(4, 5), torch.randn(4))
    trainer = Trainer(model, rows, Recipe(1.0, 0.1, 2, 3, None), Context(METRICS["rmse"]))
    for trainer.step in range(6):
        model.before_step(trainer)
        rates += {group["lr"] for group in trainer.optimizer.param_groups}
    assert rates == pytest.approx([0.5, 1, 1, 0.8536, 0.5, 0.1464], abs=1e-4)


@pytest.mark.parametrize(("n_columns", "batch_size"), [(128, 256), (256, 64), (1000, 16)])
def test_wide_tables_get_smaller_batches(n_columns, batch_size):
    model = ExcelFormer(n_columns, d_token=8, n_heads=2)
    assert model.recipe(TrainerSpec(), 100_000).batch_size == batch_size


def test_weight_decay_spares_the_embedding_norms_and_biases():
    model = network()
    matrices = {m.weight for m in model.modules() if isinstance(m, nn.Linear | nn.PReLU)}
    assert set(model.parameters()) - set(model.undecayed()) == matrices


@pytest.mark.parametrize("kind", ["none", *KINDS])
def test_a_step_stays_on_its_device(kind, monkeypatch):
    monkeypatch.setattr(torch, "_sample_dirichlet", torch.rand_like)  # it has no meta kernel
    model = network(mixup=kind, attention_dropout=0.1).to("meta")
    x = torch.empty(4, 5, device="meta")
    assert model.training_loss(batch_of(x, x[:, 0])).is_meta


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda x: network()(x, x.long()), "x_cat"),
        (lambda x: network()(x, mtype="niave_mix"), "niave_mix"),
        (lambda x: network()(x[:, :4]), "x_num"),
        (lambda x: network().mixup_process(x, mtype="hidden_mix"), "channels"),
        (lambda x: network().set_feature_importance([1, 2]), "scores"),
        (lambda x: network(mixup="feat_mix", beta=0), "beta"),
    ],
)
def test_wrong_input_is_named(call, named):
    with pytest.raises(ValueError, match=named):
        call(torch.randn(3, 5))
