import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from tabbench.data.encoded import Schema
from tabbench.models.tabm import TabM
from tabbench.stats.metrics import METRICS
from tabbench.training.batch import Batch
from tabbench.training.context import Context
from tabbench.training.loop import Trainer
from tabbench.training.network import Recipe

ARCH_TYPES = ["tabm", "tabm-mini", "tabm-naive", "tabm-packed", "vanilla"]
BACKBONE = {"n_blocks": 2, "d_block": 8, "dropout": 0.0}
EMBEDDINGS = {"type": "PLREmbeddings", "n_frequencies": 3, "d_embedding": 4}
CARDINALITIES = [3, 2]


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def build(arch_type="tabm", n_classes=3, embeddings=EMBEDDINGS, k=4, **backbone):
    return TabM(2, CARDINALITIES, n_classes, BACKBONE | backbone, embeddings, arch_type, k)


def randomised(network):
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter)
    return network.double()


def rows(*shape):
    x_cat = torch.stack([torch.randint(n, shape) for n in CARDINALITIES], dim=-1)
    return torch.randn(*shape, 2, dtype=torch.float64), x_cat


def batch_of(y):
    return Batch(torch.randn(len(y), 1), torch.empty(len(y), 0), y, torch.arange(len(y)))


def member_as_mlp(network, m, x_num, x_cat, activation):
    one_hot = [F.one_hot(column, n) for column, n in zip(x_cat.T, CARDINALITIES, strict=True)]
    h = torch.cat([network.embeddings(x_num), *one_hot], dim=1)
    for block in network.backbone.blocks:
        weight = block.weight[m] if block.weight.ndim == 3 else block.weight
        if getattr(block, "r", None) is not None:
            weight = block.r[m].diag() @ weight
        if getattr(block, "s", None) is not None:
            weight = weight @ block.s[m].diag()
        h = activation(h @ weight + (block.bias if block.bias.ndim == 1 else block.bias[m]))
    return F.linear(h, network.heads.weight[m], network.heads.bias[m])


def assert_members_are_mlps(network, x_num, x_cat, activation):
    def own(x, m):
        return x[:, m] if x.ndim == 3 else x

    members = [
        member_as_mlp(network, m, own(x_num, m), own(x_cat, m), activation(m))
        for m in range(network.k)
    ]
    fast, plain = network(x_num, x_cat), torch.stack(members, dim=1)
    assert_close(fast, plain)
    direction, parameters = torch.randn_like(plain), list(network.parameters())
    assert_close(*(torch.autograd.grad(out, parameters, direction) for out in (fast, plain)))


@pytest.mark.parametrize("shape", [(1,), (20,), (5, 4)], ids=["plain", "folded", "own batches"])
@pytest.mark.parametrize("arch_type", ARCH_TYPES)
def test_each_member_is_a_plain_mlp(arch_type, shape):
    network = randomised(build(arch_type, dropout=0.3)).eval()
    shape = (5, 1) if arch_type == "vanilla" and len(shape) == 2 else shape
    assert_members_are_mlps(network, *rows(*shape), lambda m: F.relu)


def test_takes_another_activation():
    network = randomised(build(activation="SELU", type="MLP"))
    assert_members_are_mlps(network, *rows(20), lambda m: F.selu)


@pytest.mark.parametrize("arch_type", ARCH_TYPES)
def test_fused_dropout_equals_masking_and_rescaling(arch_type, monkeypatch):
    network = randomised(build(arch_type, dropout=0.25))
    mask = torch.rand(20, network.k, 8).gt(0.25).double()
    monkeypatch.setattr("tabbench.models.tabm.backbone.keep_mask", lambda like, p: mask)
    assert_members_are_mlps(network, *rows(20), lambda m: lambda h: h.relu() * mask[:, m] / 0.75)


def test_members_drop_different_units():
    network = TabM(1, None, 1, {"n_blocks": 1, "d_block": 4000, "dropout": 0.25}, k=2)
    torch.nn.init.constant_(network.backbone.blocks[0].bias, 1)
    dropped = network.backbone([torch.zeros(1, 1)])[0] == 0
    assert dropped.all(dim=0).float().mean() == pytest.approx(0.25**2, abs=0.015)


