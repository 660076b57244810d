import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from helpers import make_frame, only_run, tabbench


def train(frame, *overrides, model="linear"):
    frame.to_csv("train.csv", index=False)
    outcome = tabbench(
        "run", f"model={model}", "dataset.path=train.csv", "dataset.target=y", *overrides
    )
    assert outcome.status == 0, outcome.err
    return only_run()


def predict(run, frame, *words, **saving):
    frame.to_csv("new.csv", index=False, **saving)
    outcome = tabbench("predict", run, "new.csv", "--out", "out.csv", *words)
    assert outcome.status == 0, outcome.err
    return pd.read_csv("out.csv", dtype={"id": str})


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize("model", ["mlp", "lightgbm", "random_forest"])
def test_a_moved_run_reproduces_its_stored_predictions(model, task):
    frame = make_frame(task, 150, gaps=0.05)
    frame.loc[[3, 40], "y"] = None
    run = Path(shutil.move(train(frame, "trainer.patience=2", model=model), "elsewhere"))
    Path("train.csv").unlink()
    stored = pd.read_parquet(run / "predictions.parquet").query("part == 'test'")
    pd.testing.assert_frame_equal(
        predict(run, frame).loc[stored["row"]].reset_index(drop=True),
        stored.drop(columns=["row", "part", "target"]).reset_index(drop=True),
        check_dtype=False,
        atol=1e-6,
    )


def test_order_extra_columns_and_the_way_of_saving_change_nothing():
    frame = make_frame(n_rows=100)
    run = train(frame)
    other = frame.drop(columns="y").iloc[:, ::-1].assign(remark="x")
    pd.testing.assert_frame_equal(
        predict(run, other, sep=";", decimal=",", encoding="utf-16"), predict(run, frame)
    )


def test_columns_keep_their_training_types_whatever_the_new_file_suggests():
    codes = {"red": "01", "blue": "1", "green": "2", "grey": "x"}
    frame = make_frame(n_rows=100).replace(codes)
    run, numeric_looking = train(frame), frame["colour"] != "x"
    expected = predict(run, frame)[numeric_looking].reset_index(drop=True)
    pd.testing.assert_frame_equal(predict(run, frame[numeric_looking]), expected)


def test_every_row_gets_a_prediction_in_its_place():
    frame = make_frame("regression", 100)
    run, new = train(frame), frame.drop(columns="y").head(4).copy()
    new.loc[1] = np.nan
    new.loc[2, "colour"] = "never seen"
    predictions = predict(run, new)["prediction"]
    assert np.isfinite(predictions).tolist() == [True] * 4
    np.testing.assert_allclose(predictions[[0, 3]], predict(run, frame)["prediction"][[0, 3]])


def test_a_kept_column_is_copied_as_written():
    frame = make_frame(n_rows=50)
    out = predict(train(frame), frame.head(2).assign(id=["007", "010"]), "--keep", "ID")
    assert list(out) == ["id", "prediction", "proba_no", "proba_yes"]
    assert list(out["id"]) == ["007", "010"]


def test_an_ambiguous_file_is_settled_by_the_key_that_the_message_names():
    frame = make_frame("regression", 50)
    run, new = train(frame), frame.head(1).assign(a=1.234, b=2.345, noise=3.456)
    new.to_csv("new.csv", index=False, sep=";", decimal=",")
    assert "dataset.decimal" in tabbench("predict", run, "new.csv").err
    settled = predict(run, new, "dataset.decimal=comma", sep=";", decimal=",")
    pd.testing.assert_frame_equal(settled, predict(run, new))


def test_a_label_that_looks_like_a_formula_stays_text():
    frame = make_frame(n_rows=50).replace("yes", "=1+1")
    run = train(frame)
    assert set(predict(run, frame)["prediction"]) == {"'=1+1", "no"}
    assert tabbench("predict", run, "new.csv", "--out", "out.parquet").status == 0
    assert set(pd.read_parquet("out.parquet")["prediction"]) == {"=1+1", "no"}


