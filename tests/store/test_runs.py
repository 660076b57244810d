from pathlib import Path

import pytest

from tabbench.store.result import Fingerprints, Result, write_result
from tabbench.store.runs import RunStore

RUNS = Path("results/runs")


def store_run(name, status="done"):
    names = dict.fromkeys(("model", "label", "config_id", "dataset", "split", "metric"), "x")
    result = Result(
        status=status,
        run_id=name.rpartition("-")[2],
        task="binary",
        fold=0,
        seed=0,
        fingerprints=Fingerprints(data="d", split="s"),
        **names,
    )
    write_result(RUNS / name, result)


def folder_for(run_id, dataset):
    return RunStore("results").folder_for(run_id, model="mlp", dataset=dataset, fold=1, seed=2)


@pytest.mark.parametrize(
    ("dataset", "start"), [("../houses (1)", "houses_1"), ("数据", "x"), ("a" * 300, "a" * 40)]
)
def test_any_dataset_name_gives_a_plain_folder(dataset, start):
    assert folder_for("abc", dataset) == RUNS / f"{start}-mlp-f1-s2-abc"


def test_a_run_is_found_by_its_id_whatever_its_dataset_is_now_called():
    store_run("old-mlp-f1-s2-abc")
    assert folder_for("abc", "new") == RUNS / "old-mlp-f1-s2-abc"


@pytest.mark.parametrize(("done", "failed"), [("a-abc", "b-abc"), ("b-abc", "a-abc")])
def test_of_two_copies_of_a_run_the_finished_one_counts(done, failed):
    store_run(done)
    store_run(failed, "failed")
    assert RunStore("results").folders == {"abc": RUNS / done}


def test_what_is_not_a_readable_result_is_passed_over(caplog):
    store_run("good-1")
    store_run("damaged-2")
    (RUNS / "damaged-2/result.json").write_bytes(b"\0" * 100)
    (RUNS / "unfinished-3").mkdir()
    (RUNS / "notes.txt").touch()
    assert [folder for folder, _ in RunStore("results").results()] == [RUNS / "good-1"]
    assert "damaged-2/result.json is corrupt" in caplog.text
