"""Budgets, resuming, failures and what is stored."""

import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import optuna
import pandas as pd
import pytest
from submitit.core.utils import UncompletedJobError

from helpers import make_frame, make_table, settings_for, tabbench
from tabbench.data.splits import make_splits
from tabbench.errors import InputError
from tabbench.fitting import preparing
from tabbench.fitting.pipeline import fit_pipeline
from tabbench.specs import SplitSpec
from tabbench.store.runs import RunStore
from tabbench.store.study import Study
from tabbench.tuning import trial as trial_module
from tabbench.tuning.search import tune

TOY = Path(__file__).parent / "toy"


def study_folder(results="results"):
    (folder,) = Path(results, "studies").iterdir()
    return folder


def trials(results="results"):
    return pd.read_csv(study_folder(results) / "trials.csv")


def outcomes(results="results"):
    return trials(results).drop(columns="seconds").to_csv()


def results_by_label():
    return {result.label: result for _, result in RunStore("results").results()}


def fail_with(error, when=lambda arguments: True):
    def hook(arguments, epoch):
        if when(arguments):
            raise error

    return hook


def test_finds_the_optimum_and_stores_the_search(tune_toy, toy):
    assert tune_toy("tune.trials=25").status == 0
    table, result = trials(), results_by_label()["toy (tuned, 25)"]
    assert list(table) == ["trial", "state", "val_score", "seconds", "error", "model.x"]
    assert list(table["trial"]) == list(range(25))
    assert table["model.x"][0] == 0.1
    assert set(table["state"]) == {"complete", "pruned"}
    best = table.loc[table["val_score"].idxmin()]
    assert best["model.x"] == pytest.approx(0.7, abs=0.03)
    assert len(toy.fits) == 25  # the winner is not fitted again
    assert result.scores["val"]["rmse"] == best["val_score"]
    assert result.trials == 25
    assert result.seconds.tune == pytest.approx(table["seconds"].sum())
    assert result.details == {
        "study": study_folder().name,
        "best_trial": best["trial"],
        "best_settings": {"model.x": best["model.x"]},
        "setting_importance": {"model.x": 1.0},
    }


def test_optuna_reads_the_journal(tune_toy):
    tune_toy("tune.trials=4")
    backend = optuna.storages.journal.JournalFileBackend(str(study_folder() / "journal.log"))
    study = optuna.load_study(study_name=None, storage=optuna.storages.JournalStorage(backend))
    assert [trial.value for trial in study.trials] == list(trials()["val_score"])


def test_seeds_share_a_study_and_folds_do_not(tune_toy, toy):
    tune_toy("tune.trials=3", "seed=5", "seeds=2", "split=cv", "split.folds=2")
    assert [fit["seed"] for fit in toy.fits] == [0, 0, 0, 5, 6] * 2
    assert len(list(Path("results/studies").iterdir())) == 2


@pytest.mark.parametrize("sampler", ["tpe", "random"])
def test_the_budget_is_a_total(tune_toy, toy, sampler):
    tune_toy("tune.trials=12", f"tune.sampler={sampler}")
    toy.fits.clear()
    tune_toy("tune.trials=16", f"tune.sampler={sampler}")
    assert len(toy.fits) == 4 + 1
    assert trials()["model.x"].is_unique
    tune_toy("tune.trials=16", f"tune.sampler={sampler}", "results_dir=at_once")
    assert outcomes() == outcomes("at_once")


def test_a_small_budget_ignores_later_trials(tune_toy, toy):
    tune_toy("tune.trials=15")
    toy.fits.clear()
    tune_toy("tune.trials=2")
    small, scores = results_by_label()["toy (tuned, 2)"], trials()["val_score"]
    assert len(toy.fits) == 1
    assert small.trials == 2
    assert small.scores["val"]["rmse"] == scores[:2].min() > scores.min()


def test_a_small_space_is_tried_once_over(tune_toy):
    assert tune_toy("space=four_points", "tune.trials=30").status == 0
    points = sorted(zip(trials()["model.x"][1:], trials()["model.idle"][1:], strict=True))
    assert points == [(0.2, "1"), (0.2, "2"), (0.6, "1"), (0.6, "2")]
    assert results_by_label()["toy[space=four_points] (tuned, 30)"].trials == 5


