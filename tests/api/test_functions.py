import subprocess
import sys
from pathlib import Path

import hydra
import numpy as np
import pytest
from hydra.core.global_hydra import GlobalHydra

import tabbench
from helpers import make_frame, only_run
from helpers import tabbench as command
from tabbench.errors import InputError, TabbenchError, UnsupportedError


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, tabbench; print({'numpy', 'hydra', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_frame_a_file_and_the_command_make_one_and_the_same_run():
    frame = make_frame(n_rows=80)
    frame.to_parquet("made up.parquet")
    folders = {
        tabbench.run("linear", frame, "y", settings={"model.alpha": 3.0}).folder,
        tabbench.run("linear", frame.iloc[:, :-1], frame["y"], **{"model.alpha": 3.0}).folder,
        tabbench.run("linear", Path("made up.parquet"), "y", **{"model.alpha": 3.0}).folder,
    }
    words = "dataset.path=made up.parquet", "dataset.target=y", "model.alpha=3.0"
    assert command("run", "model=linear", *words).status == 0
    assert folders == {only_run()}


def test_scores_are_averaged_over_folds_and_reach_the_leaderboard():
    runs = tabbench.run("linear", "wine", split="cv", settings={"split.folds": 3})
    tabbench.run("dummy", "wine", split="cv", settings={"split.folds": 3})
    losses = [result.scores["test"]["log_loss"] for result in runs.results.values()]
    board = tabbench.leaderboard()
    assert len(losses) == 3
    assert list(board["model"]) == ["linear", "dummy"]
    assert board["wine/log_loss"][0] == pytest.approx(np.mean(losses))
    assert runs.scores["test"]["log_loss"] == pytest.approx(np.mean(losses))


def test_nothing_is_printed_unless_asked(capfd):
    frame = make_frame(n_rows=60).assign(constant=1)
    tabbench.load(tabbench.run("lightgbm", frame, "y")).predict(frame)
    tabbench.run("linear", frame, "y", trainer={"lr": 0.1})  # draws a notice on the command line
    tabbench.leaderboard()
    assert capfd.readouterr().out == ""
    tabbench.run("lightgbm", frame, "y", seed=1, verbose=True)
    assert "epoch 1:" in capfd.readouterr().out


def test_the_callers_hydra_is_left_as_it_was():
    tabbench.run("dummy", "iris")
    assert not GlobalHydra.instance().is_initialized()
    Path("own.yaml").write_text("answer: 42")
    with hydra.initialize_config_dir(str(Path.cwd()), version_base="1.2"):
        tabbench.run("linear", "iris")
        assert hydra.compose("own") == {"answer": 42}
        assert str(hydra.version.getbase()) == "1.2"


@pytest.mark.parametrize(
    "labels", [("no", "yes"), (-1, 10), (0.5, 2.0), (False, True), ("01", "1x"), ("0.50", "1")]
)
def test_a_loaded_model_answers_in_the_callers_labels(labels):
    frame = make_frame(n_rows=200).set_axis(range(500, 700))
    frame["y"] = [labels[label == "yes"] for label in frame["y"]]
    model = tabbench.load(tabbench.run("linear", frame, "y"))
    assert tuple(model.classes) == labels
    assert (model.predict(frame) == frame["y"]).mean() > 0.9
    assert model.predict_proba(frame.head(0)).shape == (0, 2)
    assert model.predictions(frame).index.equals(frame.index)


def test_the_model_folder_alone_predicts():
    frame = make_frame("regression", 60)
    runs = tabbench.run("linear", frame, "y")
    expected = tabbench.load(runs).predict(frame)
    alone = (runs.folder / "model").rename("alone")
    np.testing.assert_array_equal(tabbench.load(alone).predict(frame), expected)


def test_what_goes_wrong_is_raised():
    frame = make_frame("regression", 60)
    with pytest.raises(InputError, match="Did you mean 'wine'"):
        tabbench.run("linear", "wime")
    with pytest.raises(InputError, match="seeds"):
        tabbench.run("linear", "wine", sedes=2)
    with pytest.raises(InputError, match="target"):
        tabbench.run("linear", frame)
    with pytest.raises(InputError, match="tabbench sweep"):
        tabbench.run("linear", "wine", cluster="slurm")
    with pytest.raises(UnsupportedError, match="regression"):
        tabbench.run("protogate", frame, "y")
    with pytest.raises(TabbenchError, match="diverged"):
        tabbench.run("mlp", frame, "y", trainer={"lr": 1e30})


def test_a_target_given_by_its_values_is_not_also_a_feature():
    frame = make_frame(n_rows=50)
    targets = "y", frame["y"], frame[["y"]]
    assert {tabbench.run("dummy", frame, y).folder for y in targets} == {only_run()}


def test_rows_and_targets_of_the_wrong_shape_are_explained():
    frame = make_frame(n_rows=50)
    for dataset, target, cause in [
        (frame.to_numpy(), frame["y"], "cannot be a ndarray"),
        ("wine", frame["y"], "name of a column"),
        (frame, frame[["a", "y"]], "one value for each row"),
        (frame.drop(columns="y"), frame["y"][::-1], "another order"),
    ]:
        with pytest.raises(InputError, match=cause):
            tabbench.run("dummy", dataset, target)
    with pytest.raises(InputError, match="DataFrame with the columns 'a'"):
        tabbench.load(tabbench.run("dummy", frame, "y")).predict(frame.to_numpy())
    with pytest.raises(InputError, match="does not suit a TabbenchRegressor"):
        tabbench.TabbenchRegressor(settings={"dataset.task": "binary"}).fit(frame, frame["a"] > 0)
