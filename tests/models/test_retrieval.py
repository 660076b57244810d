"""What ModernNCA, TabR and ProtoGate must all do."""

import numpy as np
import pytest
import torch

from helpers import make_frame, make_table, settings_for
from tabbench.data.splits import make_splits
from tabbench.errors import InputError
from tabbench.fitting.pipeline import fit_pipeline
from tabbench.models.modernnca import ModernNCA
from tabbench.models.protogate import ProtoGate
from tabbench.models.tabr import TabR
from tabbench.specs import SplitSpec, TrainerSpec
from tabbench.training.batch import Batch
from tabbench.training.loop import predict

NETWORKS = {
    "modernnca": lambda: ModernNCA(4, 2, d_embedding=8, d_block=8),
    "tabr": lambda: TabR(4, 0, 2, context_size=3, d_main=8),
    "protogate": lambda: ProtoGate(4, 2),
}


def set_up(name, device="cpu"):
    torch.manual_seed(0)
    parts = torch.randn(40, 4), torch.empty(40, 0), torch.arange(40) % 2, torch.arange(40)
    network, train = NETWORKS[name]().to(device), Batch(*(part.to(device) for part in parts))
    network.setup(train, network.recipe(TrainerSpec(), 40))
    return network, train


def fit(table, *overrides):
    settings = settings_for(*overrides, "trainer.max_epochs=1", "device=cpu", "threads=1")
    (split,) = make_splits(table, SplitSpec())
    return fit_pipeline(settings, table, split, report=lambda epoch, score: None).pipeline


@pytest.mark.parametrize("name", NETWORKS)
def test_training_rows_are_encoded_once_per_prediction_and_never_go_stale(name, monkeypatch):
    network, train = set_up(name)
    whole = predict(network, train)
    calls, memorise = [], network.memorise
    monkeypatch.setattr(network, "memorise", lambda x, y: calls.append(x) or memorise(x, y))
    network.eval_batch_size = 7
    torch.testing.assert_close(predict(network, train), whole)
    assert len(calls) == 1

    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    fresh = NETWORKS[name]()
    fresh.load_state_dict(network.state_dict())
    torch.testing.assert_close(predict(network, train), predict(fresh, train))


@pytest.mark.parametrize("batch_size", [4, 20])
@pytest.mark.parametrize("name", NETWORKS)
def test_a_step_stays_on_its_device_and_reads_no_value(name, batch_size):
    network, train = set_up(name, "meta")
    network.training_loss(train[:batch_size]).backward()
    assert all(parameter.grad.is_meta for parameter in network.parameters())
    assert predict(network, train).is_meta


@pytest.mark.parametrize("name", NETWORKS)
def test_among_many_equal_rows_a_prediction_does_not_depend_on_its_batch(name):
    frame = make_frame(n_rows=700, columns="categorical")
    table = make_table(frame.assign(y=np.random.default_rng(0).permutation(frame["y"])))
    pipeline = fit(table, f"model={name}")
    alone = [pipeline.predict(table.features[row : row + 1])[0] for row in range(20)]
    np.testing.assert_allclose(alone, pipeline.predict(table.features)[:20], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("modernnca", "model.sample_rate=1.5"),
        ("modernnca", "model.temperature=0"),
        ("modernnca", "model.k=0"),
        ("tabr", "model.mixer_normalization=true"),
        ("tabr", "model.freeze_context_after=-1"),
        ("tabr", "model.normalization=group"),
        ("protogate", "model.n_prototypes=2"),
        ("protogate", "model.lam=-1"),
        ("protogate", "trainer.batch_size=1"),
    ],
)
def test_a_wrong_setting_is_named(name, setting):
    with pytest.raises(InputError, match=setting.split("=")[0].split(".")[1]):
        fit(make_table(make_frame(n_rows=60)), f"model={name}", setting)
