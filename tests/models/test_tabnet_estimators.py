import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn import metrics
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from tabbench.models.tabnet import TabNetClassifier, TabNetPretrainer, TabNetRegressor

SMALL = {"n_steps": 2, "n_shared": 1, "n_independent": 1, "momentum": 0.3, "device_name": "cpu"}
X = np.random.default_rng(0).normal(size=(200, 4))
LABELS = np.where(X[:, 0] > 0, "yes", "no")


def test_the_default_classifier_works_on_tensors_and_fewer_rows_than_a_batch():
    x, y = torch.tensor(X), torch.tensor(np.digitize(X[:, 0], [-0.5, 0.5]) * 10)
    model = TabNetClassifier().fit(x, y, eval_set=[(x, y)], max_epochs=3)
    assert model.classes_.tolist() == [0, 10, 20]
    assert list(model.history_) == ["loss", "lr", "val_0_accuracy"]
    assert model.history_["loss"][-1] < 0.9 * model.history_["loss"][0]
    np.testing.assert_allclose(model.predict_proba(x).sum(axis=1), 1)
    assert set(model.predict(x)) <= {0, 10, 20}
    assert model.explain(x).shape == (200, 4)


def test_the_last_score_stops_training_and_the_best_weights_return():
    opposite = np.where(LABELS == "yes", "no", "yes")
    model = TabNetClassifier(**SMALL).fit(
        X,
        LABELS,
        eval_set=[(X, LABELS), (X, opposite)],
        eval_name=["train", "valid"],
        eval_metric=["auc", "balanced_accuracy", "logloss"],
        patience=2,
        batch_size=50,
    )
    history, best, proba = model.history_, model.best_epoch_, model.predict_proba(X)
    assert best == np.argmin(history["valid_logloss"]) == len(history["loss"]) - 3
    assert history["valid_logloss"][best] == pytest.approx(metrics.log_loss(opposite, proba))
    assert history["train_auc"][best] == pytest.approx(metrics.roc_auc_score(LABELS, proba[:, 1]))


def test_without_validation_all_epochs_run_and_callbacks_hear_of_them():
    events = []

    class Listener:
        def __getattr__(self, event):
            return lambda *arguments: events.append((event, *arguments[:-1]))

    model = TabNetClassifier(
        **SMALL, optimizer_params={"lr": 0.1}, scheduler_params={"step_size": 2, "gamma": 0.5}
    )
    model.fit(
        X, LABELS, max_epochs=3, patience=1, batch_size=80, drop_last=True, callbacks=[Listener()]
    )
    batches = [(f"on_batch_{edge}", i) for i in (0, 1) for edge in ("begin", "end")]
    epochs = [e for i in range(3) for e in [("on_epoch_begin", i), *batches, ("on_epoch_end", i)]]
    assert events == [("set_trainer",), ("on_train_begin",), *epochs, ("on_train_end",)]
    assert model.history_["lr"] == [0.1, 0.1, 0.05]
    assert model.best_epoch_ == 2


def test_a_callback_that_predicts_does_not_change_training():
    class Watcher:
        def set_trainer(self, model):
            self.model = model

        def on_batch_end(self, batch, logs):
            self.model.predict(X)

    watched, alone = (
        TabNetClassifier(**SMALL).fit(X, LABELS, max_epochs=1, batch_size=50, callbacks=callbacks)
        for callbacks in ([Watcher()], None)
    )
    np.testing.assert_array_equal(watched.predict_proba(X), alone.predict_proba(X))


