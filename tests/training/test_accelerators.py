"""The GPU's fast paths. What needs no GPU is checked without one."""

import gc
import weakref
from functools import partial
from unittest.mock import MagicMock

import numpy as np
import pandas as pd
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from helpers import CATALOG, make_frame, make_table, settings_for
from tabbench.data.splits import make_splits
from tabbench.errors import InputError, NoDeviceError, TooLargeError
from tabbench.fitting.pipeline import Pipeline, fit_pipeline
from tabbench.fitting.preparing import prepare
from tabbench.models.loading.factory import model_factory
from tabbench.models.mlp import MLP
from tabbench.models.tabpack.model import summed_loss
from tabbench.models.tabpack.pack import draw_pack
from tabbench.specs import SplitSpec
from tabbench.stats.metrics import METRICS
from tabbench.training import gpus
from tabbench.training.batch import Batch
from tabbench.training.context import Context
from tabbench.training.loop import Trainer, predict
from tabbench.training.network import Recipe

needs_gpu = pytest.mark.cuda


@pytest.fixture(autouse=True)
def skip_without_a_gpu(request):
    if request.node.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


BOOSTERS = ["catboost", "lightgbm", "xgboost"]
NOT_NETWORKS = {"dummy", "knn", "linear", "random_forest", "tabicl", "tabpfn", *BOOSTERS}
NOT_NETWORKS |= {"ebm", "extra_trees", "kumo", "xrfm"}
NETWORKS = [m for m in CATALOG.options("model") if m not in NOT_NETWORKS and "_paper" not in m]
STATIC = ["ftt", "mlp", "mlp_plr", "resnet", "snn", "tabm"]
STATIC += ["autoint", "dcn2", "saint", "t2gformer", "tabtransformer"]
TABLE = make_table(make_frame(n_rows=120))
(SPLIT,) = make_splits(TABLE, SplitSpec())


def fit(model, *overrides, epochs=2):
    settings = settings_for(f"model={model}", f"trainer.max_epochs={epochs}", *overrides)
    return fit_pipeline(settings, TABLE, SPLIT, lambda epoch, score: None).pipeline


def predictions(*arguments, **keywords):
    return fit(*arguments, **keywords).predict(TABLE.features)


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.kernels = []

    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        constants = [a.shape if torch.is_tensor(a) else a for a in args if not isinstance(a, list)]
        self.kernels.append((kernel, constants))
        return kernel(*args, **kwargs or {})


@pytest.mark.parametrize("model", STATIC)
def test_a_static_step_never_reads_values_and_repeats_its_kernels(model):
    """The meta device holds no values, so any wait for one fails, as does a misplaced tensor."""
    settings = settings_for(f"model={model}")
    prepared = prepare(TABLE, SPLIT, settings.preprocess)
    network = model_factory(settings)(prepared.schema)._build()
    recipe = network.recipe(settings.trainer, len(prepared.train))
    network.setup(Batch.from_rows(prepared.train, "cpu"), recipe)
    rows = Batch.from_rows(prepared.train, "meta")
    trainer = Trainer(network.to("meta"), rows, recipe, Context(METRICS["roc_auc"]))
    steps = []
    for trainer.step in (0, 50):
        network.before_step(trainer)
        with Recorder() as recorder:
            trainer._gradients(network.training_loss, list(network.parameters()), rows.index[:8])
        steps.append(recorder.kernels)
    assert network.static_step
    assert steps[0] == steps[1]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("model", NETWORKS)
def test_bfloat16_trains(model, device):
    pipeline = fit(model, "trainer.precision=bfloat16", f"device={device}", epochs=1)
    assert np.isfinite(pipeline.predict(TABLE.features)).all()


class CudaCasts(TorchFunctionMode):
    """Adds to a CPU's autocast the operations that only CUDA's computes in float32."""

    WIDENED = "cumsum exp expm1 layer_norm log log_softmax logsumexp norm pow rsqrt softmax sum"

    def __torch_function__(self, function, types, args=(), kwargs=None):
        is_widened = function.__name__ in self.WIDENED.split() and torch.is_autocast_enabled("cpu")
        if is_widened and args[0].dtype == torch.bfloat16:
            args = args[0].float(), *args[1:]
        return function(*args, **kwargs or {})