@pytest.fixture
def second_per_epoch(toy, monkeypatch):
    """A clock for trials on which each epoch takes a second, and nothing else any time."""

    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

    clock = Clock()
    monkeypatch.setattr(trial_module, "time", clock)
    toy.before_epoch = lambda *_: setattr(clock, "now", clock.now + 1)
    return clock


def test_a_time_budget_cuts_a_trial_off_and_is_spent_once(tune_toy, toy, second_per_epoch):
    tune_toy("tune.time_limit=70", "tune.prune=false", "seeds=2")
    assert second_per_epoch.now == 71 + 20  # the search, then a fit for the other seed
    result = results_by_label()["toy (tuned, 70 s, unpruned)"]
    assert (result.trials, result.seconds.tune, len(trials())) == (3, 70, 3)

    tune_toy("tune.time_limit=100", "tune.prune=false")
    assert list(trials()["seconds"]) == [20] * 5
    toy.fits.clear()
    for budget in ["tune.time_limit=45"], ["tune.time_limit=45", "tune.trials=1"]:
        tune_toy(*budget, "tune.prune=false")
    assert len(toy.fits) == 2
    spent = {label: (r.trials, r.seconds.tune) for label, r in results_by_label().items()}
    assert spent["toy (tuned, 45 s, unpruned)"] == (2, 45)
    assert spent["toy (tuned, 1, 45 s, unpruned)"] == (1, 20)


def test_the_defaults_are_tried_however_short_the_time(tune_toy, second_per_epoch):
    assert tune_toy("tune.time_limit=1").status == 0
    assert list(trials()["state"]) == ["complete"]


@pytest.mark.parametrize("error", [RuntimeError("too wide"), InputError("too wide")])
def test_a_crashed_trial_is_a_failure_with_its_reason(tune_toy, toy, error):
    toy.before_epoch = fail_with(error, when=lambda arguments: arguments["x"] > 0.5)
    assert tune_toy("tune.trials=10").status == 0
    table = trials()
    failed = table[table["state"] == "failed"]
    assert list(failed.index) == list(table.index[table["model.x"] > 0.5]) != []
    assert failed["val_score"].isna().all()
    assert failed["error"].str.contains("too wide").all()
    assert results_by_label()["toy (tuned, 10)"].details["best_settings"]["model.x"] <= 0.5


def test_a_study_of_failures_is_a_failed_run_and_is_retried(tune_toy, toy):
    toy.before_epoch = fail_with(RuntimeError("no memory"))
    assert tune_toy("tune.trials=3").status == 1
    result = results_by_label()["toy (tuned, 3)"]
    assert (result.status, result.scores) == ("failed", {})
    assert "All 3 tuning trials failed" in result.error
    assert "RuntimeError: no memory" in result.error
    assert list(trials()["state"]) == ["failed"] * 3

    toy.before_epoch = lambda *_: None
    assert tune_toy("tune.trials=3").status == 0
    assert "failed" not in set(trials()["state"])


def test_wrong_fixed_settings_and_unsupported_tasks_are_not_trials(tune_toy, toy):
    assert tune_toy("about.tasks=[binary]").status == 0
    assert results_by_label()["toy (tuned, 50)"].status == "unsupported"
    toy.before_epoch = fail_with(InputError("idle is wrong"))
    outcome = tune_toy("model.idle=3")
    assert (outcome.status, len(toy.fits)) == (2, 1)
    assert "idle is wrong" in outcome.err


@pytest.mark.parametrize("error", [KeyboardInterrupt(), SystemExit(1), UncompletedJobError("up")])
def test_an_interruption_is_never_a_trials_failure(tune_toy, toy, error):
    toy.before_epoch = fail_with(error, when=lambda _: len(toy.fits) > 2)
    for _ in range(4):
        try:
            assert tune_toy("tune.trials=4").status != 0
        except UncompletedJobError:
            assert isinstance(error, UncompletedJobError)
    assert (len(trials()), results_by_label()) == (2, {})
    toy.before_epoch = lambda *_: None
    tune_toy("tune.trials=4")
    tune_toy("tune.trials=4", "results_dir=undisturbed")
    assert outcomes() == outcomes("undisturbed")


