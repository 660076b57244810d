"""What is pooled, what is kept apart, and what the filters keep."""

import shutil
from itertools import permutations
from pathlib import Path

import pytest

from helpers import tabbench
from tabbench.errors import InputError
from tabbench.reporting.ranking.leaderboard import leaderboard_table


def scores(*sources, **options):
    table = leaderboard_table(*sources, **options).set_index("model").filter(like="/")
    return {model: row.dropna().to_dict() for model, row in table.iterrows()}


def notes(*sources, **options):
    return " ".join(leaderboard_table(*sources, **options).attrs["notes"])


def write_paper(name="paper.csv", metric="rmse"):
    Path(name).write_text(f"dataset,model,metric,value\nhouses,mlp,{metric},3\nhouses,x,{metric},4")
    return name


def test_one_label_with_two_settings_makes_two_rows(store_run):
    store_run("mlp", rmse=1, config_id="aaaa")
    store_run("mlp", rmse=3, config_id="bbbb", seed=1)
    assert scores() == {"mlp#aaaa": {"houses/rmse": 1}, "mlp#bbbb": {"houses/rmse": 3}}
    assert scores(models="mlp") == scores()
    assert scores(models="mlp#bbbb") == {"mlp": {"houses/rmse": 3}}


@pytest.mark.parametrize(
    ("change", "cause"), [({"data": "edited"}, "data"), ({"split_seed": 1}, "splits")]
)
def test_different_rows_are_not_pooled(store_run, change, cause):
    store_run("a", rmse=2)
    store_run("b", rmse=3)
    store_run("leaky", rmse=1, **change)
    table = leaderboard_table()
    assert table.dropna(subset="rank")["model"].tolist() == ["a", "b"]
    assert f"houses used different {cause} and are not pooled" in notes()
    for title in table.filter(like="/"):
        assert title.removesuffix("/rmse") in notes()


def test_the_folds_of_each_split_stay_together(store_run):
    for split_seed, folds in enumerate([3, 5]):
        for fold in range(folds):
            store_run("a", rmse=folds + fold, fold=fold, split_seed=split_seed, split="cv")
    store_run("a", rmse=100, split_seed=9)
    assert sorted(scores()["a"].values()) == [4, 7, 100]
    tabbench("leaderboard", "--scores", "scores.csv")
    assert scores("scores.csv") == scores()


def test_a_renamed_copy_of_a_table_is_the_same_dataset(store_run):
    store_run("a", "houses", 1)
    store_run("b", "houses (1)", 2, data="houses")
    assert scores() == {"a": {"houses/rmse": 1}, "b": {"houses/rmse": 2}}


def test_a_run_in_two_folders_counts_once(store_run):
    store_run("a", rmse=1)
    store_run("a", seed=1, status="failed")
    shutil.copytree("results", "copy")
    store_run("a", rmse=3, seed=1, root="retry")
    assert scores("results", "copy", "retry", "./results") == {"a": {"houses/rmse": 2}}


def test_the_order_of_sources_never_matters(store_run):
    for rmse, root in enumerate(["one", "two"], start=1):
        store_run("same", rmse=rmse, root=root)
        store_run("edited", rmse=rmse + 2, config_id=root, root=root)
        store_run("resplit", rmse=rmse + 4, split_seed=rmse, root=root)
    tabbench("leaderboard", "two", "--scores", "a.csv")
    shown = {tabbench("leaderboard", *order).out for order in permutations(["one", "two", "a.csv"])}
    assert len(shown) == 1
    assert "same are in several sources, with different scores. Those in one count." in shown.pop()


def test_ensembles_that_share_an_id_but_not_their_members_stay_apart(store_run):
    for root, rmse in {"one": 1, "two": 3}.items():
        store_run("ensemble", rmse=rmse, root=root)
        store_run("linear", rmse=2, root=root)
    store_run("ensemble", "flats", 5, root="elsewhere")
    tabbench("leaderboard", "two", "--scores", "copy.csv")
    assert list(scores("two", "one")) == ["one:ensemble", "linear", "two:ensemble"]
    assert list(scores("copy.csv", "one")) == ["one:ensemble", "linear", "copy:ensemble"]
    assert list(scores("copy.csv", "two")) == ["linear", "ensemble"]
    assert len(scores("copy.csv", "two", "one")) == 3
    assert scores("elsewhere", "one")["ensemble"] == {"flats/rmse": 5, "houses/rmse": 1}


def test_a_paper_joins_runs_only_on_request(store_run):
    store_run("mlp", rmse=1, fold=0)
    store_run("mlp", rmse=6, fold=1)
    with pytest.raises(InputError, match=r"paper have no fingerprints.*houses.*--assume-same"):
        scores("results", write_paper())
    table = leaderboard_table("results", "paper.csv", assume_same_splits=True)
    assert table["model"].tolist() == ["paper:mlp", "results:mlp", "x"]
    assert table["mean_rank"].tolist() == [1, 2, 3]


def test_a_paper_cannot_join_two_splits_at_once(store_run):
    store_run("a", rmse=1)
    store_run("a", rmse=2, split_seed=1)
    with pytest.raises(InputError, match="could belong to") as error:
        scores("results", write_paper(), assume_same_splits=True)
    variant = str(error.value).split()[-1].rstrip(".")
    joined = scores("results", "paper.csv", assume_same_splits=True, datasets=variant)
    assert [list(row) for row in joined.values()] == [["houses/rmse"]] * 3


def test_files_with_one_name_get_different_prefixes():
    for folder in ("old", "new"):
        Path(folder).mkdir()
        write_paper(f"{folder}/s.csv")
    assert {"old/s.csv:mlp", "new/s.csv:mlp"} < set(scores("old/s.csv", "new/s.csv"))


