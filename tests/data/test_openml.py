import multiprocessing
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from helpers import CATALOG, make_frame, make_table, tabbench
from openml_server import API, OpenML
from tabbench.config.datasets import compose_datasets
from tabbench.config.overrides import parse_override
from tabbench.data.loading import load_table
from tabbench.data.readers.openml_cache import suite_tasks
from tabbench.data.splits import make_splits
from tabbench.errors import TabbenchError
from tabbench.specs import DatasetSpec, SplitSpec

FRAME = make_frame(n_rows=60, gaps=0.1)


@pytest.fixture
def server(monkeypatch, tmp_path):
    server = OpenML()
    server.add_dataset(1, FRAME)
    server.add_task(11, dataset=1, n_rows=60)
    monkeypatch.setenv("TABBENCH_OPENML_SERVER", server.address)
    monkeypatch.setenv("TABBENCH_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("tabbench.data.readers.openml_client._FIRST_PAUSE", 0)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in ("XDG_CONFIG_HOME", "XDG_CACHE_HOME"):  # the client makes folders on import
        monkeypatch.setenv(name, str(tmp_path / "home"))
    yield server
    server.close()


def load(source, number, **settings):
    return load_table(DatasetSpec(source=source, id=number, **settings), SplitSpec())


def cached():
    return sorted(path.name for path in Path("cache").glob("openml-v2/*/[!.]*"))


@pytest.mark.parametrize("parquet", [False, True])
def test_dataset_is_the_table_without_its_id_and_ignored_columns(server, parquet):
    frame = FRAME.assign(count=np.arange(60) % 7)
    extra = frame.assign(key=np.arange(60) * 3, note=frame["y"])
    server.add_dataset(2, extra, parquet=parquet, row_id_attribute="key", ignore_attribute="note")
    table = load("openml", 2)
    assert (table.name, table.fingerprint) == ("table2", make_table(frame).fingerprint)
    assert ("/files/2.arff" in server.requests) is not parquet


def test_sparse_dataset_has_zeros_and_not_gaps(server):
    frame = make_frame("regression", 60, "numeric").assign(a=np.arange(60) % 3 * 1.5)
    server.add_dataset(2, frame, sparse=True)
    assert load("openml", 2).features["a"].tolist() == frame["a"].tolist()


def test_sparse_dataset_with_a_nominal_column(server):
    frame = FRAME[["a", "y"]].assign(a=np.arange(60) % 3 * 1.5)
    server.add_dataset(2, frame, sparse=True)
    assert load("openml", 2).fingerprint == make_table(frame).fingerprint


def test_busy_server_is_asked_again_and_is_not_called_offline(server):
    server.busy_replies = 5
    with pytest.raises(TabbenchError, match=r"busy 5 times. Try again later\.$"):
        load("openml", 1)
    server.busy_replies = 4
    assert len(load("openml", 1)) == 60


def test_every_request_outlasts_failures_that_pass(server):
    for route in (f"{API}/task/11", f"{API}/data/1", "/splits/11"):
        server.faults[route] = iter([503, "dropped", 504, 429])
    server.faults["/files/1.arff"] = iter(["damaged", 502, "dropped", "damaged"])
    assert load("openml_task", 11).fingerprint == make_table(FRAME).fingerprint
    assert len(server.requests) == 20


@pytest.mark.parametrize(("status", "n_requests"), [(503, 5), (404, 1)])
def test_a_lasting_failure_is_named(server, status, n_requests):
    server.faults[f"{API}/data/1"] = iter([status] * 9)
    with pytest.raises(TabbenchError, match=f"the server answered {status}"):
        load("openml", 1)
    assert len(server.requests) == n_requests


def test_damaged_download_is_not_called_offline(server):
    server.routes["/files/1.arff"] += b"\n"
    with pytest.raises(TabbenchError, match=r"checksum that the server gives for it\.$"):
        load("openml", 1)


def test_classes_that_are_numbers_stay_classes(server):
    server.add_dataset(2, FRAME.assign(y=(np.arange(60) % 12).astype(str)), parquet=True)
    assert load("openml", 2).classes == tuple(map(str, range(12)))


def test_task_has_its_own_target_and_folds(server):
    server.add_dataset(2, FRAME.assign(stars=np.arange(60) % 5))
    server.add_task(12, dataset=2, n_rows=60, type_id=2, target="stars")
    table = load("openml_task", 12)
    assert (table.task, table.layout["target"]) == ("regression", "stars")
    splits = make_splits(table, SplitSpec())
    assert len(splits) == 6
    assert splits[1].test.tolist() == list(range(1, 60, 3))
    assert splits[3].test.tolist() == [row for row in range(60) if row % 6 < 2]


@pytest.mark.parametrize(
    ("limits", "numbers"),
    [
        ({"repeats": 1}, [0, 1, 2]),
        ({"folds": 2}, [0, 1, 3, 4]),
        ({"folds": 1, "repeats": 9}, [0, 3]),
        ({"only": [4]}, [4]),
    ],
)
def test_limiting_a_task_keeps_the_numbers_and_rows_of_its_folds(server, limits, numbers):
    table = load("openml_task", 11)
    every = make_splits(table, SplitSpec())
    limited = make_splits(table, SplitSpec(**limits))
    assert [(s.fold, s.fingerprint) for s in limited] == [
        (n, every[n].fingerprint) for n in numbers
    ]


def test_folds_follow_their_rows_when_some_lack_a_target(server):
    server.add_dataset(2, FRAME.assign(y=FRAME["y"].mask(FRAME.index < 4)))
    server.add_task(12, dataset=2, n_rows=60)
    table = load("openml_task", 12)
    assert table.rows[make_splits(table, SplitSpec())[0].test].tolist() == list(range(6, 60, 3))


@pytest.mark.parametrize("suite", [["suite=cc18"], ["suite=99"], ["suite=openml", "suite.id=99"]])
def test_prefetched_suite_needs_no_server(server, suite):
    server.add_task(12, dataset=1, n_rows=60, repeats=1)
    server.add_suite(99, [11, 12])
    first = tabbench("data", *suite)
    assert "2 of 2 datasets are ready" in first.out
    assert server.requests.count("/files/1.arff") == 1
    server.requests.clear()
    again = tabbench("data", *suite)
    assert (again.status, again.out, again.err, server.requests) == (0, first.out, "", [])


def test_cache_hit_does_not_import_the_client(server):
    load("openml_task", 11)
    program = (
        "import sys; from tabbench.cli.main import main;"
        "status = main(['data', 'dataset=openml_task', 'dataset.id=11']);"
        "sys.exit(status or 'requests' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)


def test_run_takes_server_and_cache_as_settings(server, monkeypatch):
    monkeypatch.setenv("TABBENCH_OPENML_SERVER", "off")
    settings = f"dataset.server={server.address}{API}", "dataset.cache_dir=my cache"
    outcome = tabbench("run", "model=dummy", "dataset=openml", "dataset.id=1", *settings)
    assert outcome.status == 0
    assert "dummy on table1" in outcome.out
    assert list(Path("my cache").glob("openml-v2/*/dataset-1/table.parquet"))


def fingerprint_or_error(timeout):
    try:
        return load("openml_task", 11, timeout=timeout).fingerprint
    except TabbenchError as error:
        return str(error)


def in_eight_processes(timeout):
    with multiprocessing.get_context("fork").Pool(8) as pool:
        return pool.map_async(fingerprint_or_error, [timeout] * 8, chunksize=1).get(120)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_eight_processes_on_a_cold_cache_download_once(server):
    assert in_eight_processes(20) == [make_table(FRAME).fingerprint] * 8
    assert server.requests.count("/files/1.arff") == server.requests.count("/splits/11") == 1


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_those_who_wait_for_a_silent_server_fail_together(server):
    server.silent.add(f"{API}/task/11")
    assert all("no answer for 2 seconds" in error for error in in_eight_processes(2))
    assert len(server.requests) < 8


@pytest.mark.parametrize("fault", ["silent", "cut_off"])
@pytest.mark.parametrize("route", [f"{API}/data/2", "/files/2.arff"])
def test_failed_download_deletes_nothing_and_can_be_repeated(server, fault, route):
    load("openml", 1)
    server.add_dataset(2, FRAME)
    getattr(server, fault).add(route)
    outcome = tabbench("data", "dataset=openml", "dataset.id=2", "dataset.timeout=0.3")
    assert outcome.status == 1
    assert "`tabbench data`" in outcome.err
    assert cached() == ["dataset-1"]
    getattr(server, fault).clear()
    assert len(load("openml", 2)) == 60


def test_silent_parquet_store_gives_way_to_arff(server):
    server.add_dataset(2, FRAME, parquet=True)
    server.silent.add("/bucket/2.pq")
    assert len(load("openml", 2, timeout=1)) == 60
    assert server.requests.count("/bucket/2.pq") == 1


def test_refused_connection_names_the_way_to_prefetch(server):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        outcome = tabbench("run", "model=dummy", "dataset=credit_g", f"dataset.server={address}")
    assert outcome.status == 1
    assert "Connection refused" in outcome.err
    assert "`tabbench data`" in outcome.err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["dataset=openml", "dataset.id=404"], "has no dataset 404"),
        (["dataset=openml"], "needs dataset.id=NUMBER"),
        (["dataset=openml_task", "dataset.id=adult"], "not 'adult'"),
        (["dataset=openml", "dataset.id=1", "dataset.server=openml"], "should be an address"),
        (["suite=openml"], "needs suite.id"),
        (["suite=openml", "suite.id=a/b"], "number or alias"),
    ],
)
def test_wrong_input_is_named(server, words, message):
    outcome = tabbench("data", *words)
    assert outcome.status == 2
    assert message in outcome.err


