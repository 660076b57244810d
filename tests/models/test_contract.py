"""What every model config must do. A new YAML file in configs/model/ is tested with no edit.

A model that is slow on these small tables can have a file `reduced/NAME.yaml` beside this one,
with dotted settings such as `model.n_trees: 32`. Its defaults are then only trained for an epoch.
"""

import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import yaml

from helpers import CATALOG, make_frame, make_reviews, make_table, settings_for
from random_weights import PRETRAINED, default_release, shrink_kumo, write_random_weights
from tabbench.data.splits import make_splits
from tabbench.data.table import Fold
from tabbench.errors import UnsupportedError
from tabbench.fitting.pipeline import Pipeline, fit_pipeline
from tabbench.models.loading.factory import is_installed
from tabbench.specs import SplitSpec
from tabbench.stats.metrics import METRICS

MODELS = list(CATALOG.options("model"))
# A `_paper` config is its parent's class at a larger size, so one epoch is its only test.
CLASSES = [name for name in MODELS if not name.endswith("_paper")]
TASKS = ["binary", "multiclass", "regression"]
REDUCED = {
    path.stem: yaml.safe_load(path.read_text())
    for path in Path(__file__).with_name("reduced").glob("*.yaml")
}


@cache
def settings_of(model):
    settings = settings_for(f"model={model}", "device=cpu", "threads=1")
    if not is_installed(settings.about):
        pytest.skip(f"needs {settings.about.requires}")
    return settings


@pytest.fixture(scope="module")
def random_weights(tmp_path_factory):
    return cache(lambda model: write_random_weights(model, tmp_path_factory.mktemp(model)))


@pytest.fixture(autouse=True)
def weights_on_disk(request, model, random_weights, monkeypatch):
    """No pretrained model gets to download. Only a test of accuracy needs the real weights."""
    name = model.removesuffix("_paper")
    if name not in PRETRAINED:
        return
    settings_of(model)
    release = default_release(name)
    if request.function is not test_clearly_beats_dummy:
        if name == "kumo":
            shrink_kumo(monkeypatch)
        monkeypatch.setenv("TABBENCH_WEIGHTS", str(random_weights(name)))
    elif not (release.classifier.on_this_machine() and release.regressor.on_this_machine()):
        pytest.skip(f"needs the real weights of {name}")


def fit(model, table, epochs=2, seed=0, changes=None):
    changes = REDUCED.get(model, {}) if changes is None else changes
    settings = settings_of(model).updated(changes | {"trainer.max_epochs": epochs, "seed": seed})
    is_pretrained = model.removesuffix("_paper") in PRETRAINED
    grows_trees = "n_estimators" in settings.model and settings.about.trainer_keys is not None
    if grows_trees and not is_pretrained:
        settings = settings.updated({"model.n_estimators": 10 * epochs})
    if "max_rounds" in settings.model:
        settings = settings.updated({"model.max_rounds": 2 * epochs})
    (split,) = make_splits(table, SplitSpec())
    return fit_pipeline(settings, table, split, report=lambda epoch, score: None).pipeline, split


def error_on(rows, pipeline, table):
    metric = METRICS["rmse" if table.task == "regression" else "accuracy"]
    return metric.error(metric(table.target[rows], pipeline.predict(table.features.iloc[rows])))


def assert_sound(predictions, table, n_rows):
    assert predictions.shape == ((n_rows, len(table.classes)) if table.classes else (n_rows,))
    assert np.isfinite(predictions).all()
    if table.classes:
        assert predictions.min() >= 0
        np.testing.assert_allclose(predictions.sum(axis=1), 1)


@pytest.mark.parametrize("model", [n for n in MODELS if n not in CLASSES or n in REDUCED])
def test_trains_at_full_size(model):
    table = make_table(make_frame(n_rows=60))
    pipeline, _ = fit(model, table, epochs=1, changes={})
    assert_sound(pipeline.predict(table.features), table, 60)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("model", [name for name in CLASSES if name != "dummy"])
