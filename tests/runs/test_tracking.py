"""`track`, and the values that a network records."""

import socket
import struct
from pathlib import Path

import pandas as pd
import pytest
import torch
from tensorboardX.proto.event_pb2 import Event

import tabbench as api
from helpers import make_frame, make_table
from tabbench.data.encoded import Schema
from tabbench.data.splits import make_splits
from tabbench.fitting.preparing import prepare
from tabbench.models.adapters.neural import NeuralModel
from tabbench.specs import PreprocessSpec, SplitSpec, TrainerSpec
from tabbench.stats.metrics import METRICS
from tabbench.training.context import Context
from tabbench.training.network import Network

QUICK = {"model.n_estimators": 5}


class Recording(Network):
    """It has a plain module's constructor and shapes."""

    def __init__(self, n_num, cat_cardinalities, d_out):
        super().__init__()
        self.line = torch.nn.Linear(n_num + len(cat_cardinalities), d_out)

    def forward(self, x_num, x_cat):
        return self.line(torch.cat([x_num, x_cat], dim=1))

    def before_step(self, trainer):
        self.record(step=trainer.step)


@pytest.fixture(autouse=True)
def no_server_of_the_users(monkeypatch):
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME", "MLFLOW_DISABLE_TELEMETRY"):
        monkeypatch.delenv(name, raising=False)


def test_a_subclass_with_a_plain_contract_gets_two_tensors_and_gives_flat_values():
    network = Recording.from_schema(Schema(3, 3, (), 0))
    assert network(torch.ones(5, 3), None).shape == (5,)


def test_recorded_values_are_each_epochs_means():
    table = make_table(make_frame("regression", 100))
    prepared = prepare(table, *make_splits(table, SplitSpec()), PreprocessSpec())
    model = NeuralModel(prepared.schema, TrainerSpec(max_epochs=2, batch_size=16), {}, Recording)
    history = model.fit(prepared.train, prepared.val, Context(METRICS["rmse"]))
    assert [row["step"] for row in history.curve] == [1.5, 5.5]  # 64 rows make four steps


def test_tensorboard_gets_the_settings_curves_and_scores():
    run = api.run("lightgbm", make_frame(), "y", track="tensorboard", settings=QUICK)
    (file,) = Path("results/tensorboard", run.folder.name).iterdir()
    content, values = file.read_bytes(), []
    while content:  # each record has its length and a checksum before it, and a checksum after
        (size,) = struct.unpack("<Q", content[:8])
        values += Event.FromString(content[12 : 12 + size]).summary.value
        content = content[16 + size :]
    assert b"model.n_estimators=5" in values[0].tensor.string_val[0]
    curve = [value.simple_value for value in values if value.tag == "val_score"]
    assert curve == pytest.approx(pd.read_csv(run.folder / "history.csv")["val_score"].tolist())
    assert {v.tag: v.simple_value for v in values}["test/roc_auc"] == pytest.approx(
        run.scores["test"]["roc_auc"]
    )


def test_mlflow_gets_them_too():
    run = api.run("lightgbm", make_frame(), "y", track="mlflow", settings=QUICK | {"bag.folds": 2})
    from mlflow import MlflowClient  # only now, since the run has turned its telemetry off

    client = MlflowClient(f"sqlite:///{Path('results/mlflow/runs.db').resolve()}")
    (found,) = client.search_runs([client.get_experiment_by_name("tabbench").experiment_id])
    assert (found.info.status, found.data.params["model.n_estimators"]) == ("FINISHED", "5")
    assert found.data.metrics["test/roc_auc"] == run.scores["test"]["roc_auc"]
    assert len(client.get_metric_history(found.info.run_id, "val_score/member 1")) == 5


def test_a_tracker_that_fails_costs_no_run(monkeypatch, caplog):
    with socket.socket() as unanswering:  # ours, and bound, but it does not listen
        unanswering.bind(("127.0.0.1", 0))
        monkeypatch.setenv(
            "MLFLOW_TRACKING_URI", f"http://127.0.0.1:{unanswering.getsockname()[1]}"
        )
        run = api.run("lightgbm", make_frame(), "y", track="mlflow", settings=QUICK)
    assert caplog.text.count("track=mlflow failed") == 1
    assert api.run("lightgbm", make_frame(), "y", settings=QUICK).folder == run.folder
