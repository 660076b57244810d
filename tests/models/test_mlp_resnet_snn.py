import pytest
import torch
from torch import nn
from torch.nn import functional as F

from tabbench.models.layers.dropout import dropout
from tabbench.models.mlp import MLP
from tabbench.models.resnet import ResNet, geglu, reglu
from tabbench.models.snn import SNN, alpha_dropout


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def size(module):
    return sum(parameter.numel() for parameter in module.parameters())


def resnet(**changes):
    settings = {
        "d_in": 15,
        "d": 128,
        "d_hidden_factor": 2,
        "n_layers": 4,
        "activation": "geglu",
        "normalization": "layernorm",
        "hidden_dropout": 0.0,
        "residual_dropout": 0.0,
        "d_out": 1,
    }
    return ResNet(**settings | changes)


@pytest.mark.parametrize("p", [0.01, 0.3, 0.9])
def test_dropout_drops_its_share_and_scales_values_and_gradients(p):
    x = torch.ones(999, 333, requires_grad=True)
    output = dropout(x, p, training=True)
    output.sum().backward()
    assert (output == 0).float().mean().item() == pytest.approx(p, abs=0.003)
    assert output.unique().tolist() == pytest.approx([0, 1 / (1 - p)])
    assert torch.equal(x.grad, output)
    neighbours = torch.stack([output.flatten()[:-1], output.flatten()[1:]]).detach()
    assert neighbours.corrcoef()[0, 1].abs() < 0.01


def test_mlp_is_its_formula():
    mlp, x = MLP(10, 3, [64, 32], 0.1).eval(), torch.randn(32, 10)
    hidden = x
    for layer in mlp.layers:
        hidden = (hidden @ layer.weight.T + layer.bias).clamp(min=0)
    torch.testing.assert_close(mlp(x), hidden @ mlp.head.weight.T + mlp.head.bias)
    assert size(mlp) == 2883


def test_one_row_and_one_output_keep_their_axis():
    assert MLP(4, 1, [8], 0.0)(torch.randn(1, 4)).shape == (1,)


def test_mlp_training_passes_average_to_the_eval_output():
    mlp, x = MLP(4, 1, [16], 0.5), torch.randn(1, 4)
    passes = mlp(x.expand(50_000, -1))
    assert passes.std() > 0.05
    torch.testing.assert_close(passes.mean(), mlp.eval()(x)[0], atol=0.01, rtol=0)


@pytest.mark.parametrize(("d_layers", "low", "high"), [([32], 0.95, 1), ([], 0, 0.75)])
def test_xor_needs_a_hidden_layer(d_layers, low, high):
    mlp, x = MLP(2, 2, d_layers, 0.0), torch.randn(400, 2)
    y = (x.prod(dim=1) > 0).long()
    optimizer = torch.optim.Adam(mlp.parameters(), 0.03)
    for _ in range(100):
        optimizer.zero_grad()
        F.cross_entropy(mlp(x), y).backward()
        optimizer.step()
    assert low < (mlp(x).argmax(dim=1) == y).float().mean() <= high


def test_resnet_has_the_published_size():
    assert size(resnet()) == 399_233
    assert resnet()(torch.randn(5, 15)).shape == (5,)


def test_resnet_leaves_the_skip_path_alone():
    network, x = resnet().eval(), torch.randn(5, 15)
    for block in network.blocks:
        nn.init.zeros_(block.contract.weight)
        nn.init.zeros_(block.contract.bias)
    expected = network.head(F.gelu(network.last_norm(network.stem(x))))
    torch.testing.assert_close(network(x), expected[:, 0])


def test_the_second_half_is_the_gate():
    assert reglu(torch.tensor([1.0, 2, -3, 4])).tolist() == [0, 8]
    with pytest.raises(ValueError, match="even"):
        geglu(torch.ones(3))


@pytest.mark.parametrize("normalization", ["batchnorm", "layernorm"])
@pytest.mark.parametrize("training", [True, False])
def test_only_batch_norm_in_training_mixes_rows(normalization, training):
    network, x = resnet(normalization=normalization).train(training), torch.randn(8, 15)
    is_mixed = not torch.allclose(network(x)[:4], network(x[:4]), atol=1e-5)
    assert is_mixed == (training and normalization == "batchnorm")


@pytest.mark.parametrize("wrong", [{"activation": "tanh"}, {"normalization": "groupnorm"}])
def test_resnet_refuses_unknown_names(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong.values()))):
        resnet(**wrong)


def test_snn_normalises_itself_through_32_layers():
    snn, seen = SNN(512, 1, [512] * 32, 0.0), []
    snn.head.register_forward_hook(lambda module, inputs, output: seen.append(inputs[0]))
    snn(torch.randn(64, 512))
    assert abs(seen[0].mean()) < 0.1
    assert 0.8 < seen[0].var() < 1.2
    assert snn.layers[0].weight.std().item() == pytest.approx(512**-0.5, rel=0.05)
    assert not any(layer.bias.any() for layer in snn.layers)


def test_alpha_dropout_keeps_mean_and_variance_and_drops_to_pytorchs_value():
    x = torch.randn(1_000_000)
    output = alpha_dropout(x, 0.2, training=True)
    assert abs(output.mean()) < 0.01
    assert abs(output.var() - 1) < 0.02
    ours, theirs = (drop(torch.ones(100), 0.2, True) for drop in (alpha_dropout, F.alpha_dropout))
    torch.testing.assert_close(ours.unique(), theirs.unique())


def test_snn_keeps_its_categorical_columns_apart():
    snn = SNN(0, 2, [8], 0.0, categories=[3, 3], d_embedding=4)
    first, second = snn.embeddings(torch.tensor([[1, 1]]))[0]
    assert not torch.equal(first, second)
    with pytest.raises(ValueError, match="outside"):
        snn(None, torch.tensor([[3, 0]]))