def test_each_dataset_uses_a_metric_that_all_sources_have(store_run):
    store_run("a", scores={"test": {"rmse": 9, "mae": 2}})
    assert scores() == {"a": {"houses/rmse": 9}}
    joined = scores("results", write_paper(metric="mae"), assume_same_splits=True)
    assert joined["a"] == {"houses/mae": 2}
    with pytest.raises(InputError, match="no metric that all sources have on houses"):
        scores("paper.csv", write_paper("other.csv"))


def test_the_metric_that_runs_were_made_for_ranks_them(store_run):
    store_run("a", metric="r2", scores={"test": {"rmse": 1, "r2": 0.2}})
    store_run("b", metric="r2", scores={"test": {"rmse": 2, "r2": 0.8}})
    assert list(scores()) == ["b", "a"]
    assert list(scores(metric="rmse")) == ["a", "b"]


def test_filters(store_run):
    label = "mlp[dropout=0.1,lr=0.01]"
    for model in (label, "mlp", "knn"):
        store_run(model, "houses", 1)
        accuracy = {"test": {"accuracy": 0.9}}
        store_run(model, "spam", task="binary", metric="accuracy", scores=accuracy)
    assert set(scores(models=f"{label},knn")) == {label, "knn"}
    assert set(scores(models="mlp*")) == {label, "mlp"}
    for options in ({"tasks": "classification"}, {"datasets": ["sp*"]}, {"metric": "accuracy"}):
        assert scores(**options)["knn"] == {"spam/accuracy": 0.9}
    assert "Left out, having no accuracy: houses." in notes(metric="accuracy")
    assert len(scores(metric="accuracy,rmse")["knn"]) == 2
    for options, message in [
        ({"models": "kn"}, "Did you mean 'knn'"),
        ({"tasks": "binry"}, "Did you mean 'binary'"),
        ({"metric": "auc_roc"}, "no metric 'auc_roc'"),
        ({"metric": "mae"}, "no mae on"),
        ({"tasks": "binary", "datasets": "houses"}, "No run matches"),
    ]:
        with pytest.raises(InputError, match=message):
            scores(**options)


def test_mixed_hardware_is_flagged(store_run):
    store_run("a", rmse=1, hardware={"cpu": "Xeon", "device": "cpu", "threads": 2})
    store_run("b", rmse=2, hardware={"cpu": "Xeon", "device": "cpu", "threads": 2})
    assert notes() == ""
    store_run("c", rmse=3, hardware={"cpu": "Xeon", "device": "H100", "threads": 2})
    assert "mixed hardware" in notes()
    assert "H100" in notes()


@pytest.mark.parametrize("block", ["trainer", "tune"])
def test_time_limits_on_different_machines_are_flagged(store_run, block):
    limited = {block: {"time_limit": 60}}
    store_run("a", rmse=1, hardware={"cpu": "Xeon"}, config=limited)
    store_run("b", rmse=2, hardware={"cpu": "M2"})
    assert "time limit" not in notes()
    store_run("a", rmse=1, seed=1, hardware={"cpu": "M2"}, config=limited)
    tabbench("leaderboard", "--scores", "scores.csv")
    assert "Runs of a had a time limit on different machines" in notes()
    assert notes("scores.csv") == notes()


@pytest.mark.parametrize(
    ("target", "library", "bystander"),
    [
        ("tabbench.models.lightgbm.LightGBM", "lightgbm", "torch"),
        ("tabbench.models.classical.Linear", "sklearn", "lightgbm"),
        ("sklearn.svm.SVR", "sklearn", "torch"),
        ("mine.Network", "torch", "sklearn"),
    ],
)
def test_mixed_versions_of_a_models_library_are_flagged(store_run, target, library, bystander):
    versions = dict.fromkeys(["tabbench", "lightgbm", "sklearn", "torch"], "1.0")
    run = {"rmse": 1, "config": {"model": {"_target_": target}}}
    store_run("a", seed=0, versions=versions, **run)
    store_run("a", seed=1, versions=versions | {bystander: "2.0"}, **run)
    assert notes() == ""
    store_run("a", seed=2, versions=versions | {library: "2.0"}, **run)
    assert notes() == f"Runs of a mix library versions: {library} 1.0 and {library} 2.0."


def test_mixed_protocols_pruning_and_samples_are_noted(store_run, protocol):
    store_run("old (tuned, 5)", rmse=1)  # as the first release stored it
    store_run("new", rmse=2, protocol=protocol("new"))
    store_run("ensemble", rmse=1)
    assert notes() == ""
    store_run("bag", rmse=3, protocol=protocol("bag", "tuned", 8, pruned=False))
    store_run("tabpfn", rmse=4, details={"subsampled": True, "context_rows": 1500})
    assert "bag of 8 folds (bag); holdout (" in notes()
    assert "pruning for old (tuned, 5), but not for bag." in notes()
    assert "sample of the training rows: tabpfn (at most 1,500 on houses)." in notes()
    tabbench("leaderboard", "--scores", "scores.csv")
    assert notes("scores.csv") == notes()


def test_an_earlier_revision_of_a_model_is_outdated(store_run):
    for revision in (1, 2):
        store_run(
            "mlp", rmse=revision, config_id=f"r{revision}", config={"about": {"revision": revision}}
        )
    assert leaderboard_table()["outdated"].tolist() == [True, False]
    assert scores(current_only=True) == {"mlp": {"houses/rmse": 2}}


def test_a_damaged_run_is_named_and_the_rest_ranked(store_run):
    store_run("a", rmse=1)
    damaged = store_run("b", rmse=2) / "result.json"
    damaged.write_text("{")
    assert list(scores()) == ["a"]
    assert str(damaged) in notes()
