"""TabPFN and TabICL on random weights: these test the wiring, not the accuracy."""

import json
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone

from helpers import make_frame, make_table, settings_for, tabbench
from random_weights import default_release, write_random_weights
from tabbench.data.splits import make_splits
from tabbench.errors import InputError, UnsupportedError
from tabbench.fitting.pipeline import Pipeline, fit_pipeline
from tabbench.specs import SplitSpec

tabpfn, tabicl = pytest.importorskip("tabpfn"), pytest.importorskip("tabicl")
hub = pytest.importorskip("huggingface_hub")

from tabbench.models.foundation import in_context  # noqa: E402
from tabbench.models.foundation.checkpoints import WeightsError  # noqa: E402
from tabbench.models.foundation.local_weights import is_on_disk  # noqa: E402
from tabbench.models.tabicl import TabICLClassifier, TabICLRegressor  # noqa: E402
from tabbench.models.tabpfn import RELEASES, TabPFNClassifier, TabPFNRegressor  # noqa: E402

PRETRAINED = ["tabpfn", "tabicl"]
both_models = pytest.mark.parametrize("model", PRETRAINED)
X = np.random.default_rng(0).normal(size=(40, 3))
LABELS = np.where(X[:, 0] > 0, "up", "down")


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    for model in PRETRAINED:
        write_random_weights(model, folder)
    return folder


@pytest.fixture(autouse=True)
def offline_without_weights(tmp_path, monkeypatch):
    monkeypatch.setenv("TABBENCH_WEIGHTS", str(tmp_path / "own"))
    monkeypatch.setenv("TABPFN_MODEL_CACHE_DIR", str(tmp_path / "theirs"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(hub.constants, "HF_HUB_OFFLINE", True)


def fit(model, table, base_path, *overrides):
    words = f"model={model}", f"model.base_path={base_path}", "model.n_estimators=2", *overrides
    (split,) = make_splits(table, SplitSpec())
    settings = settings_for(*words, "device=cpu", "threads=1")
    return fit_pipeline(settings, table, split, lambda epoch, score: None).pipeline, split


def results():
    found = (json.loads(path.read_text()) for path in Path("results").rglob("result.json"))
    return {result["model"]: result for result in found}


@pytest.mark.parametrize("task", ["multiclass", "regression"])
@both_models
def test_a_run_predicts_what_the_package_itself_does(model, task, weights):
    table = make_table(make_frame(task, 80, gaps=0.05))
    pipeline, split = fit(model, table, weights, "seed=3")
    train, test = (
        pipeline.preprocessor.transform(table.features.iloc[rows]).matrix()
        for rows in (split.train, split.test)
    )
    kind = "classifier" if table.classes else "regressor"
    for_tabpfn = {"categorical_features_indices": [3, 4], "inference_precision": torch.float32}
    theirs = getattr(import_module(model), type(pipeline.model).__name__ + kind.title())(
        model_path=weights / getattr(default_release(model), kind).filename,
        device="cpu",
        n_estimators=2,
        random_state=3,
        **(for_tabpfn if model == "tabpfn" else {}),
    ).fit(train, table.target[split.train])
    expected = theirs.predict_proba(test) if table.classes else theirs.predict(test)
    assert expected.std(axis=0).min() > 1e-4
    np.testing.assert_allclose(pipeline.predict(table.features.iloc[split.test]), expected, 1e-6)


@pytest.mark.parametrize("kind", [TabPFNClassifier, TabPFNRegressor])
def test_tabpfn_predicts_the_same_on_a_processor_with_bfloat16(kind, weights, monkeypatch):
    def predictions(has_bfloat16):
        monkeypatch.setattr(tabpfn.utils, "_cpu_supports_fast_bf16", lambda: has_bfloat16)
        model = kind(device="cpu", base_path=weights, n_estimators=1).fit(X, X[:, 0].round() % 3)
        return getattr(model, "predict_proba", model.predict)(X)

    np.testing.assert_array_equal(predictions(True), predictions(False))


@pytest.mark.parametrize("kind", [TabICLClassifier, TabICLRegressor])
def test_tabicl_keeps_its_precision_for_a_large_table_on_a_gpu(kind):
    theirs = kind().make_package_estimator()
    theirs.device_, theirs.n_samples_in_ = torch.device("cuda"), 50_000
    assert theirs._resolve_amp_fa3() == (False, False)


@pytest.mark.parametrize("kind", [TabPFNClassifier, TabICLClassifier])
def test_takes_frames_and_text_labels_in_chunks_and_changes_no_weight(kind, weights, monkeypatch):
    frame = make_frame(n_rows=60, gaps=0.05).set_index(np.arange(60)[::-1])
    labels = frame.pop("y")
    model = clone(kind(device="cpu", base_path=weights, n_estimators=1, max_rows=30))
    whole = model.fit(frame, labels).predict_proba(frame)
    monkeypatch.setattr(in_context, "_QUERY_CELLS", 1)
    np.testing.assert_allclose(model.predict_proba(frame), whole, atol=1e-5)
    assert model.predict(frame).tolist() == [("no", "yes")[i] for i in whole.argmax(axis=1)]
    stored = torch.load(model.weights_)["state_dict"]
    torch.testing.assert_close(model.estimator_.model_.state_dict(), stored, rtol=0, atol=0)


@pytest.mark.parametrize("kind", [TabPFNRegressor, TabICLRegressor])
def test_a_regressor_answers_in_the_targets_units(kind, weights):
    model = kind(device="cpu", base_path=weights, n_estimators=1)
    plain = model.fit(X.tolist(), X[:, 0]).predict(X)
    np.testing.assert_allclose(model.fit(X, 10 * X[:, 0] + 500).predict(X), 10 * plain + 500, 1e-4)


def test_the_context_is_stratified_seeded_and_keeps_rare_classes():
    y = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [9000, 999, 1]))
    first, again, other = (in_context.stratified_sample(y, 200, True, seed) for seed in (0, 0, 1))
    assert len(set(first)) == 200
    assert np.abs(np.bincount(y[first]) - [180, 20, 1]).max() <= 1
    assert 2 in y[first]
    assert first.tolist() == again.tolist() != other.tolist()
    with pytest.raises(InputError, match="3 classes"):
        in_context.stratified_sample(y, 2, True, 0)