@pytest.mark.parametrize(
    ("model", "task"), [*((model, "binary") for model in NETWORKS), ("modernnca", "regression")]
)
def test_a_step_takes_the_types_of_cudas_autocast(model, task):
    settings, table = settings_for(f"model={model}"), make_table(make_frame(task, n_rows=120))
    prepared = prepare(table, SPLIT, settings.preprocess)
    network = model_factory(settings)(prepared.schema)._build()
    rows = Batch.from_rows(prepared.train, "cpu")
    network.setup(rows, network.recipe(settings.trainer, len(rows)))
    loss_of, learnt = network.training_loss, list(network.parameters())
    if model == "tabpack":  # the members in training are not the network's parameters
        pack = draw_pack(prepared.schema, network.spec)
        loss_of, learnt = partial(summed_loss, pack), pack.values()
    with torch.autocast("cpu", torch.bfloat16), CudaCasts():
        loss = loss_of(rows[:16])
    loss.backward()
    gradients = [p.grad for p in learnt if p.grad is not None]
    assert gradients
    assert all(gradient.isfinite().all() for gradient in gradients)


def test_a_captured_graph_goes_with_its_trainer(monkeypatch):
    for name in ("device", "graph", "stream", "Stream", "current_stream", "CUDAGraph"):
        monkeypatch.setattr(torch.cuda, name, MagicMock())
    x = torch.randn(20, 3)
    rows = Batch(x, x[:, :0].long(), x[:, 0], torch.arange(20))
    recipe = Recipe(0.01, 0, 8, 1, None, cuda_graph=True)
    trainer = Trainer(MLP(3, 1, [4], 0.0), rows, recipe, Context(METRICS["rmse"]))
    torch.optim.SGD([torch.zeros(1)])  # the first optimiser imports, and leaves frames behind
    gc.disable()
    try:
        trainer.network.run_epoch(trainer)
        captured = weakref.ref(trainer._captured)
        assert captured().graph.replay.call_count == 2  # the last 4 rows take the plain way
        del trainer
        assert captured() is None
    finally:
        gc.enable()


def test_bfloat16_differs_from_float32_by_rounding_alone():
    exact, rounded = (
        predictions("mlp", "device=cpu", f"trainer.precision={p}") for p in ("float32", "bfloat16")
    )
    assert 0 < np.abs(exact - rounded).max() < 0.05


def test_tf32_is_switched_off_again():
    before = torch.backends.cuda.matmul.fp32_precision
    fit("mlp", "trainer.precision=tf32", epochs=1)
    assert torch.backends.cuda.matmul.fp32_precision == before


def test_prediction_retries_in_smaller_chunks_when_memory_runs_out():
    class Hungry(MLP):
        def predict_batch(self, batch):
            if len(batch) > self.room:
                raise torch.OutOfMemoryError
            return super().predict_batch(batch)

    network, x = Hungry(3, 1, [4], 0.0), torch.randn(100, 3)
    rows = Batch(x, x[:, :0].long(), x[:, 0], torch.arange(100))
    network.room = 30
    torch.testing.assert_close(predict(network, rows), network(x).detach())
    assert network.eval_batch_size == 25
    network.room = 0
    with pytest.raises(torch.OutOfMemoryError):
        predict(network, rows)


def test_catboosts_way_for_gpus_learns_on_a_cpu_too():
    pytest.importorskip("catboost")
    settings = "model.gpu=true", "+model.task_type=CPU", "model.n_estimators=60", "device=auto"
    proba = predictions("catboost", *settings)
    assert METRICS["roc_auc"](TABLE.target[SPLIT.test], proba[SPLIT.test]) > 0.85


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA device")
@pytest.mark.filterwarnings("ignore:.*GPU:UserWarning")
@pytest.mark.parametrize("model", BOOSTERS)
def test_a_booster_asked_for_a_missing_gpu_says_so(model):
    pytest.importorskip(model)
    with pytest.raises(InputError, match=r"CUDA|GPU"):
        fit(model, "model.gpu=true")


@needs_gpu
@pytest.mark.parametrize("model", ["catboost", "xgboost"])
def test_a_booster_learns_on_the_gpu(model):
    library = pytest.importorskip(model)
    if model == "xgboost" and not library.build_info()["USE_CUDA"]:
        pytest.skip("needs the package xgboost in place of xgboost-cpu")
    proba = predictions(model, "model.gpu=true")
    assert METRICS["roc_auc"](TABLE.target[SPLIT.test], proba[SPLIT.test]) > 0.85


