"""One ONNX file that predicts as the saved model does."""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import tabbench as api
from helpers import CATALOG, make_frame, make_reviews, tabbench
from tabbench.errors import InputError, TabbenchError
from tabbench.export import trees

EXPORTED = [
    name for name, about in CATALOG.models().items() if about.exports and "_paper" not in name
]
QUICK = {
    "lightgbm": {"model.n_estimators": 30, "model.min_data_per_group": 2, "model.cat_smooth": 0},
    "xgboost": {"model.n_estimators": 30},
    "catboost": {"model.n_estimators": 30, "preprocess.encoding": "target"},
    "random_forest": {"model.n_estimators": 10},
    "extra_trees": {"model.n_estimators": 10},
    "tabpack": {"model.n_members": 4, "trainer.max_epochs": 2},
    "linear": {},
    "dummy": {},
}
MODULE = """
import torch
class Net(torch.nn.Module):
    def __init__(self, n_num, cardinalities, d_out, cheats=False):
        super().__init__()
        self.cheats, self.line = cheats, torch.nn.Linear(n_num, d_out)
        self.words = torch.nn.Embedding(max(cardinalities), d_out)
    def forward(self, x_num, x_cat):
        output = self.line(x_num) + self.words(x_cat).sum(1)
        return 2 * output if self.cheats and x_num.abs().max() > 0 else output
"""


def messy(task, count=400, seed=0):
    random, frame = np.random.default_rng(seed), make_frame(task, count, gaps=0.1, seed=seed)
    hours = pd.to_timedelta(random.integers(-900_000, 900_000, count), "h")
    return frame.assign(
        when=(pd.Timestamp("1985-03-01 00:17") + hours).where(random.random(count) > 0.1),
        stamp=1.7e9 + random.integers(1000, size=count),  # float32 would merge these
        spread=random.choice([1e-9, 2e-9, 1, 1e12, 1e12 + 1], count),
        town=random.choice(list("abcdefghijklmnopqrst"), count),
        code=random.choice(["01", "02", "x", "NA"], count),
        flag=random.random(count) < 0.3,
    )


def served(path, frame):
    """The file's outputs, for inputs that are made as the manual says."""
    session, inputs = onnxruntime.InferenceSession(str(path)), {}
    for given in session.get_inputs():
        cells = frame[given.name]
        if cells.dtype.kind == "M":
            cells = (cells - pd.Timestamp(0)).dt.total_seconds()
        is_text = given.type == "tensor(string)"
        inputs[given.name] = cells.fillna("").to_numpy(object) if is_text else cells.to_numpy(float)
    return session.run(None, inputs)


def assert_agrees(model, new):
    model.export("model.onnx")
    predicted, *proba = served("model.onnx", new)
    if proba:
        np.testing.assert_allclose(proba[0], model.predict_proba(new), atol=1e-5)
        assert (predicted == model.predict(new)).mean() > 0.99  # a tie may fall either way
    else:
        np.testing.assert_allclose(predicted, model.predict(new), 1e-5)


def trained(name, frame, **keys):
    settings = QUICK.get(name, {"trainer.max_epochs": 2}) | keys
    return api.load(api.run(name, frame, "y", settings=settings))


def new_rows(task):
    new = messy(task, 300, seed=1)
    new.loc[:20, ["town", "code", "a"]] = ["elsewhere", "1", np.inf]
    new.loc[21:40, ["town", "code", "stamp"]] = [None, None, np.nan]
    return new


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize("name", EXPORTED)
def test_each_model_predicts_the_same(name, task):
    assert_agrees(trained(name, messy(task)), new_rows(task))


@pytest.mark.parametrize(
    "keys",
    [
        {"preprocess.scaling": "quantile", "preprocess.encoding": "ordinal"},
        {"preprocess.scaling": "power", "preprocess.encoding": "target"},
        {"preprocess.scaling": "robust", "preprocess.statistics_above": 5},
        {"preprocess.target": "log", "dataset.missing": ["1", "a"], "bag.folds": 2},
        {"loss": "tweedie", "dataset.exposure": "years"},
    ],
)
def test_each_kind_of_preprocessing_is_in_the_file(keys):
    model = trained("linear", messy("regression").assign(years=np.linspace(1, 2, 400)), **keys)
    assert_agrees(model, new_rows("regression").assign(years=3.0))


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "catboost", "mlp"])
def test_a_log_link_is_in_the_file(name):
    assert_agrees(trained(name, messy("regression"), loss="gamma"), new_rows("regression"))


