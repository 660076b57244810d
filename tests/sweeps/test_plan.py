"""What a sweep checks, plans and shows before any run starts."""

import gc
import shutil
import weakref
from pathlib import Path

import pytest

from helpers import CATALOG, tabbench
from sweep_helpers import SCRIPTED, add_scripted_model, fitted_seeds, folder_of, results
from tabbench.config.catalog import Catalog
from tabbench.config.compose import compose_settings, expand_model_sets
from tabbench.config.overrides import Override, parse_override
from tabbench.sweeps import plan as planning


def plan(*words):
    return planning.plan_sweep(compose_settings(list(map(parse_override, words)), CATALOG))


def test_a_dry_run_counts_what_is_left_and_writes_nothing():
    words = ("sweep", *SCRIPTED, "dataset=iris,wine", "split=cv", "split.folds=3", "seeds=2")
    assert "12 to run, 0 already done" in tabbench(*words, "--dry-run").out
    assert not Path("results").exists()

    tabbench(*words, "split.only=[1]", "seeds=1")
    before = sorted(Path("results").rglob("*"))
    assert "10 to run, 2 already done" in tabbench(*words, "--dry-run").out
    assert sorted(Path("results").rglob("*")) == before


def test_sweep_and_run_share_their_results():
    tabbench("run", *SCRIPTED, "dataset=iris")
    assert tabbench("sweep", *SCRIPTED, "dataset=iris", "seeds=2").status == 0
    assert "stored result" in tabbench("run", *SCRIPTED, "dataset=iris", "seed=1").out
    assert fitted_seeds() == [0, 1]


def test_the_leaderboard_is_of_this_sweep_alone():
    add_scripted_model("earlier")
    tabbench("sweep", *SCRIPTED, "model=earlier,scripted", "dataset=iris")
    shown = tabbench("sweep", *SCRIPTED, "model.size=1,2", "dataset=iris").out
    leaderboard = shown.partition("Stored in")[2]
    assert "scripted[size=2]" in leaderboard
    assert leaderboard.count("scripted") >= 2
    assert "earlier" not in shown


def test_a_setting_that_a_model_ignores_does_not_repeat_it():
    sweep = plan("model=linear,mlp", "dataset=iris,iris", "trainer.lr=0.1,0.2")
    assert [run.label for run in sweep.pending] == ["linear", "mlp[lr=0.1]", "mlp[lr=0.2]"]


def test_first_seeds_go_first_within_each_dataset():
    sweep = plan("model=dummy,linear", "dataset=iris,wine", "seeds=2")
    order = [(run.dataset, run.settings.seed) for run in sweep.pending]
    assert order == [(name, seed) for name in ("iris", "wine") for seed in (0, 0, 1, 1)]


def test_planning_reads_each_dataset_once_and_holds_one_at_a_time(monkeypatch):
    load_table, loaded = planning.load_table, []

    def watched(*specs):
        gc.collect()
        assert not any(table() for table in loaded)
        table = load_table(*specs)
        loaded.append(weakref.ref(table))
        return table

    monkeypatch.setattr(planning, "load_table", watched)
    plan("model=dummy,linear", "dataset=iris,wine,diabetes")
    assert len(loaded) == 3


@pytest.mark.parametrize(
    ("words", "saved"),
    [
        (["dataset=iris"], 1),
        (["dataset=iris,wine"], 0),
        (["dataset=iris,wine", "save_model=true"], 2),
    ],
)
def test_models_are_saved_unless_there_are_several_datasets(words, saved):
    assert tabbench("sweep", *SCRIPTED, *words).status == 0
    assert len(list(Path("results").glob("runs/*/model"))) == saved


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["dataset=iris,diabetes", "metric=accuracy"], "does not suit diabetes"),
        (["model=scripted,ftx"], "Did you mean 'ftt'"),
        (["model=scripted,needy"], 'pip install ".[things]"'),
        (["model._target_=scripted.Missing"], "cannot be imported"),
        (["model.size=1,2", "name=mine"], "two different settings"),
        (["model.size=1,0"], "scripted[size=0]: model.size should be positive"),
        (["jobs=1,2"], "takes one value"),
        (["cluster=slurm", "results_dir=100%"], "Slurm reads the %"),
        (["cluster=slurm"], "no sbatch command"),
    ],
)
def test_wrong_input_stops_a_sweep_before_any_run(words, message, monkeypatch):
    monkeypatch.setenv("PATH", "")
    add_scripted_model("needy", about="{requires: no_such_package, extra: things}")
    outcome = tabbench("sweep", *SCRIPTED, "dataset=iris", *words)
    assert outcome.status == 2
    assert message in outcome.err
    assert not Path("results").exists()


def test_model_sets_leave_out_what_is_not_installed_with_a_notice(caplog):
    add_scripted_model("needy", about="{requires: no_such_package, extra: things}")
    catalog = Catalog(["mine"])

    def members(*names):
        return expand_model_sets([Override("model", names)], catalog)[0].values

    fast = members("fast", "ftt_paper", "linear")
    assert {"lightgbm", "mlp", "ftt_paper"} < set(fast)
    assert fast.count("linear") == 1
    assert "scripted" not in fast
    assert "needy" not in caplog.text

    everything = set(members("all"))
    assert {"scripted", "ftt", *members("fast")} < everything
    assert not {"needy", "ftt_paper"} & everything
    assert "leaves out needy, which needs the package" in caplog.text


def test_an_unsupported_task_is_no_failure():
    add_scripted_model("picky", about="{gpu: false, tasks: [regression]}")
    assert tabbench("sweep", *SCRIPTED, "model=picky", "dataset=iris").status == 0
    assert [result["status"] for result in results()] == ["unsupported"]
    assert "1 unsupported" in tabbench("status").out


def test_a_corrupt_result_is_named_and_kept_while_the_rest_go_on():
    words = ("sweep", *SCRIPTED, "dataset=iris")
    tabbench(*words)
    damaged = folder_of(0) / "result.json"
    damaged.write_text('{"format": 1, "sta')

    outcome = tabbench(*words, "seeds=2")
    assert outcome.status == 1
    assert f"{damaged} is corrupt" in outcome.out
    assert f"{damaged} is corrupt" in tabbench("status").out
    assert damaged.read_text() == '{"format": 1, "sta'
    assert fitted_seeds() == [0, 1]
    assert tabbench(*words, "force=true").status == 0
    assert [result["status"] for result in results()] == ["done", "done"]


def test_folders_from_two_machines_merge_by_copying():
    words = ("sweep", *SCRIPTED, "dataset=iris")
    tabbench(*words, "seeds=2")
    tabbench(*words, "seed=1", "seeds=2", "results_dir=other", "dataset.name=flowers")
    shutil.copytree("other", "results", dirs_exist_ok=True)
    assert "results: 3 done" in tabbench("status").out
    assert "0 to run, 3 already done" in tabbench(*words, "seeds=3").out
