import copy
import math
from dataclasses import astuple

import entmax
import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from helpers import make_frame, make_table, settings_for
from tabbench.data.splits import make_splits
from tabbench.errors import InputError
from tabbench.fitting.pipeline import fit_pipeline
from tabbench.models.tabnet import TabNet
from tabbench.models.tabnet.encoder import Encoder
from tabbench.models.tabnet.ghost import GhostBatchNorm, to_blocks, to_rows
from tabbench.models.tabnet.pretraining import Autoencoder, pretrain
from tabbench.specs import SplitSpec
from tabbench.stats.metrics import METRICS
from tabbench.training.batch import Batch
from tabbench.training.context import Context
from tabbench.training.loop import Trainer
from tabbench.training.network import Recipe


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def make_batch(n_rows, dtype=torch.float64):
    x_num, x_cat = torch.randn(n_rows, 3, dtype=dtype), torch.randint(3, (n_rows, 2))
    return Batch(x_num, x_cat, torch.randint(3, (n_rows,)), torch.arange(n_rows))


def plain_tabnet(network, batch, chunks, to_mask):
    """The paper's equations on (rows, features), with a batch norm call for each ghost batch."""
    encoder = network.encoder
    chains = encoder.transformers

    def ghost(norm, x):
        state = norm.running_mean, norm.running_var, norm.weight, norm.bias, network.training, 0.02
        return torch.cat([F.batch_norm(chunk, *state) for chunk in x.split(chunks)])

    def transform(i, z):
        for layer, weight in enumerate([*chains.shared, *chains.own[i]]):
            values, gates = ghost(chains.norms[i][layer], z @ weight.T).chunk(2, dim=1)
            z = (
                (z + values * gates.sigmoid()) * math.sqrt(0.5)
                if layer
                else values * gates.sigmoid()
            )
        return z[:, :4].relu(), z[:, 4:]

    table = encoder.embeddings.weight
    embedded = [batch.x_num, table[batch.x_cat[:, 0]], table[3 + batch.x_cat[:, 1]]]
    f = encoder.input_norm(torch.cat(embedded, dim=1))
    spread = torch.block_diag(torch.eye(3), *[torch.full((1, 2), 0.5)] * 2).double()
    prior, total, entropy, importance = 1, 0, 0, 0
    _, a = transform(0, f)
    for i in range(3):
        mask = to_mask(prior * ghost(encoder.attention_norms[i], a @ encoder.attention[i].T))
        prior = prior * (1.3 - mask)
        d, a = transform(i + 1, (mask @ spread) * f)
        total, importance = total + d, importance + d.sum(1, keepdim=True) * mask
        entropy = entropy - (mask * (mask + 1e-15).log()).sum(1).mean() / 3
    return total @ network.head.T, entropy, importance


@pytest.mark.parametrize(
    ("mask_type", "to_mask"), [("sparsemax", entmax.sparsemax), ("entmax", entmax.entmax15)]
)
def test_equals_the_plain_equations_in_values_and_gradients(mask_type, to_mask):
    sizes = {"n_d": 4, "n_a": 5, "cat_emb_dim": 2, "virtual_batch_size": 16}
    ours = TabNet(3, [3, 4], 3, lambda_sparse=0.1, mask_type=mask_type, **sizes).double()
    plain, batch = copy.deepcopy(ours), make_batch(50)
    output, entropy, _ = plain_tabnet(plain, batch, [13, 13, 13, 11], to_mask)
    losses = ours.training_loss(batch), F.cross_entropy(output, batch.y) + 0.1 * entropy
    torch.testing.assert_close(*losses)
    sum(losses).backward()
    torch.testing.assert_close(*([p.grad for p in net.parameters()] for net in (ours, plain)))
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())

    output, _, importance = plain_tabnet(plain.eval(), batch, [50], to_mask)
    torch.testing.assert_close(ours.eval()(*batch.inputs), output)
    torch.testing.assert_close(ours(*batch[:1].inputs), output[:1])
    account = ours.explain_batch(batch)
    torch.testing.assert_close(account.importance, importance)
    assert account.masks.shape == (50, 3, 5)


@pytest.mark.parametrize(
    ("size", "chunks"),
    [(8, [8, 8, 8]), (8, [7, 7, 5]), (8, [5]), (3, [3, 3, 4]), (2, [3]), (2, [2, 2, 3])],
)
def test_ghost_batch_norm_equals_a_loop_over_chunks(size, chunks):
    x = 5 + 3 * torch.randn(sum(chunks), 4, dtype=torch.float64)
    ours, plain = GhostBatchNorm(4, 0.3).double(), nn.BatchNorm1d(4, momentum=0.3).double()
    output = to_rows([ours(block) for block in to_blocks(x, size)])
    torch.testing.assert_close(output, torch.cat([plain(chunk) for chunk in x.split(chunks)]))
    torch.testing.assert_close(ours.running_mean, plain.running_mean)
    torch.testing.assert_close(ours.running_var, plain.running_var)