@needs_gpu
@pytest.mark.parametrize("model", NETWORKS)
def test_a_model_from_the_gpu_predicts_the_same_on_a_cpu(model, tmp_path):
    pipeline = fit(model, "device=cuda", "trainer.eval_batch_size=auto", "trainer.cuda_graph=true")
    pipeline.save(tmp_path / "model")
    on_cpu = Pipeline.load(tmp_path / "model", "cpu").predict(TABLE.features)
    np.testing.assert_allclose(pipeline.predict(TABLE.features), on_cpu, atol=1e-3)


@needs_gpu
def test_a_captured_step_trains_as_the_plain_one_does():
    plain, captured = (
        predictions("resnet", "device=cuda", "model.hidden_dropout=0", f"trainer.cuda_graph={on}")
        for on in (False, True)
    )
    np.testing.assert_allclose(captured, plain, atol=1e-3)


def test_catboost_leaves_most_of_a_gpu_free_and_refuses_to_sample_columns_there(monkeypatch):
    catboost = pytest.importorskip("catboost")
    given = {}

    def note(booster, *_, **__):
        given.update(booster.get_params())
        raise catboost.CatBoostError("Unknown option")

    monkeypatch.setattr(catboost.CatBoost, "fit", note)
    with pytest.raises(InputError, match="CatBoost refuses"):
        fit("catboost", "model.gpu=true")
    assert given["task_type"] == "GPU"
    assert 0 < given["gpu_ram_part"] < 0.5
    with pytest.raises(InputError, match=r"model\.rsm .* on a GPU"):
        fit("catboost", "model.gpu=true", "+model.rsm=0.5")


@pytest.mark.parametrize(
    ("message", "kind", "lasts"),
    [
        ("CUDA error 2: out of memory", TooLargeError, False),
        ("NCudaLib::TOutOfMemoryError: Error: Out of memory. Requested 9 MB", TooLargeError, False),
        ("CUDA error 100: no CUDA-capable device is detected", NoDeviceError, False),
        ("CUDA error 700: an illegal memory access was encountered", None, True),
    ],
)
@pytest.mark.parametrize("model", BOOSTERS)
def test_a_boosters_gpu_error_is_not_blamed_on_the_settings(
    model, message, kind, lasts, monkeypatch
):
    library = pytest.importorskip(model)
    error = {
        "catboost": lambda: library.CatBoostError,
        "lightgbm": lambda: library.basic.LightGBMError,
        "xgboost": lambda: library.core.XGBoostError,
    }[model]()
    monkeypatch.setattr(gpus, "fault", None)
    start = {"catboost": "CatBoost.fit", "lightgbm": "Booster", "xgboost": "Booster.update"}[model]
    monkeypatch.setattr(f"{model}.{start}", MagicMock(side_effect=error(message)))
    with pytest.raises(kind or error) as raised:
        fit(model, "model.gpu=true")
    assert "refuses" not in str(raised.value)
    assert bool(gpus.fault) == lasts


def test_lightgbms_way_for_gpus_keeps_to_256_bins_and_predicts_as_it_validated():
    random = np.random.default_rng(0)
    shops = random.permutation(np.repeat(np.arange(400), [40] * 200 + [15] * 200))
    sales = random.normal(size=400)[shops] + 0.1 * random.normal(size=len(shops))
    table = make_table(pd.DataFrame({"shop": [f"s{n}" for n in shops], "y": sales}))
    (split,) = make_splits(table, SplitSpec())

    def fitted(*overrides):
        words = "model=lightgbm", "model.n_estimators=80", "model.min_data_per_group=5", *overrides
        fit = fit_pipeline(settings_for(*words), table, split, lambda *_: None)
        trees = fit.pipeline.model.booster.dump_model()
        return fit, len(*(column["values"] for column in trees["feature_infos"].values()))

    assert fitted()[1] > 256
    fit, bins = fitted("model.gpu=true", "+model.device_type=cpu")
    assert 200 < bins <= 256
    output = fit.pipeline.predict(table.features.iloc[split.val])
    error = METRICS["rmse"](table.target[split.val], output)
    assert error == pytest.approx(min(epoch["val_score"] for epoch in fit.history.curve), rel=1e-4)
    assert error < 0.7 * sales.std()