def test_a_regression_context_has_a_row_from_each_quantile():
    y = np.random.default_rng(0).permutation(1000)
    assert sorted(y[in_context.stratified_sample(y, 10, False, 0)] // 100) == list(range(10))


@pytest.mark.parametrize(("n_rows", "context", "passes"), [(1000, 1000, 4), (10_050, 10_000, 1)])
def test_the_models_own_row_limit_holds(n_rows, context, passes, weights):
    x = np.arange(n_rows, dtype=float)[:, None]
    model = TabPFNClassifier(device="cpu", base_path=weights, n_estimators="auto", max_rows=10**6)
    model.fit(x, x[:, 0] % 2)
    assert (model.estimator_.n_train_samples_, model.n_estimators_) == (context, passes)


@pytest.mark.parametrize(
    ("task", "version", "n_columns"), [("binary", "v2.5", 1200), ("regression", "v2", 300)]
)
def test_every_column_of_a_wide_table_is_read(task, version, n_columns, weights, monkeypatch):
    monkeypatch.setattr(in_context, "_AUTO_ROWS", 1)  # one pass, as on a long table
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, n_columns)))
    table = make_table(frame.assign(y=frame[0] > 0 if task == "binary" else frame[0]))
    file = (
        weights / getattr(RELEASES["v2"], "classifier" if table.classes else "regressor").filename
    )
    if version == "v2.5":  # the settings of that version, on the architecture that we can build
        config = tabpfn.inference_config.InferenceConfig
        theirs = config.get_default("multiclass", tabpfn.model_loading.ModelVersion.V2_5)
        monkeypatch.setattr(config, "get_default", lambda *_, **__: theirs)
    words = f"model.version={version}", "model.n_estimators=auto"
    pipeline, _ = fit("tabpfn", table, file, *words)
    read = pipeline.model.estimator.estimator_.ensemble_preprocessor_.subsample_feature_indices
    assert 1 < len(read) <= 4
    assert any(some is None for some in read) or len(set().union(*read)) == n_columns
    pipeline.save(Path("model"))
    rows = table.features[:3]
    loaded = Pipeline.load(Path("model"), device="cpu")
    np.testing.assert_array_equal(loaded.predict(rows), pipeline.predict(rows))


