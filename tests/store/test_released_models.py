"""What formats 1 and 2 stored for each model, and the names that the manuals have shown."""

import json
import pickle
import shutil
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tabbench as api
from helpers import ROOT, settings_for, tabbench
from tabbench.reporting.scores.sources import read_sources
from tabbench.store.result import read_result

SAMPLE = ROOT / "tests" / "stored" / "format1-models"
HOUSES = pd.read_csv(SAMPLE / "houses.csv")
SECOND = SAMPLE.with_name("format2-models")
RUNS = sorted(SAMPLE.parent.glob("format?-models/results/runs/*"))
PICKLES = sorted(SAMPLE.parent.glob("format?-models/estimators/*.pickle"))
COMMANDS = [line.split() for line in (SAMPLE / "commands.txt").read_text().splitlines()]
# Processors round float32 differently. A wrong weight or column moves predictions far more.
CLOSE = {"rtol": 1e-4, "atol": 1e-4}

NAMES = {
    "": "TabbenchClassifier TabbenchRegressor leaderboard load run",
    ".errors": "TabbenchError InputError UnsupportedError DivergedError StoreError",
    ".data.encoded": "Rows Schema",
    ".specs": "TrainerSpec",
    ".training.batch": "Batch",
    ".training.context": "Context",
    ".training.loop": "Trainer",
    ".training.network": "Network Recipe Account task_loss",
    ".training.stopping": "History EarlyStopping",
    ".models.base": "Model",
    ".models.excelformer": "ExcelFormer",
    ".models.ftt": "Transformer Tokenizer MultiheadAttention",
    ".models.grande": "GRANDE",
    ".models.grownet": "GrowNet",
    ".models.mlp": "MLP",
    ".models.mlp_plr": "MLP_PLR PLREmbeddings PiecewiseLinearEmbeddings",
    ".models.modernnca": "ModernNCA",
    ".models.node": "Node",
    ".models.protogate": "ProtoGate GatingNet",
    ".models.realmlp": "RealMLP RealMLP_TD_Classifier RealMLP_TD_Regressor",
    ".models.resnet": "ResNet",
    ".models.snn": "SNN",
    ".models.tabicl": "TabICLClassifier TabICLRegressor",
    ".models.tabm": "TabM",
    ".models.tabnet": "TabNet TabNetClassifier TabNetRegressor TabNetPretrainer",
    ".models.tabpfn": "TabPFNClassifier TabPFNRegressor",
    ".models.tabr": "TabR",
    ".models.tangos": "Tangos",
}


@pytest.fixture(autouse=True)
def stored_weights(monkeypatch):
    monkeypatch.setenv("TABBENCH_WEIGHTS", str(SAMPLE / "weights"))


@pytest.fixture
def copy(in_empty_folder):
    shutil.copytree(SAMPLE, ".", dirs_exist_ok=True)


def skip_without_packages_of(run):
    for manifest in run.rglob("pipeline.json"):
        if package := json.loads(manifest.read_text())["settings"]["about"]["requires"]:
            pytest.importorskip(package)


@pytest.mark.parametrize("run", RUNS, ids=lambda run: run.name.partition("-f0")[0])
def test_a_saved_model_predicts_as_it_did(run):
    skip_without_packages_of(run)
    stored = pd.read_parquet(run / "predictions.parquet").set_index("row")
    now = api.load(run, device="cpu").predictions(SAMPLE / "houses.csv").loc[stored.index]
    columns = list(stored.filter(like="proba_")) or ["prediction"]
    if "tabpfn" in run.name:
        # It adds a hash of each preprocessed row as a column of noise, which another processor's
        # rounding draws anew. That is a mean difference of 0.01; the wrong rows give 0.05.
        assert (now[columns] - stored[columns]).abs().mean(axis=None) < 0.025
    else:
        np.testing.assert_allclose(now[columns], stored[columns], **CLOSE)


@pytest.mark.parametrize("is_pickled_again", [False, True])
@pytest.mark.parametrize("path", PICKLES, ids=lambda path: f"{path.parents[1].name}-{path.stem}")
def test_a_pickled_estimator_predicts_as_it_did(path, is_pickled_again):
    (model, kind), X = path.stem.split("-"), HOUSES.drop(columns=["price", "sold", "grade"])
    estimator = pickle.loads(path.read_bytes())
    if is_pickled_again:
        estimator = pickle.loads(pickle.dumps(estimator))
    expected = pd.read_csv(path.with_name("predictions.csv")).filter(like=f"{model}-{kind}")
    if kind == "classifier":
        np.testing.assert_allclose(estimator.predict_proba(X), expected, **CLOSE)
        likeliest = expected.idxmax(axis=1).str.partition("/")[2]
        assert estimator.predict(X).tolist() == likeliest.tolist()
    else:
        np.testing.assert_allclose(estimator.predict(X), expected.squeeze(), **CLOSE)
    assert estimator.get_params()["model"] == model


