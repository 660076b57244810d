from pathlib import Path

import pytest

from helpers import CATALOG, make_frame, tabbench
from tabbench.config.catalog import Catalog
from tabbench.config.datasets import compose_datasets
from tabbench.config.overrides import parse_override
from tabbench.errors import InputError
from tabbench.specs import DatasetSpec, SplitSpec


def compose(*words, catalog=CATALOG):
    return compose_datasets([parse_override(word) for word in words], catalog)


def datasets(*words):
    return [DatasetSpec.parse(config["dataset"]).essentials() for config in compose(*words)]


def test_shipped_files_change_no_default():
    for name, spec in zip(
        names := list(CATALOG.options("dataset")),
        datasets(f"dataset={','.join(names)}"),
        strict=True,
    ):
        assert set(spec) <= {"source", "id", "name"}, name


def test_each_key_reaches_the_datasets_that_take_it():
    keys = "path=a.csv target=y id=5 separator=; timeout=3 task=regression"
    found = datasets("dataset=iris,csv,openml,credit_g", *(f"dataset.{k}" for k in keys.split()))
    assert [spec.pop("task") for spec in found] == ["regression"] * 4
    assert found == [
        {"source": "sklearn", "id": "iris"},
        {"source": "csv", "path": str(Path.cwd() / "a.csv"), "target": "y", "separator": ";"},
        {"source": "openml", "id": 5, "timeout": 3},
        {"source": "openml_task", "id": 31, "name": "credit_g", "timeout": 3},
    ]


@pytest.mark.parametrize("key", ["weight", "exposure"])
def test_a_column_of_one_file_is_not_asked_of_a_bundled_table(key):
    words = "dataset.path=a.csv", "dataset.target=y", f"dataset.{key}=years"
    assert [spec.get(key) for spec in datasets("dataset=adult,csv", *words)] == [None, "years"]


def test_values_of_a_key_do_not_repeat_the_datasets_that_ignore_it():
    assert [spec["id"] for spec in datasets("dataset=iris,openml", "dataset.id=1,2")] == [
        "iris",
        1,
        2,
    ]


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("dataset.drop=Price ($)", ["Price ($)"]),
        ("dataset.drop=[größe, 2024,${x}]", ["größe", "2024", "${x}"]),
        ("dataset.drop=['a,b',c]", ["a,b", "c"]),
        ("dataset.missing=-999,?", ["-999", "?"]),
        (r"dataset.separator=\t", "\t"),
        ("dataset.separator=|", "|"),
        ("dataset.decimal=,", ","),
        ("dataset.decimal=point", "."),
        ("dataset.sheet=2024", "2024"),
        ("dataset.header=false", 0),
    ],
)
def test_values_are_taken_as_typed(word, expected):
    assert list(datasets("dataset=file", word)[0].values()) == [expected]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "Name the data"),
        (["dataset=csv", "dataset.seperator=tab"], "Did you mean 'dataset.separator'"),
        (["dataset=iris", "dataset.path=a.csv"], "none of these datasets takes it"),
        (["dataset=csv", "dataset.separator=;;"], "one character"),
        (["suite=quik"], "Did you mean 'quick'"),
    ],
)
def test_wrong_key_is_explained(words, message):
    with pytest.raises(InputError, match=message):
        datasets(*words)


@pytest.fixture
def own():
    for group in ("dataset", "suite"):
        Path("own", group).mkdir(parents=True)
    make_frame().to_csv("own/shop.csv", index=False)
    Path("own/dataset/shop.yaml").write_text("path: shop.csv\ntarget: y\ndrop: [noise]\n")
    Path("own/suite/ours.yaml").write_text(
        "datasets:\n"
        "  - shop\n"
        "  - {dataset: iris, split: cv, metric: accuracy}\n"
        "  - {path: shop.csv, target: a, name: by colour, split: {kind: group, column: colour}}\n"
    )
    return Catalog(["own"])


def test_own_suite_and_dataset(own):
    outcome = tabbench("data", "--config-dir", "own", "suite=ours", "dataset.separator=comma")
    assert outcome.status == 0
    assert "shop: binary (positive class 'yes'), target 'y', 400 rows, 4 columns" in outcome.out
    assert "by colour: regression, target 'a'" in outcome.out


def test_command_line_wins_over_a_suites_entries(own):
    def splits(*words):
        configs = compose("suite=ours", *words, catalog=own)
        assert [config["metric"] for config in configs] == [None, "accuracy", None]
        return [SplitSpec.parse(config["split"]).essentials() for config in configs]

    assert splits("split.seed=1")[1:] == [
        {"kind": "cv", "seed": 1},
        {"kind": "group", "seed": 1, "column": "colour"},
    ]
    assert splits("split=holdout") == [{"kind": "holdout"}] * 3