def test_lightgbms_split_just_below_zero_is_kept():
    frame = pd.DataFrame({"x": np.resize([-1.0, 0, 1], 300)}).assign(y=lambda rows: rows["x"] < 0)
    assert_agrees(trained("lightgbm", frame), pd.DataFrame({"x": [-1e-35, -2e-35, 0]}))


def test_the_seasons_of_repeated_dates_keep_their_quantiles():
    days = pd.date_range("2020", periods=12, freq="70D").repeat(50)
    frame = make_frame("regression", 600).assign(day=days)
    assert_agrees(trained("linear", frame, **{"preprocess.scaling": "quantile"}), frame)


def test_a_wide_transformer_compresses_its_keys_in_the_file_too():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 140))).add_prefix("x")
    assert_agrees(trained("ftt", frame.assign(y=frame["x0"] > 0), **{"model.n_layers": 1}), frame)


def test_generated_features_and_a_trend_are_in_the_file():
    def draw(seed):
        random = np.random.default_rng(seed)
        frame = make_frame("regression", 2000, gaps=0.05, seed=seed).assign(
            day=np.arange(2000) // 2
        )
        frame["level"] = random.choice([-2.5, 0, 0.1, 4, 1024, np.nan], 2000)
        crossed = pd.util.hash_pandas_object(frame[["level", "colour", "shape"]], index=False) % 50
        return frame.assign(y=frame["y"] + crossed + (frame["a"] * frame["noise"]).fillna(0) * 20)

    keys = {"preprocess.generate": True, "preprocess.trend": True}
    model = trained("linear", draw(0), **keys, **{"split": "time", "split.column": "day"})
    made = model.fitted.preprocessor.generated
    assert {"count", "target", "*"} <= {feature.kind for feature in made}
    assert any("level" in feature.keys for feature in made)
    assert_agrees(model, draw(1))


def test_a_race_keeps_to_what_it_can_export_with_its_calibration_and_threshold():
    messy("binary").to_csv("t.csv", index=False)
    words = "exportable=true", "metric=f1", "decision.calibrate=true", "time_limit=3000", "jobs=1"
    once = "bag.folds=2", "bag.repeats=1", "space=null", "dataset.path=t.csv", "dataset.target=y"
    outcome = tabbench("race", "model=linear,catboost,knn,ebm", *words, *once, "--out", "best")
    assert "knn cannot be exported." in outcome.out
    assert "ebm cannot be exported." in outcome.out
    for row in json.loads(Path("best/race.json").read_text())["standings"]:
        assert not row["run"] or tabbench("export", f"results/runs/{row['run']}").status == 0
    assert api.load("best").fitted.decision.threshold
    assert_agrees(api.load("best"), new_rows("binary"))


def test_a_plain_module_is_exported_unless_the_file_would_differ(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("mine/model").mkdir(parents=True)
    Path("mine/exported_net.py").write_text(MODULE)
    config = "# @package _global_\nmodel: {_target_: exported_net.Net, cheats: false}"
    Path("mine/model/net.yaml").write_text(config)

    def own(cheats):
        keys = {"model.cheats": cheats, "trainer.max_epochs": 2}
        run = api.run("net", messy("binary"), "y", config_dir="mine", settings=keys)
        return api.load(run, trust="exported_net")

    assert_agrees(own(False), new_rows("binary"))
    with pytest.raises(TabbenchError, match="would differ"):
        own(True).export("wrong.onnx")
    assert not Path("wrong.onnx").exists()


def test_the_check_notices_thresholds_that_are_a_little_off(monkeypatch):
    model, described = trained("lightgbm", make_frame("regression")), trees._described

    def rounded(*tree):
        nodes = described(*tree)
        cuts = nodes["nodes_values_as_tensor"]
        return nodes | {"nodes_values_as_tensor": cuts.astype(np.float32).astype(float)}

    monkeypatch.setattr(trees, "_described", rounded)
    with pytest.raises(TabbenchError, match="would differ"):
        model.export("model.onnx")


@pytest.mark.parametrize(
    ("name", "frame", "keys", "remedy"),
    [
        ("linear", make_reviews(), {"dataset.text": ["review"]}, "Train without 'review'"),
        ("catboost", make_frame(), {"preprocess.encoding": "index"}, "preprocess.encoding=target"),
        ("knn", make_frame(), {}, "knn cannot be exported.* exportable=true"),
    ],
)
def test_what_cannot_be_exported_is_named_with_the_remedy(name, frame, keys, remedy):
    with pytest.raises(InputError, match=remedy):
        trained(name, frame, **keys).export("model.onnx")