def test_clearly_beats_dummy(model, task):
    table = make_table(make_frame(task, gaps=0.02))
    if task not in settings_of(model).about.tasks:
        with pytest.raises(UnsupportedError, match=task):
            fit(model, table)
        return
    dummy, split = fit("dummy", table)
    for epochs in (3, 12, 48, 200):  # only as much training as it takes
        pipeline, _ = fit(model, table, epochs)
        if error_on(split.val, pipeline, table) < 0.5 * error_on(split.val, dummy, table):
            break
    assert error_on(split.test, pipeline, table) < 0.7 * error_on(split.test, dummy, table)


@pytest.mark.parametrize("model", CLASSES)
def test_a_seed_repeats_whatever_ran_before(model):
    table = make_table(make_frame(n_rows=100))
    first, other, again = (
        fit(model, table, seed=seed)[0].predict(table.features) for seed in (0, 1, 0)
    )
    np.testing.assert_array_equal(first, again)
    if model not in ("dummy", "linear", "knn"):
        assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("columns", "task"),
    [("numeric", "regression"), ("categorical", "multiclass"), ("mixed", "binary")],
)
@pytest.mark.parametrize("model", CLASSES)
def test_takes_gaps_and_unseen_categories_and_survives_saving(model, columns, task, tmp_path):
    task = task if task in settings_of(model).about.tasks else "binary"
    # Only the mixed table has gaps in training: the others first meet them in new rows.
    frame = make_frame(task, 100, columns, gaps=0.1 * (columns == "mixed"))
    unseen = make_frame(task, 40, columns, gaps=0.3, seed=1).replace("red", "pink")
    if columns == "mixed":
        frame["review"], unseen["review"] = (
            make_reviews(100)["review"],
            make_reviews(30, 1)["review"],
        )
    table, new = make_table(frame), make_table(unseen)
    changes = REDUCED.get(model, {}) | {"preprocess.text_dimensions": 2}
    pipeline, _ = fit(model, table, changes=changes)
    predictions = pipeline.predict(new.features)
    assert_sound(predictions, table, len(new))
    np.testing.assert_allclose(pipeline.predict(new.features[:1]), predictions[:1], 1e-4, 1e-5)

    pipeline.save(tmp_path / "model")
    loaded = Pipeline.load(tmp_path / "model", device="cpu")
    np.testing.assert_array_equal(loaded.predict(new.features), predictions)
    if columns == "mixed":  # as scikit-learn's searches and users' own caches do to an estimator
        copied = pickle.loads(pickle.dumps(pipeline))
        np.testing.assert_array_equal(copied.predict(new.features), predictions)


@pytest.mark.parametrize("model", CLASSES)
def test_takes_a_class_that_training_lacks(model):
    frame = make_frame("multiclass", 60)
    frame.loc[45, "y"], frame.loc[55, "y"] = "in validation only", "in test only"
    fold = Fold(train=np.arange(33), val=np.arange(33, 50), test=np.arange(50, 60))
    table = make_table(frame, (fold,))
    assert_sound(fit(model, table)[0].predict(table.features), table, 60)


@pytest.mark.parametrize("model", CLASSES)
def test_test_rows_change_no_validation_prediction(model):
    frame = make_frame("multiclass", 100, gaps=0.05)
    fold = Fold(train=np.arange(80), test=np.arange(80, 100))
    tampered = frame.copy()
    tampered.loc[80:, ["a", "b"]] *= -1000
    tampered.loc[80:, "colour"] = "amber"
    tampered.loc[80:, "y"] = ["high", "a new class"] * 10

    def validation_predictions(frame):
        table = make_table(frame, (fold,))
        pipeline, split = fit(model, table)
        proba = pipeline.predict(table.features.iloc[split.val])
        return proba[:, [table.classes.index(label) for label in ("low", "middle", "high")]]

    np.testing.assert_array_equal(validation_predictions(frame), validation_predictions(tampered))
