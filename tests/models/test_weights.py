"""Every model trains with weights or says that it cannot, and a weight of 2 is a repeated row."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from sklearn.neighbors import KNeighborsClassifier

from helpers import CATALOG, make_frame, make_table, settings_for
from tabbench.data.encoded import Rows, Schema
from tabbench.data.splits import make_splits
from tabbench.errors import UnsupportedError
from tabbench.fitting.pipeline import Pipeline, fit_pipeline
from tabbench.models.adapters.estimator import ForeignEstimator
from tabbench.models.adapters.neural import NeuralModel
from tabbench.models.base import Model, require_takes_weights
from tabbench.models.classical import Dummy, KNearest, Linear
from tabbench.models.excelformer.mixup import mixed_loss
from tabbench.models.grownet.stages import newton_loss
from tabbench.models.layers.neighbours import NeighbourIndex
from tabbench.models.lightgbm import LightGBM
from tabbench.models.loading.factory import is_installed, model_factory
from tabbench.models.mlp import MLP
from tabbench.models.modernnca.voting import vote_of_all
from tabbench.models.tabpack.model import summed_loss
from tabbench.models.tabpack.pack import draw_pack
from tabbench.specs import SplitSpec, TrainerSpec
from tabbench.stats.metrics import METRICS
from tabbench.training.batch import Batch
from tabbench.training.context import Context

UNWEIGHTED = ["kumo", "tabicl", "tabpfn", "xrfm"]
MODELS = [m for m in CATALOG.options("model") if "_paper" not in m and m not in UNWEIGHTED]
TREES = ["catboost", "extra_trees", "lightgbm", "random_forest", "xgboost"]
NETWORKS = [m for m in MODELS if m not in ("dummy", "ebm", "knn", "linear", *TREES)]
BY_NEIGHBOURS = ["modernnca", "protogate"]
SMALL = {
    "ftt": {"model.d_token": 16, "model.n_layers": 1, "trainer.lr": 0.01},
    "grownet": {"trainer.lr": 0.02},
    "protogate": {"trainer.max_epochs": 1, "model.pred_k": 9, "model.hidden_layer_list": [8]},
    "tangos": {"model.d_layers": [16, 16], "trainer.lr": 0.02},
    **{name: {"model.n_estimators": 30} for name in TREES},
    "lightgbm": {"model.n_estimators": 30, "model.min_child_samples": 5},
}
COUNTS = np.array([2, 1, 0, 3, 1, 1, 2, 1, 1, 4, 1, 1])
REPEATS = np.repeat(np.arange(len(COUNTS)), COUNTS)


@cache
def settings_of(model):
    settings = settings_for(f"model={model}", "device=cpu", "threads=1", "trainer.max_epochs=4")
    if not is_installed(settings.about):
        pytest.skip(f"needs {settings.about.requires}")
    reduced = Path(__file__).with_name("reduced") / f"{model}.yaml"
    changes = yaml.safe_load(reduced.read_text()) if reduced.exists() else {}
    return settings.updated(changes | SMALL.get(model, {}))


def weighted_and_repeated(n_classes):
    random = np.random.default_rng(0)
    x = random.normal(size=(len(COUNTS), 4)).astype(np.float32)
    y = np.arange(len(x)) % n_classes if n_classes else random.normal(size=len(x))
    rows = Rows(x, np.empty((len(x), 0), np.int64), y, COUNTS.astype(float))
    return Schema(4, 4, (), n_classes), rows, Rows(x[REPEATS], rows.x_cat[REPEATS], y[REPEATS])


@pytest.mark.parametrize("model", MODELS)
def test_trains_and_stops_by_the_weights_and_survives_saving(model, tmp_path):
    """The labels are a coin's, so only the weights can make one of them the likelier."""
    frame = make_frame(n_rows=160).assign(y=["heads", "tails"] * 80)
    table = make_table(frame)
    table = replace(table, weights=np.where(table.target == 1, 20.0, 1.0))
    (split,) = make_splits(table, SplitSpec())
    settings = settings_of(model).updated({"metric": "log_loss"})
    fit = fit_pipeline(settings, table, split, lambda *_: None)
    proba = fit.pipeline.predict(table.features.iloc[split.val])
    assert proba[:, 1].mean() > 0.62
    if best := fit.history.best_epoch:
        score = METRICS["log_loss"](table.target[split.val], proba, table.weights[split.val])
        assert fit.history.curve[best - 1]["val_score"] == pytest.approx(score, rel=1e-4)
    if model in ("knn", "modernnca", "protogate"):  # they keep the weights
        fit.pipeline.save(tmp_path / "model")
        loaded = Pipeline.load(tmp_path / "model", "cpu")
        np.testing.assert_array_equal(loaded.predict(table.features.iloc[split.val]), proba)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize(
    ("kind", "arguments"), [(Linear, {"alpha": 1.0, "tol": 1e-10}), (Dummy, {}), (KNearest, None)]
)
def test_a_weight_is_a_repeated_row_for_a_baseline(kind, arguments, n_classes):
    schema, weighted, repeated = weighted_and_repeated(n_classes)
    if arguments is None:
        arguments = {"n_neighbors": 99, "weights": "distance", "p": 1}
    new = replace(weighted, x_num=weighted.x_num + np.arange(12)[:, None] % 2)
    models = [kind(schema, TrainerSpec(), arguments) for _ in range(2)]
    for model, rows in zip(models, (weighted, repeated), strict=True):
        model.fit(rows, rows, Context(METRICS["rmse"]))
    np.testing.assert_allclose(*(model.predict(new) for model in models), atol=1e-6)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_knn_votes_in_blocks_as_it_would_at_once(is_weighted, monkeypatch):
    monkeypatch.setattr("tabbench.models.classical._SEARCH_ROWS", 5)
    monkeypatch.setattr("tabbench.models.classical._SEARCH_PRODUCTS", 1)
    schema, rows, _ = weighted_and_repeated(3)
    rows = replace(rows, weights=np.ones(len(rows)) if is_weighted else None)
    model = KNearest(schema, TrainerSpec(), {"n_neighbors": 4})
    model.fit(rows, rows, Context(METRICS["rmse"]))
    at_once = KNeighborsClassifier(4).fit(rows.x_num, rows.y).predict_proba(rows.x_num)
    np.testing.assert_allclose(model.predict(rows), at_once)