@pytest.mark.parametrize("variable", ["TABPFN_MODEL_CACHE_DIR", "XDG_CACHE_HOME"])
@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere it would write to the real cache")
def test_weights_that_tabpfn_has_downloaded_are_used(variable, weights, monkeypatch, tmp_path):
    monkeypatch.delenv("TABPFN_MODEL_CACHE_DIR")
    monkeypatch.setenv(variable, str(tmp_path / "elsewhere"))
    monkeypatch.setattr(tabpfn.settings.settings, "tabpfn", tabpfn.settings.TabPFNSettings())
    assert not is_on_disk("tabpfn-v2-classifier*.ckpt")
    folder = shutil.copytree(weights, tabpfn.model_loading.get_cache_dir())
    assert TabPFNClassifier(device="cpu", n_estimators=1).fit(X, LABELS).weights_.parent == folder
    assert is_on_disk("tabpfn-v2-classifier*.ckpt")


def test_a_subsample_is_recorded_and_saved_without_a_pickle(weights):
    words = f"model.base_path={weights}", "model.max_rows=30", "model.n_estimators=1", "threads=1"
    assert tabbench("run", "model=tabpfn", "dataset=iris", *words).status == 0
    details = results()["tabpfn"]["details"]
    assert (details["context_rows"], details["subsampled"]) == (30, True)
    (folder,) = Path("results").rglob("context.json")
    assert {path.suffix for path in folder.parent.iterdir()} == {".json", ".safetensors"}


@both_models
def test_a_saved_model_needs_the_same_weights_wherever_they_are(model, weights, tmp_path):
    table = make_table(make_frame(n_rows=60))
    pipeline, _ = fit(model, table, shutil.copytree(weights, "first"), "model.max_rows=20")
    pipeline.save(tmp_path / "model")
    Path("first").rename("own")
    loaded = Pipeline.load(tmp_path / "model", device="cpu")
    np.testing.assert_array_equal(loaded.predict(table.features), pipeline.predict(table.features))
    write_random_weights(model, tmp_path / "own", seed=1)
    with pytest.raises(InputError, match="not the checkpoint"):
        Pipeline.load(tmp_path / "model", device="cpu")


@pytest.mark.parametrize(
    ("model", "shape", "reason"),
    [
        (TabPFNClassifier(), (11, 2), "at most 10 classes, and this table has 11"),
        (TabPFNRegressor(), (4, 501), "at most 500 columns, and this table has 501"),
        (TabICLClassifier(), (4, 2001), "at most 2,000 columns"),
        (TabICLRegressor(version="v1"), (4, 2), "regression"),
    ],
)
def test_a_task_beyond_the_model_is_unsupported_even_without_weights(model, shape, reason):
    with pytest.raises(UnsupportedError, match=reason):
        model.fit(np.zeros(shape), np.arange(shape[0]))


def test_a_later_versions_limits_come_from_its_checkpoint(weights):
    file = weights / RELEASES["v2"].classifier.filename
    with pytest.raises(UnsupportedError, match="at most 10 classes"):
        TabPFNClassifier(version="v3", base_path=file).fit(X, np.arange(40))


def test_tabicl_takes_more_than_ten_classes(weights):
    model = TabICLClassifier(device="cpu", base_path=weights, n_estimators=1)
    assert model.fit(X, np.arange(40) % 12).predict_proba(X[:2]).shape == (2, 12)


@pytest.mark.parametrize("version", RELEASES)
def test_our_file_names_are_the_packages(version):
    loading, release = tabpfn.model_loading, RELEASES[version]
    for kind in loading.ModelType:
        source = loading._get_model_source(loading.ModelVersion(version), kind)
        ours = getattr(release, kind.value)
        assert (ours.repository, ours.filename) == (source.repo_id, source.default_filename)