def test_importances_find_the_two_columns_that_matter_in_the_callers_order():
    random = np.random.default_rng(0)
    x = random.normal(size=(1024, 10))
    x[:, 2] = random.integers(4, size=1024)
    y = x[:, 7] + np.array([1, -1, -1, 1])[x[:, 2].astype(int)]
    model = TabNetRegressor(**SMALL, cat_idxs=[2], cat_dims=[4], cat_emb_dim=2)
    model.fit(x, y, max_epochs=25, batch_size=128)
    assert model.score(x, y) > 0.9
    assert set(np.argsort(model.feature_importances_)[-2:]) == {2, 7}
    importance, masks = model.explain(x, return_masks=True)
    np.testing.assert_allclose(
        model.feature_importances_, importance.sum(0) / importance.sum(), 1e-4
    )
    assert {step: mask.shape for step, mask in masks.items()} == {0: x.shape, 1: x.shape}
    np.testing.assert_allclose(model.explain(x, normalize=True).sum(axis=1), 1, 1e-5)


def test_an_explanation_of_nothing_is_uniform():
    model = TabNetClassifier(**SMALL).fit(X, LABELS, max_epochs=1)
    for parameter in model.network_.parameters():
        torch.nn.init.zeros_(parameter)
    np.testing.assert_array_equal(model.explain(X, normalize=True), 0.25)


@pytest.mark.parametrize("shape", [(200,), (200, 1), (200, 3)])
def test_predictions_have_the_shape_of_the_targets(shape):
    y = np.random.default_rng(1).normal(size=shape)
    model = TabNetRegressor(**SMALL).fit(X, y, eval_set=[(X, y)], max_epochs=1)
    predicted = model.predict(X)
    assert predicted.shape == shape
    error = metrics.mean_squared_error(y, predicted)
    assert model.history_["val_0_mse"] == [pytest.approx(error)]
    assert model.compute_loss(torch.tensor(predicted), torch.tensor(y)) == pytest.approx(error)


@pytest.mark.parametrize("form", [sparse.csr_matrix, torch.tensor, pd.DataFrame])
def test_a_seed_repeats_whatever_form_the_rows_take(form):
    model = TabNetClassifier(**SMALL)
    expected = model.fit(X, LABELS, max_epochs=1).predict_proba(X)
    again = clone(model).fit(form(X), LABELS, max_epochs=1)
    np.testing.assert_array_equal(again.predict_proba(form(X)), expected)


def test_pretraining_learns_to_fill_in_cells_and_hands_on_its_encoder():
    x = X[:, :1] + 0.1 * X
    pretrainer = TabNetPretrainer(**SMALL, n_d=6)
    pretrainer.fit(x, eval_set=[x], max_epochs=20, batch_size=50, pretraining_ratio=0.3)
    assert min(pretrainer.history_["val_0_loss"]) < 0.25  # about 0.76 when guessing the mean

    frozen = TabNetClassifier(optimizer_params={"lr": 0.0}, device_name="cpu")
    frozen.fit(x, LABELS, max_epochs=1, from_unsupervised=pretrainer)
    encoders = [model.network_.encoder for model in (frozen, pretrainer)]
    torch.testing.assert_close(*(list(encoder.parameters()) for encoder in encoders))
    assert encoders[0] is not encoders[1]


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, {"eval_metric": ["mse"]}, "eval_metric must be one of auc"),
        ({}, {"eval_set": [(X, LABELS)], "eval_name": ["a", "b"]}, "eval_name"),
        ({}, {"eval_set": [(X[:, :3], LABELS)]}, "3 features"),
        ({}, {"eval_set": [(X, LABELS[:9])]}, "y has 9"),
        ({}, {"y_train": []}, "y_train"),
        ({}, {"X_train": X * np.nan}, "NaN"),
        ({}, {"batch_size": 1}, "batch_size"),
        ({}, {"from_unsupervised": TabNetPretrainer()}, "not fitted"),
        ({"cat_idxs": [4], "cat_dims": [2]}, {}, "from 0 to 3"),
        ({"cat_idxs": [0], "cat_dims": [2]}, {}, "whole numbers"),
    ],
)
def test_wrong_input_is_named(settings, arguments, message):
    with pytest.raises(ValueError, match=message):
        TabNetClassifier(**settings).fit(**{"X_train": X, "y_train": LABELS} | arguments)


def test_predicting_before_fitting_is_refused():
    with pytest.raises(NotFittedError):
        TabNetClassifier().predict(X)
