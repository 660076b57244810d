"""Bags and refits, against the same done by hand."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from helpers import make_frame, make_table, settings_for
from tabbench.data.splits import InnerFolds, Split, make_splits
from tabbench.fitting import members
from tabbench.fitting.method import fit_method, fit_recipe
from tabbench.fitting.progress import Listener
from tabbench.specs import SplitSpec
from tabbench.store.result import Ingredient
from tabbench.training.loop import Trainer
from tabbench.tuning.search import tune

TABLE = make_table(make_frame("regression", 150, "numeric"))
(SPLIT,) = make_splits(TABLE, SplitSpec())
ALL = np.union1d(SPLIT.train, SPLIT.val)
TREES = "model=lightgbm", "model.n_estimators=15", "model.min_child_samples=5"
NETWORK = "model=mlp", "model.d_layers=[8]", "trainer.max_epochs=3"


def ridge(train, rows):
    model = make_pipeline(StandardScaler(), Ridge())
    model.fit(TABLE.features.iloc[train], TABLE.target[train])
    return model.predict(TABLE.features.iloc[rows])


def on_test_rows(fitted):
    return fitted.predictor.predict(TABLE.features.iloc[SPLIT.test])


def test_a_bag_is_its_members_mean_and_is_validated_out_of_fold():
    settings = settings_for(
        "model=linear", "about.early_stopping=true", "bag.folds=3", "bag.repeats=2"
    )
    fitted = fit_method(settings, TABLE, SPLIT)
    folds = InnerFolds(TABLE, SPLIT, settings.split, settings.bag)
    expected = np.zeros(len(TABLE))
    for fold in folds:
        expected[fold.val] += ridge(fold.train, fold.val) / 2
    assert list(fitted.rows) == list(ALL)
    np.testing.assert_allclose(fitted.held_out, expected[ALL], rtol=1e-5)
    mean = np.mean([ridge(fold.train, SPLIT.test) for fold in folds], axis=0)
    np.testing.assert_allclose(on_test_rows(fitted), mean, rtol=1e-5)


@pytest.mark.parametrize("how", ["bag.folds=3", "refit=true"])
def test_a_model_with_nothing_to_stop_on_is_fitted_once_on_all_rows(how):
    fitted = fit_method(settings_for("model=linear", how), TABLE, SPLIT)
    np.testing.assert_allclose(on_test_rows(fitted), ridge(ALL, SPLIT.test), rtol=1e-5)
    assert fitted.n_seen == len(ALL)
    assert not np.allclose(fitted.held_out, ridge(ALL, fitted.rows), rtol=1e-5)


def test_forward_folds_give_the_length_of_one_fit_on_all_rows():
    table = replace(TABLE, split_key=np.arange(len(TABLE)))
    settings = settings_for(*TREES, "model.learning_rate=0.9", "bag.folds=3")
    settings = settings.updated({"split.kind": "time", "split.column": "day"})
    (split,) = make_splits(table, settings.split)
    fitted = fit_method(settings, table, split)
    assert list(fitted.rows) == list(range(60, 120))
    rounds = round(np.mean([fit.history.best_epoch for fit in fitted.fits]))
    assert fitted.predictor.model.booster.num_trees() == rounds < 15
    assert (
        fitted.predictor.model.booster.dump_model()["tree_info"][0]["tree_structure"][
            "internal_count"
        ]
        == 120
    )


@pytest.mark.parametrize(
    ("model", "count"),
    [("xgboost", lambda b: b.num_boosted_rounds()), ("catboost", lambda b: b.tree_count_)],
)
def test_a_refitted_booster_has_the_known_rounds_whatever_its_patience(model, count):
    pytest.importorskip(model)
    settings = settings_for(f"model={model}", "trainer.patience=1")
    recipe = [(settings, Ingredient(epochs=7, rows=96))]
    predictor, *_ = fit_recipe(recipe, TABLE, SPLIT, Listener())
    assert count(predictor.model.booster) == 7


def test_a_refitted_network_stops_at_the_known_epoch_of_its_whole_schedule(monkeypatch):
    trainers, fit = [], Trainer.fit
    monkeypatch.setattr(Trainer, "fit", lambda self, *a: trainers.append(self) or fit(self, *a))
    table = make_table(make_frame("regression", 600, "numeric"))
    settings = settings_for(*NETWORK, "trainer.max_epochs=10", "trainer.patience=1")
    everything = Split("holdout", 0, np.arange(500), np.arange(500, 600), np.arange(0))
    fit_recipe([(settings, Ingredient(epochs=4, rows=400))], table, everything, Listener())
    (trainer,) = trainers
    assert (trainer.epoch, trainer.progress, len(trainer.train)) == (4, 0.4, 600)
    assert trainer.recipe.batch_size == 16  # as on 400 rows; 600 would give 32


def test_test_rows_change_no_held_out_prediction_weight_or_trial():
    features, target = TABLE.features.copy(), TABLE.target.copy()
    features.iloc[SPLIT.test, 0], target[SPLIT.test] = 1e6, -1
    settings = settings_for(*TREES, "bag.folds=3", "tune.trials=5", "tune.ensemble=true")
    outcomes = []
    for table in TABLE, replace(TABLE, features=features, target=target):
        tuned = tune(settings, table, SPLIT)
        fitted = tuned.fit(table, SPLIT, Listener())
        trials = [(trial.state, trial.val_score) for trial in tuned.trials]
        outcomes.append([trials, tuned.weights, list(fitted.held_out), list(on_test_rows(fitted))])
    assert outcomes[0] == outcomes[1]


class Killer(Listener):
    def __init__(self, epochs):
        self.left = epochs

    def epoch(self, epoch, score):
        self.left -= 1
        if not self.left:
            raise KeyboardInterrupt


@pytest.mark.parametrize(("model", "epochs"), [(TREES, 15), (NETWORK, 3)], ids=["trees", "network"])
def test_a_bag_stopped_at_seeded_points_ends_as_an_undisturbed_one(model, epochs, monkeypatch):
    settings = settings_for(*model, "bag.folds=4")
    whole = fit_method(settings, TABLE, SPLIT)
    fits, fit = [], members.fit_pipeline
    monkeypatch.setattr(members, "fit_pipeline", lambda *a: fits.append(1) or fit(*a))
    for point in np.random.default_rng(0).integers(1, 4 * epochs + 1, size=3):
        with pytest.raises(KeyboardInterrupt):
            fit_method(settings, TABLE, SPLIT, Killer(point), keep_in=Path("kept"))
        fits.clear()
        resumed = fit_method(settings, TABLE, SPLIT, keep_in=Path("kept"))
        assert len(fits) == 4 - (point - 1) // epochs
        np.testing.assert_array_equal(resumed.held_out, whole.held_out)
        np.testing.assert_array_equal(on_test_rows(resumed), on_test_rows(whole))
        assert resumed.recipe == whole.recipe
        shutil.rmtree("kept")


def test_a_damaged_member_is_fitted_again():
    settings = settings_for(*TREES, "bag.folds=2")
    whole = fit_method(settings, TABLE, SPLIT, keep_in=Path("kept"))
    next(Path("kept").glob("*/1/held_out.npy")).write_bytes(b"")
    again = fit_method(settings, TABLE, SPLIT, keep_in=Path("kept"))
    np.testing.assert_array_equal(again.held_out, whole.held_out)