def test_the_parameter_count_shows_what_is_shared():
    assert sum(p.numel() for p in TabNet(10, d_out=3).parameters()) == 6296


def test_masks_are_sparse_distributions():
    masks = TabNet(3, [3, 3]).explain_batch(make_batch(40, torch.float32)).masks
    assert masks.min() == 0
    torch.testing.assert_close(masks.sum(2), torch.ones(40, 3))


def test_a_hidden_cell_does_not_reach_its_reconstruction():
    network = Autoencoder(Encoder(3, [3, 3], cat_emb_dim=2), 0.5)
    x, hidden = torch.randn(20, 7), torch.zeros(20, 5)
    hidden[0, [1, 3]] = 1
    other = x.clone()
    other[0, [1, 3, 4]] += 10
    assert torch.equal(network(x, hidden), network(other, hidden))
    other[0, 0] += 10
    assert not torch.equal(network(x, hidden), network(other, hidden))


def test_the_pretraining_loss_counts_hidden_cells_by_their_variance():
    network = Autoencoder(Encoder(2), 0.5)
    nn.init.zeros_(network.head)  # every reconstruction is 0
    x = torch.tensor([[2.0, -3], [4, -3], [6, -3]])  # variances 4, and 0 which counts as 1
    batch = Batch(x, torch.empty(3, 0), torch.zeros(3), torch.arange(3))
    loss = network.loss(batch, hidden=torch.tensor([[1.0, 1], [1, 0], [0, 0]]))
    assert loss.item() == pytest.approx(((1 + 9) / 2 + 4 + 0) / 3)


def test_pretraining_is_switched_on_by_the_config_and_reports_no_scores():
    table = make_table(make_frame(n_rows=100))
    (split,) = make_splits(table, SplitSpec())
    epochs, batches_seen = [], []
    for switch in ("false", "true"):
        words = f"model=tabnet model.pretrain={switch} model.pretraining_epochs=3 threads=1"
        settings = settings_for(*words.split(), "trainer.max_epochs=1", "trainer.batch_size=64")
        fit = fit_pipeline(settings, table, split, lambda epoch, score: epochs.append(epoch))
        batches_seen.append(fit.pipeline.model.network.encoder.input_norm.num_batches_tracked)
    assert epochs == [1, 1]
    assert batches_seen[1] > batches_seen[0] == 1
    explained = fit.pipeline.model.explain(fit.pipeline.preprocessor.transform(table.features))
    assert explained["masks"].shape == (100, 3, 5)
    assert np.isfinite(explained["importance"]).all()


def test_pretraining_keeps_the_deadline():
    network = TabNet(3, [3, 3])
    context = Context(METRICS["rmse"], deadline=0)
    trainer = Trainer(network, make_batch(64, torch.float32), Recipe(0.02, 0, 8, 9, 9), context)
    pretrain(network.encoder, trainer, 0.5, max_epochs=50)
    assert network.encoder.input_norm.num_batches_tracked == 1


def test_the_learning_rate_decays_exponentially():
    network = TabNet(3, lr_decay=0.5, lr_decay_steps=100)
    trainer = Trainer(network, make_batch(8), Recipe(0.02, 0, 8, 9, 9), Context(METRICS["rmse"]))
    trainer.step = 200
    network.before_step(trainer)
    assert trainer.optimizer.param_groups[0]["lr"] == pytest.approx(0.005)


@pytest.mark.parametrize(
    "setting",
    [
        "model.mask_type=softmax",
        "model.virtual_batch_size=1",
        "model.gamma=0.5",
        "model.momentum=2",
        "model.n_shared=-1",
        "model.pretraining_ratio=1",
        "model.pretrain=maybe",
        "model.lambda_sparse=much",
        "trainer.batch_size=1",
    ],
)
def test_a_wrong_setting_is_named(setting):
    table = make_table(make_frame(n_rows=50))
    settings, (split,) = settings_for("model=tabnet", setting), make_splits(table, SplitSpec())
    with pytest.raises(InputError, match=setting.split("=")[0].split(".")[1]):
        fit_pipeline(settings, table, split, lambda epoch, score: None)


def test_a_step_stays_on_its_device():
    network = TabNet(3, [3, 3], 3, cat_emb_dim=2, virtual_batch_size=4).to("meta")
    batch = Batch(*(part.to("meta") for part in astuple(make_batch(11, torch.float32))[:4]))
    autoencoder = Autoencoder(network.encoder, 0.5).to("meta")
    (network.training_loss(batch) + autoencoder.training_loss(batch)).backward()
    assert all(p.grad.is_meta for p in network.parameters())