def test_its_commands_find_their_runs_done_unless_the_model_is_revised(copy):
    def outcomes():
        return {path: path.read_bytes() for path in Path("results").rglob("result.json")}

    before = outcomes()
    for command in COMMANDS:
        about = settings_for(command[1]).about
        if find_spec(about.requires or "tabbench"):
            assert tabbench(*command).status == 0, command
            after = outcomes()
            assert after.items() >= before.items(), command
            # A model with better defaults makes a run of its own, beside the stored one.
            assert len(after) - len(before) == (about.revision > 1), command
            before = after


def test_its_study_goes_on(copy):
    (trials,) = Path("results/studies").glob("*/trials.csv")
    (tuned,) = Path("results/runs").glob("*/best.yaml")
    before = pd.read_csv(trials)
    assert (
        tabbench("run", "--from", tuned.parent, "dataset.path=houses.csv", "tune.trials=4").status
        == 0
    )
    after = pd.read_csv(trials)
    assert len(after) == 4
    pd.testing.assert_frame_equal(after.head(3)[before.columns], before, check_dtype=False)


@pytest.mark.parametrize("name", ["race", "refit"])
def test_a_model_that_was_handed_on_predicts_and_explains_as_it_did(name):
    model, expected = api.load(SECOND / name), pd.read_csv(SECOND / f"{name}.csv")
    now = model.predictions(SECOND / "houses.csv")
    pd.testing.assert_frame_equal(now, expected, check_dtype=False, rtol=1e-6)
    assert model.explain(repeats=1).n_rows > 0


def test_a_race_is_refitted_and_a_network_keeps_its_runs_and_its_study():
    shutil.copytree(SECOND, ".", dirs_exist_ok=True)
    assert tabbench("refit", "race", "--data", "houses.csv", "--out", "again").status == 0
    commands = [line.split() for line in Path("commands.txt").read_text().splitlines()]
    run, tune = (command for command in commands if command[1] == "model=mlp")
    assert "stored result" in tabbench(*run).out
    assert "stored result" in tabbench(*tune).out
    (trials,) = Path("results/studies").glob("*/trials.csv")
    before = pd.read_csv(trials)
    assert tabbench(*tune, "tune.trials=4").status == 0
    pd.testing.assert_frame_equal(pd.read_csv(trials)[:-1], before, check_dtype=False)


@pytest.mark.parametrize("source", ["results", "scores.csv", "leaderboard.csv"])
def test_its_runs_and_csv_files_rank_as_they_did(source, copy):
    columns = ["grade/log_loss", "price/rmse", "sold/roc_auc"]
    stored = pd.read_csv("leaderboard.csv").set_index("model")[columns]
    now = api.leaderboard(source).set_index("model")[columns]
    pd.testing.assert_frame_equal(now.sort_index(), stored.sort_index())


@pytest.mark.parametrize("module", NAMES, ids=lambda module: f"tabbench{module}")
def test_names_keep_their_import_paths(module):
    if module.endswith(("tabpfn", "tabicl")):
        pytest.importorskip(module.rpartition(".")[2])
    home = import_module(f"tabbench{module}")
    assert [name for name in NAMES[module].split() if not hasattr(home, name)] == []


def test_a_stored_run_goes_without_seasons_until_it_is_forced():
    shutil.copytree(SECOND, ".", dirs_exist_ok=True)
    commands = [line.split() for line in Path("commands.txt").read_text().splitlines()]
    command = next(command for command in commands if command[1] == "model=mlp")
    before = set(Path("results/runs").iterdir())
    assert tabbench(*command, "force=true").status == 0
    (new,) = set(Path("results/runs").iterdir()) - before
    (old,) = (run for run in before if read_result(run).label == read_result(new).label)
    inputs = [api.load(run).fitted.preprocessor.sources for run in (old, new)]
    assert inputs[0] != inputs[1]
    assert (
        api.refit(old, "again", data="houses.csv").fitted.preprocessor.numeric
        == api.load(old).fitted.preprocessor.numeric
    )
    assert [
        folder for folder in read_sources(["results"]).results if Path(folder) in (old, new)
    ] == [str(new)]