def test_without_out_the_predictions_go_to_standard_output():
    frame = make_frame(n_rows=50)
    run = train(frame)
    predict(run, frame)
    assert tabbench("predict", run, "new.csv").out == Path("out.csv").read_text()


def test_wrong_input_is_named_and_destroys_nothing():
    frame = make_frame(n_rows=50)
    run = train(frame)
    frame.drop(columns=["a", "shape"]).to_csv("new.csv", index=False)
    Path("empty").mkdir()
    before = Path("train.csv").read_bytes()
    for words, cause in [
        ([run, "new.csv"], "lacks the columns 'a', 'shape'"),
        ([run, "train.csv", "--out", "train.csv"], "train.csv is already read"),
        ([run, "train.csv", "--out", run / "predictions.parquet"], "is part of a stored run"),
        ([run, "train.csv", "--out", "out.xlsx"], "cannot write .xlsx"),
        ([run, "train.csv", "dataset.rows=1"], "no such setting"),
        ([run, "absent.csv"], "absent.csv"),
        ([run, "train.csv", "--device", "gpu"], "device=gpu"),
        ([run, "train.csv", "seed=1"], "only `dataset` keys"),
        (["empty", "train.csv"], "holds no finished run"),
    ]:
        outcome = tabbench("predict", *words)
        assert (outcome.status, cause in outcome.err) == (2, True), outcome.err
    assert Path("train.csv").read_bytes() == before


def test_the_command_that_an_unsaved_run_names_saves_it(monkeypatch):
    frame = make_frame(n_rows=50)
    run = train(frame, "save_model=false").resolve()
    Path("other").mkdir()
    monkeypatch.chdir("other")
    outcome = tabbench("predict", run, "../train.csv")
    assert outcome.status == 2
    assert tabbench(*shlex.split(outcome.err.splitlines()[-1])[1:]).status == 0
    assert len(predict(run, frame)) == 50


@pytest.mark.parametrize(
    "name", ["pipeline.json", "preprocess.safetensors", "estimator.safetensors"]
)
def test_a_damaged_model_gets_a_message(name):
    run = train(make_frame(n_rows=50))
    (run / "model" / name).write_bytes(b"{")
    outcome = tabbench("predict", run, "train.csv")
    assert outcome.status == 1
    assert f"Could not load the model in {run / 'model'}" in outcome.err


def test_a_class_named_by_the_files_is_not_imported_unasked(monkeypatch):
    run = train(make_frame(n_rows=50))
    Path("planted.py").write_text("open('was_run', 'w').close()")
    monkeypatch.syspath_prepend(Path.cwd())
    path = run / "model" / "pipeline.json"
    manifest = json.loads(path.read_text())
    manifest["settings"]["model"]["_target_"] = "planted.Net"
    path.write_text(json.dumps(manifest))
    outcome = tabbench("predict", run, "train.csv", "--trust", "plant")
    assert (outcome.status, "--trust planted" in outcome.err) == (2, True)
    assert not Path("was_run").exists()


def test_a_foreign_class_inside_an_estimator_file_is_refused():
    import skops.io

    run = train(make_frame(n_rows=50))
    (run / "model" / "estimator.safetensors").unlink()
    skops.io.dump(shlex.split, run / "model" / "estimator.skops")
    (run / "model" / "checksums.json").unlink()  # they catch accidents, not whoever plants a file
    outcome = tabbench("predict", run, "train.csv")
    assert (outcome.status, "--trust shlex" in outcome.err) == (2, True)


def test_predict_does_not_import_hydra():
    run = train(make_frame(n_rows=50))
    code = "import sys; from tabbench.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    shown = subprocess.check_output([sys.executable, "-c", code, "predict", run, "train.csv"])
    assert shown.startswith(b"prediction")
    assert not {b"hydra", b"omegaconf", b"skops"} & set(shown.split())