def test_parameter_counts():
    network = build(embeddings=None)
    first, second, heads = (
        sum(p.numel() for p in part.parameters())
        for part in (*network.backbone.blocks, network.heads)
    )
    assert (first, second, heads) == (7 * 8 + 4 * (7 + 16), 8 * 8 + 4 * (8 + 16), 4 * 9 * 3)


@pytest.mark.parametrize(("embeddings", "width"), [(None, 1), (EMBEDDINGS, 4)])
def test_members_start_apart_only_by_one_draw_per_column(embeddings, width):
    first, second = build(embeddings=embeddings, k=32).backbone.blocks
    for column in first.r.split([width, width, *CARDINALITIES], dim=1):
        assert (column == column[:, :1]).all()
        assert column[:, 0].std() > 0.5
    assert (first.r.abs() == 1).all() == (embeddings is None)
    assert all((scale == 1).all() for scale in (first.s, second.r, second.s))
    assert all((block.bias == block.bias[0]).all() for block in (first, second))


def with_constant_outputs(outputs):
    network = TabM(1, [], len(outputs[0]), BACKBONE, k=len(outputs))
    network.heads.weight.data.zero_()
    network.heads.bias.data = torch.tensor(outputs)
    return network


def test_the_loss_is_the_mean_of_the_members_losses():
    network, batch = with_constant_outputs([[4.0], [2.0]]), batch_of(torch.tensor([3.0]))
    assert network(batch.x_num).shape == (1, 2)
    assert network.training_loss(batch) == 1
    assert network.predict_batch(batch).tolist() == [3]


def test_probabilities_are_averaged_not_logits():
    logits, batch = [[10.0, 0], [0, 1.0]], batch_of(torch.tensor([0, 0, 1]))
    network = with_constant_outputs(logits)
    assert network.predict_batch(batch)[0, 0].item() == pytest.approx(0.634, abs=1e-3)
    losses = [F.cross_entropy(torch.tensor([own] * 3), batch.y) for own in logits]
    assert_close(network.training_loss(batch), sum(losses) / 2)


def test_an_unknown_category_sets_no_column():
    network = TabM.from_schema(Schema(0, 0, (3, 4), 2), backbone=BACKBONE)
    encoded = network.one_hot(torch.tensor([[0, 3], [2, 0], [1, 4]]), torch.float32)
    assert encoded.tolist() == [[0, 0, 0, 0, 1], [0, 1, 0, 0, 0], [1, 0, 0, 0, 0]]


def test_decay_spares_biases_and_frequencies_but_not_scalings():
    network = build()
    spared = set(network.undecayed())
    kinds = {(name.split(".")[-1], p in spared) for name, p in network.named_parameters()}
    decayed = {("weight", False), ("r", False), ("s", False)}
    assert kinds == {("bias", True), ("frequencies", True), *decayed}


def test_each_member_can_have_its_own_shuffle():
    network = TabM(1, None, None, BACKBONE, k=3, share_training_batches=False)
    train, seen = batch_of(torch.randn(20)), []
    network.register_forward_pre_hook(lambda module, inputs: seen.append(inputs[0][..., 0]))
    network.run_epoch(Trainer(network, train, Recipe(0.01, 0, 8, 1, 1), Context(METRICS["rmse"])))
    orders = torch.cat(seen).T
    assert_close(orders.sort().values, train.x_num.T.sort().values.expand(3, -1))
    assert len(orders.unique(dim=0)) == 3


@pytest.mark.parametrize("arch_type", ARCH_TYPES)
def test_trains_under_autocast_and_stays_on_its_device(arch_type):
    network, (x_num, x_cat) = build(arch_type, dropout=0.1), rows(20)
    with torch.autocast("cpu", torch.bfloat16):
        output = network(x_num.float(), x_cat)
    output.sum().backward()
    assert all(p.grad.isfinite().all() for p in network.parameters())
    assert network.to("meta")(x_num.float().to("meta"), x_cat.to("meta")).is_meta


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"arch_type": "mini"}, "arch_type must be one of"),
        ({"k": None}, "only vanilla"),
        ({"k": 0}, "k must be a positive"),
        ({"n_blocks": 0}, "n_blocks must be a positive"),
        ({"type": "ResNet"}, "backbone.type"),
    ],
)
def test_wrong_arguments_are_named(wrong, message):
    with pytest.raises(ValueError, match=message):
        build(**wrong)