@pytest.mark.parametrize("requeued", [False, True])
def test_a_trial_that_keeps_killing_its_process_is_given_up(tune_toy, toy, monkeypatch, requeued):
    if requeued:
        monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    tune_toy("tune.trials=1")
    journal, at_death = study_folder() / "journal.log", []

    def die(arguments, epoch):
        at_death.append(journal.read_bytes())
        raise KeyboardInterrupt

    toy.before_epoch = die
    for _ in range(3):
        tune_toy("tune.trials=3")
        journal.write_bytes(at_death[-1])
    toy.before_epoch = lambda *_: None
    assert tune_toy("tune.trials=3").status == 0
    assert list(trials()["state"] == "failed") == [False, not requeued, False]
    assert requeued or "died in all 3 attempts" in trials()["error"][1]


def test_a_journal_cut_at_any_byte_resumes_to_the_same_study(tune_toy):
    tune_toy("tune.trials=3", "results_dir=whole")
    whole = (study_folder("whole") / "journal.log").read_bytes()
    for size in [0, 9, whole.index(b"\n") + 1, len(whole) // 2, len(whole) - 1]:
        folder = Path("results/studies", study_folder("whole").name)
        folder.mkdir(parents=True)
        (folder / "journal.log").write_bytes(whole[:size])
        (folder / "journal.log.lock").touch()
        assert tune_toy("tune.trials=3").status == 0
        assert outcomes() == outcomes("whole")
        assert len(Study(folder).trials) == 3
        shutil.rmtree("results")


@pytest.mark.parametrize(
    ("line", "is_last"),
    [(b"\0\0\0\n", True), (b"[1]\n", False), (b'{"op_code": 99}\n', False), (b"\xff\n", False)],
)
def test_a_corrupt_journal_is_named(tune_toy, line, is_last):
    tune_toy("tune.trials=2")
    journal = study_folder() / "journal.log"
    lines = journal.read_bytes().splitlines(keepends=True)
    lines.insert(len(lines) if is_last else 2, line)
    journal.write_bytes(b"".join(lines))
    outcome = tune_toy("tune.trials=3")
    assert outcome.status == 1
    assert f"{journal} is corrupt" in outcome.err


def toy_settings(*overrides):
    settings = settings_for("model=dummy", *overrides)
    model = {"_target_": "tuning_toy.Toy", "x": 0.1, "epochs": 20}
    space = {"model": {"x": {"type": "uniform", "low": 0, "high": 1}}}
    return settings.updated({"model": model, "space": space})


@pytest.fixture
def fold():
    table = make_table(make_frame("regression", 200))
    return table, make_splits(table, SplitSpec())[0]


def test_two_jobs_share_one_study(toy, fold):
    toy.before_epoch = lambda *_: time.sleep(0)  # lets the other thread in
    settings = toy_settings("tune.trials=6")
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: tune(settings, *fold, folder=Path("study")), range(2))
    assert len(toy.fits) == len(Study(Path("study")).trials) == 6
    assert first == second


def test_a_table_in_memory_is_tuned_without_touching_the_disk(toy, fold):
    tuned = tune(toy_settings("tune.trials=5"), *fold)
    assert tuned.settings.model["x"] == min(toy.fits, key=lambda fit: abs(fit["x"] - 0.7))["x"]
    assert not tuned.settings.tune.enabled
    assert not list(Path().iterdir())


def test_test_rows_change_no_trial(fold):
    table, split = fold
    features, target = table.features.copy(), table.target.copy()
    features.iloc[split.test, 0], target[split.test] = 1e6, -1
    settings = settings_for("model=linear", "tune.trials=4")
    clean, tampered = (
        [(trial.settings, trial.val_score) for trial in tune(settings, version, split).trials]
        for version in (table, replace(table, features=features, target=target))
    )
    assert clean == tampered