def loss_and_gradients(network, rows):
    torch.manual_seed(0)
    loss = network.training_loss(Batch.from_rows(rows, "cpu") if isinstance(rows, Rows) else rows)
    return loss, torch.autograd.grad(loss, list(network.parameters()), materialize_grads=True)


def built(model, schema, rows):
    """In eval mode, so that a row's output depends on no other row and on no dropout."""
    settings = settings_of(model)
    if model == "grande":
        settings = settings.updated({"model.class_weights": True, "model.focal_loss": True})
    torch.manual_seed(0)
    network = model_factory(settings)(schema)._build()
    network.setup(Batch.from_rows(rows, "cpu"), network.recipe(settings.trainer, len(rows)))
    return network.eval()


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("model", [m for m in NETWORKS if m not in (*BY_NEIGHBOURS, "tabpack")])
def test_a_weight_is_a_repeated_row_in_a_networks_loss(model, n_classes):
    schema, weighted, _ = weighted_and_repeated(n_classes)
    network, batch = built(model, schema, weighted), Batch.from_rows(weighted, "cpu")
    repeated = replace(batch, weights=None)[torch.tensor(REPEATS)]
    ours, expected = (loss_and_gradients(network, rows) for rows in (batch, repeated))
    torch.testing.assert_close(ours, expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_a_weight_is_a_repeated_row_in_a_packs_loss(n_classes):
    schema, weighted, _ = weighted_and_repeated(n_classes)
    spec = built("tabpack", schema, weighted).spec.model_copy(update={"dropout": (0.0, 0.0)})
    pack, batch = draw_pack(schema, spec), Batch.from_rows(weighted, "cpu")
    learnt = [tensor for tensor in pack.values() if tensor.requires_grad]
    repeated = replace(batch, weights=None)[torch.tensor(REPEATS)]
    losses = [summed_loss(pack, rows) for rows in (batch, repeated)]
    ours, expected = ((loss, torch.autograd.grad(loss, learnt)) for loss in losses)
    torch.testing.assert_close(ours, expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("model", BY_NEIGHBOURS)
def test_a_loss_among_neighbours_is_a_weighted_mean_over_the_rows(model):
    """A repeated row would be its own neighbour. Weighting a row alone gives its loss."""
    schema, rows, _ = weighted_and_repeated(5)
    rows = replace(rows, weights=None)
    network = built(model, schema, rows)
    each = torch.stack(
        [loss_and_gradients(network, replace(rows, weights=one))[0] for one in np.eye(len(rows))]
    )
    assert each.std() > 1e-3
    torch.testing.assert_close(each.mean(), loss_and_gradients(network, rows)[0])
    weighted = loss_and_gradients(network, replace(rows, weights=1.0 * COUNTS))[0]
    torch.testing.assert_close(weighted, each[REPEATS].mean())


@pytest.mark.parametrize("n_classes", [0, 3])
def test_a_weight_is_a_repeated_voter(n_classes):
    _, rows, _ = weighted_and_repeated(n_classes)
    points = torch.tensor(rows.x_num, dtype=torch.float64, requires_grad=True)
    queries, y = torch.randn(5, 4, dtype=torch.float64), torch.tensor(rows.y)
    counts = torch.tensor(COUNTS).double().clamp(min=1e-20)
    ours = vote_of_all(queries, NeighbourIndex(points), y, n_classes or 1, counts=counts)
    expected = vote_of_all(queries, NeighbourIndex(points[REPEATS]), y[REPEATS], n_classes or 1)
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(*(torch.autograd.grad(v.sum(), points) for v in (ours, expected)))


def test_the_losses_of_mixed_rows_and_newton_steps_by_hand():
    weights, share, partners = torch.tensor([3.0, 1]), torch.tensor([0.5, 1]), torch.tensor([1, 0])
    # The first row is 1.5 parts of the target 0 and 0.5 parts of 4, which is 2 parts of 1.
    assert mixed_loss(torch.zeros(2), torch.tensor([0.0, 4]), share, partners, weights) == 9
    logits = torch.tensor([[0.8, 0.2], [0.5, 0.5]]).log()
    expected = -(1.5 * np.log(0.8) + 0.5 * np.log(0.2) + np.log(0.5)) / 2
    assert mixed_loss(logits, torch.arange(2), share, partners, weights) == pytest.approx(expected)
    step = torch.tensor([[1.0], [2]])
    assert newton_loss(step, torch.ones(2, 1), torch.ones(2, 1), weights) == (3 * 3 + 8) / 2


class OwnLoss(MLP):
    def training_loss(self, batch): ...


class OwnEpoch(MLP):
    def run_epoch(self, trainer): ...


class Declared(OwnLoss):
    takes_weights = True


class ChangedAgain(Declared):
    def training_loss(self, batch): ...


class OwnLayers(MLP):
    def forward(self, x, x_cat=None): ...


class OwnModel(Model):
    fit = predict = save = load = None


class DeclaredModel(OwnModel):
    takes_weights = True


class OwnBooster(LightGBM):
    def boost(self, train, val, context): ...


def adapted(kind):
    common = Schema(4, 4, (), 2), TrainerSpec(), {}
    if issubclass(kind, Model):
        return kind(*common)
    return (NeuralModel if issubclass(kind, torch.nn.Module) else ForeignEstimator)(*common, kind)


@pytest.mark.parametrize(
    "kind", [OwnLoss, OwnEpoch, ChangedAgain, OwnModel, OwnBooster, KNeighborsClassifier]
)
def test_a_model_that_might_ignore_weights_is_unsupported(kind):
    with pytest.raises(UnsupportedError, match="mine cannot train with weights"):
        require_takes_weights(adapted(kind), "mine")


def test_a_model_that_declares_them_or_keeps_the_standard_loss_is_not():
    for kind in (Declared, OwnLayers, torch.nn.Linear, DeclaredModel):
        require_takes_weights(adapted(kind), "mine")


@pytest.mark.parametrize("model", UNWEIGHTED)
def test_a_model_that_takes_none_is_unsupported(model):
    table, settings = make_table(make_frame(n_rows=60)), settings_of(model)
    with pytest.raises(UnsupportedError, match="weights"):
        fit_pipeline(
            settings.updated({"class_weight": "balanced"}),
            table,
            *make_splits(table, SplitSpec()),
            None,
        )