def test_a_sweep_goes_on_without_weights_and_a_later_run_finds_them(weights, tmp_path):
    # In a process of its own: workers forked for an earlier test would lack our environment.
    sweep = sys.executable, "-m", "tabbench", "sweep", "model=tabpfn,dummy", "dataset=iris"
    outcome = subprocess.run(sweep, capture_output=True, text=True)
    assert (outcome.returncode, results()["dummy"]["status"]) == (1, "done")
    assert "could not be downloaded" in " ".join((outcome.stdout + outcome.stderr).split())
    error = results()["tabpfn"]["error"]
    assert RELEASES["v2"].classifier.url in error
    assert str(tmp_path / "own") in error
    shutil.copytree(weights, "own")
    tabbench("run", "model=tabpfn", "dataset=iris", "threads=1")
    assert results()["tabpfn"]["status"] == "done"


def test_weights_are_downloaded_once(weights, monkeypatch):
    asked = []

    def download(repository, filename, revision, local_dir):
        asked.append(repository)
        local_dir.mkdir()
        return shutil.copy(weights / filename, local_dir)

    monkeypatch.setattr(hub, "get_hf_file_metadata", lambda url, timeout: None)
    monkeypatch.setattr(hub, "hf_hub_download", download)
    for _ in range(2):
        TabPFNClassifier(device="cpu", n_estimators=1).fit(X, LABELS)
    assert asked == ["Prior-Labs/TabPFN-v2-clf"]


@pytest.mark.parametrize("version", [name for name in RELEASES if name != "v2"])
def test_a_later_version_is_downloaded_only_once_its_licence_is_accepted(version, monkeypatch):
    checkpoint, asked, downloads = RELEASES[version].classifier, [], []

    def refuse(hf_repo_id):
        raise tabpfn.errors.TabPFNLicenseError("Set TABPFN_TOKEN.")

    monkeypatch.setattr(hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(hub, "get_hf_file_metadata", lambda url, timeout: None)
    monkeypatch.setattr(hub, "hf_hub_download", lambda *name, **_: downloads.append(name) or "x")
    monkeypatch.setattr(tabpfn.browser_auth, "ensure_license_accepted", refuse)
    with pytest.raises(WeightsError, match=r"(?s)licence is accepted.*TABPFN_TOKEN"):
        TabPFNClassifier(version=version).fit(X, LABELS)
    assert downloads == []
    monkeypatch.setattr(tabpfn.browser_auth, "ensure_license_accepted", asked.append)
    checkpoint.locate()
    assert downloads == [(f"Prior-Labs/{name}", checkpoint.filename) for name in asked] != []


def test_weights_in_the_hubs_own_cache_are_used(weights):
    repository = Path("hub/models--jingang--TabICL").absolute()
    snapshot = shutil.copytree(weights, repository / "snapshots" / "abc")
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("abc")
    assert TabICLClassifier(device="cpu").fit(X, LABELS).weights_.parent == snapshot


@pytest.mark.parametrize("kind", [TabPFNClassifier, TabICLClassifier])
def test_a_missing_or_broken_file_is_named(kind, weights):
    whole = (weights / kind.releases["v2"].classifier.filename).read_bytes()
    Path("cut.ckpt").write_bytes(whole[:5000])
    Path("page.ckpt").write_text("<html>Sign in</html>")
    for path in ("nowhere.ckpt", ".", "cut.ckpt", "page.ckpt"):
        with pytest.raises(InputError, match=rf"{path}.*tab\w+-.*\.ckpt"):
            kind(device="cpu", base_path=path).fit(X, LABELS)


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (TabPFNClassifier(version="2.5"), "Did you mean 'v2.5'"),
        (TabPFNClassifier(n_estimators=0), "n_estimators"),
        (TabPFNClassifier(softmax_temperature=0), "softmax_temperature"),
        (TabICLClassifier(max_rows="all"), "max_rows"),
        (TabICLClassifier(norm_methods=["powr"]), "powr"),
    ],
)
def test_wrong_settings_are_named(model, named):
    with pytest.raises(InputError, match=named):
        model.fit(X, LABELS)