def test_damaged_cache_names_the_folder_to_delete(server):
    load("openml", 1)
    (path,) = Path("cache").rglob("table.parquet")
    path.write_bytes(b"half")
    with pytest.raises(TabbenchError, match=r"Delete .*dataset-1 to download"):
        load("openml", 1)


def test_the_openml_package_gets_the_same_table_folds_and_suite(server, monkeypatch):
    import openml

    monkeypatch.setattr(openml.config, "server", server.address + API)
    server.add_dataset(2, FRAME.assign(ok=["TRUE", "false", "false"] * 20), ignore_attribute="a")
    server.add_task(12, dataset=2, n_rows=60)
    server.add_suite(99, [12, 11])
    ours, theirs = load("openml_task", 12), openml.tasks.get_task(12)
    assert ours.fingerprint == make_table(theirs.get_dataset().get_data()[0]).fingerprint
    pairs = [theirs.get_train_test_split_indices(n % 3, n // 3) for n in range(6)]
    np.testing.assert_equal([(fold.train, fold.test) for fold in ours.folds], pairs)
    assert suite_tasks(99, DatasetSpec()) == openml.study.get_suite(99).tasks


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the key is in the home folder")
@pytest.mark.parametrize("is_for_it", [False, True])
def test_stored_key_goes_to_its_own_server_only(server, is_for_it):
    Path("home/openml").mkdir(parents=True)
    Path("home/openml/config").write_text(
        "apikey = made-up\n" + f"server = {server.address}{API}\n" * is_for_it
    )
    tabbench("data", "dataset=openml", "dataset.id=1")
    assert ("api_key=made-up" in server.requests[0]) is is_for_it


def test_tabarena_lists_its_tasks_and_repeats_offline(server):
    configs = compose_datasets([parse_override("suite=tabarena")], CATALOG)
    repeats = {config["dataset"]["id"]: config["split"]["repeats"] for config in configs}
    assert (len(repeats), repeats[363612], repeats[363613], server.requests) == (51, 10, 3, [])