def test_each_preprocessing_is_done_once(toy, fold, monkeypatch):
    prepare = Mock(wraps=preparing.prepare)
    monkeypatch.setattr(preparing, "prepare", prepare)
    scaling = {"scaling": {"type": "choice", "values": ["standard", "none"]}}
    tune(toy_settings("tune.trials=8").updated({"space.preprocess": scaling}), *fold)
    assert sorted(call.args[2].scaling for call in prepare.call_args_list) == ["none", "standard"]


@pytest.mark.parametrize(
    "model",
    [("model=lightgbm", "model.n_estimators=150"), ("model=mlp", "trainer.max_epochs=12")],
    ids=["booster", "network"],
)
def test_real_models_are_pruned_and_their_winner_repeats(model):
    table = make_table(make_frame("binary", 300))
    (split,) = make_splits(table, SplitSpec())
    tuned = tune(settings_for(*model, "metric=brier", "tune.trials=16"), table, split)
    assert {trial.state for trial in tuned.trials} == {"complete", "pruned"}
    curve = fit_pipeline(tuned.settings, table, split, lambda *_: None).history.curve
    kept = min(curve, key=lambda row: row.get("val_loss", row["val_score"]))
    assert kept["val_score"] == pytest.approx(tuned.best.val_score)


def test_the_winner_runs_again_from_its_file(tune_toy, toy):
    tune_toy("tune.trials=6", "name=mine")
    tuned = results_by_label()["mine"]
    shutil.move("results", "moved")
    (run_folder,) = Path("moved/runs").iterdir()
    for folder in study_folder("moved"), run_folder:
        toy.fits.clear()
        outcome = tabbench("run", "--from", folder / "best.yaml", "-cd", TOY, "force=true")
        assert (outcome.status, len(toy.fits)) == (0, 1)
    (again,) = (result for _, result in RunStore("moved").results() if not result.trials)
    assert again.label == f"toy[x={tuned.details['best_settings']['model.x']}]"
    assert again.scores == tuned.scores


def test_a_tuned_run_gets_its_model_later_with_no_new_trial(tune_toy, toy):
    tune_toy("tune.trials=4", "save_model=false")
    shutil.move("results", "moved")
    (folder,) = Path("moved/runs").iterdir()
    assert tabbench("run", "--from", folder, "-cd", TOY, "save_model=true").status == 0
    assert len(toy.fits) == 4 + 1
    saved = json.loads((folder / "model" / "pipeline.json").read_text())
    assert saved["settings"]["model"]["x"] == toy.fits[-1]["x"] != 0.1


def test_a_model_with_nothing_to_search_runs_untuned():
    outcome = tabbench("tune", "model=dummy", "dataset=iris", "tune.trials=5")
    assert outcome.status == 0
    assert "dummy has nothing to search" in outcome.err
    assert results_by_label()["dummy"].trials == 0
    assert "stored result" in tabbench("run", "model=dummy", "dataset=iris").out


@pytest.mark.parametrize("prune", [True, False])
def test_hopeless_bagged_trials_stop_after_their_first_folds(toy, fold, prune):
    tuned = tune(toy_settings("tune.trials=8", "bag.folds=5", f"tune.prune={prune}"), *fold)
    pruned = [trial for trial in tuned.trials if trial.state == "pruned"]
    assert bool(pruned) == prune
    assert len(toy.fits) == 5 * 8 - 3 * len(pruned)
    assert tuned.best.settings["model.x"] == min(toy.fits, key=lambda f: abs(f["x"] - 0.7))["x"]


@pytest.mark.parametrize("folds", [0, 2])
def test_the_three_regimes_make_no_fit_twice(folds, tune_toy, toy):
    words = "tune.trials=5", "protocol=tabarena", f"bag.folds={folds}"
    assert tune_toy(*words).status == 0
    assert len(results_by_label()) == 3
    fits = [(fit["x"], fit["seed"]) for fit in toy.fits]
    assert len(fits) == len(set(fits)) == 5 * max(folds, 1)
    assert not list(Path("results").rglob("members"))
