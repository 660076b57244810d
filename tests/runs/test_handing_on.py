"""A model's `--out` folder holds no rows and no paths, and works without its results folder."""

import json
import shutil
from pathlib import Path

import lightgbm
import numpy as np
import pytest
import yaml
from sklearn.metrics import root_mean_squared_error

import tabbench as api
from helpers import CATALOG, make_frame, only_run, settings_for, tabbench

FRAME = make_frame("regression", 300)
DATA = "dataset.path=data/train.csv", "dataset.target=y"
RACE = "race", *DATA, "time_limit=3000", "bag.folds=2", "bag.repeats=1", "space=null", "jobs=1"


@pytest.fixture(autouse=True)
def table(in_empty_folder):
    Path("data").mkdir()
    FRAME.to_csv("data/train.csv", index=False)


def holds(folder, values):
    """Whether most of these numbers are in the folder's files, as text or in binary."""
    blob = b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())
    forms = [(repr(v).encode()[:12], np.float64(v).tobytes()) for v in values.tolist()]
    return np.mean([text in blob or binary in blob for text, binary in forms]) > 0.5


def race_of(*models, words=()):
    Path("p.yaml").write_text(yaml.safe_dump([{"model": model} for model in models]))
    return tabbench(*RACE, "--portfolio", "p.yaml", "--out", "best", *words)


def members(folder="best"):
    return {pipeline.settings.about.name for pipeline in api.load(folder).fitted.pipelines}


def test_a_race_and_its_refit_hand_on_no_rows_and_no_paths():
    assert race_of("linear", "lightgbm").status == 0
    assert tabbench("refit", "best", "--out", "again").status == 0
    for folder, summary in (("best", "result.json"), ("again", "refit.json")):
        files = [path for path in Path(folder).rglob("*") if path.is_file()]
        assert not [path for path in files if path.suffix == ".parquet" or "fold" in path.name]
        assert not [path for path in files if str(Path.cwd()).encode() in path.read_bytes()]
        assert not any(holds(folder, FRAME[name]) for name in ("y", "a", "b"))
        versions = json.loads(Path(folder, summary).read_text())["versions"]
        assert {"tabbench", "sklearn"} <= versions.keys()
        assert "lightgbm" not in members() or versions["lightgbm"] == lightgbm.__version__
    assert holds(only_run("*-race-*"), FRAME["a"])  # so the search can find them


def test_a_moved_model_finds_its_results_or_takes_the_data():
    assert race_of("linear", "lightgbm").status == 0
    explained = api.load(only_run("*-race-*")).explain().columns
    expected = api.refit(only_run("*-race-*"), "expected").predictions(FRAME, interval=0.8)
    Path("far/away").mkdir(parents=True)
    moved = Path("best").rename("far/away/best")
    assert api.load(moved).explain().columns.equals(explained)
    assert api.refit(moved, "again").predictions(FRAME, interval=0.8).equals(expected)

    shutil.rmtree("results")
    for command in ("explain", "refit"):
        outcome = tabbench(command, moved)
        assert (outcome.status, "--data" in outcome.err) == (2, True)
    assert tabbench("refit", moved, "--data", "data/train.csv", "--out", "last").status == 0
    assert api.load("last").predictions(FRAME, interval=0.8).equals(expected)
    new = make_frame("regression", 50, seed=1)
    new.to_csv("new.csv", index=False)
    explanation = api.load(moved).explain(data="new.csv")
    error = root_mean_squared_error(new["y"], api.load(moved).predict(new))
    assert (explanation.n_rows, explanation.score) == (50, pytest.approx(error))
    assert set(explanation.columns["column"][:3]) == {"a", "b", "colour"}
    assert "On 50 rows" in tabbench("explain", moved, "--data", "new.csv").out


def test_given_rows_may_lack_a_class_but_not_bring_a_new_one():
    frame = make_frame("multiclass")
    model = api.load(api.run("linear", frame, "y"))
    some = frame[frame["y"] != "high"]
    accuracy = (model.predict(some) == some["y"]).mean()
    assert model.explain("accuracy", 1, data=some).score == pytest.approx(accuracy)
    with pytest.raises(ValueError, match="huge"):
        model.explain(data=frame.replace("high", "huge"))


def test_a_model_that_keeps_rows_is_ranked_but_saved_only_on_request():
    outcome = race_of("dummy", "knn")
    verdict = json.loads(Path("best/race.json").read_text())
    assert [row["name"] for row in verdict["standings"]] == ["knn", "dummy"]
    assert members() == {"dummy"}
    assert not holds("best", FRAME["y"])
    assert f"keep_rows=true it would have {verdict['gain_with_rows']:.1%} less" in outcome.out
    assert race_of("dummy", "knn", words=["keep_rows=true"]).status == 0
    assert "knn" in members()
    allowed = json.loads(Path("best/race.json").read_text())["expected"]["score"]
    assert 1 - allowed / verdict["expected"]["score"] == pytest.approx(verdict["gain_with_rows"])
    assert tabbench(*RACE, "model=dummy,knn", "--out", "named").status == 0
    assert "knn" in members("named")
    assert "keep_rows=true" in race_of("knn").err


def test_the_models_that_predict_from_training_rows_say_so():
    keepers = {"knn", "modernnca", "tabr", "protogate", "saint", "xrfm", "tabpfn", "tabicl", "kumo"}
    for name in CATALOG.options("model"):
        is_keeper = name.removesuffix("_paper") in keepers
        assert settings_for(f"model={name}").about.keeps_rows == is_keeper, name


def test_refit_imports_no_untrusted_class(monkeypatch):
    run = api.run("linear", "data/train.csv", "y").folder
    Path("planted.py").write_text("open('imported', 'w')\nfrom sklearn.linear_model import Ridge")
    monkeypatch.syspath_prepend(".")
    config = run / "config.yaml"
    config.write_text(
        config.read_text().replace("tabbench.models.classical.Linear", "planted.Ridge")
    )
    outcome = tabbench("refit", run)
    assert (outcome.status, "--trust planted" in outcome.err) == (2, True)
    assert not Path("imported").exists()
    assert tabbench("refit", run, "--trust", "planted").status == 0
