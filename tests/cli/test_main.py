import os
import subprocess
import sys
from pathlib import Path

import pytest

import tabbench as package
from helpers import CATALOG, make_frame, settings_for, tabbench
from tabbench.cli.main import COMMANDS


def test_help_names_every_command_and_each_has_its_own():
    overview = tabbench("--help").out
    for name in COMMANDS:
        assert f"\n  {name} " in overview
        assert tabbench(name, "--help").out.startswith(f"usage: tabbench {name}")


def test_version():
    assert tabbench("--version").out == f"tabbench {package.__version__}\n"


def test_help_and_list_import_no_torch():
    code = (
        "import sys; from tabbench.cli.main import main; main([]); "
        "assert 'numpy' not in sys.modules; main(['list', 'suites']); "
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


@pytest.mark.parametrize("group", ["model", "dataset", "suite"])
def test_list_shows_every_choice_within_80_columns(group):
    lines = tabbench("list", f"{group}s").out.splitlines()
    assert set(CATALOG.options(group)) <= {line.split()[0] for line in lines if line.strip()}
    assert max(map(len, lines)) <= 80


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        ("rnu", "Did you mean 'run'"),
        ("run model=ftx dataset=iris", "Did you mean 'ftt'"),
        ("run model=mine dataset=iris", "One of your own needs --config-dir"),
        ("run model=ftt dataset=irsi", "'iris'"),
        ("run model=ftt dataset=iris model.d_tokn=8", "model.d_token"),
        ("run model=ftt dataset=iris lr=0.1", "trainer.lr"),
        ("run model=ftt dataset=iris trainer.lr=-1", "trainer.lr=-1"),
        ("run model=ftt dataset=iris model.d_token=30", "multiple of n_heads"),
        ("run model=mlp dataset=iris model.dropout=2", "dropout"),
        ("run model=mlp dataset=iris metric=rmse", "does not suit"),
        ("run --model mlp", "write model=VALUE"),
        ("sweep model=mlp --dryrun", "Did you mean --dry-run?"),
        ("leaderboard --metrc=mae", "Did you mean --metric?"),
        ("status here there", "does not take there"),
        ("run model=mlp dataset=iris device=gpu", "cuda"),
        ("run model=mlp,ftt dataset=iris", "tabbench sweep"),
        ("run model=mlp", "dataset=adult"),
        ("run ftt", "key=value"),
        ("run model=mlp dataset=iris --config-dir nowhere", "no such folder"),
    ],
)
def test_wrong_input_gets_a_short_message_and_status_2(words, hint):
    outcome = tabbench(*words.split())
    assert outcome.status == 2
    assert hint in outcome.err
    assert len(outcome.err.splitlines()) <= 4


def test_a_file_given_without_its_key_is_shown_with_it():
    Path("my houses.csv").write_text("a,b\n1,2\n")
    assert "as in dataset.path='my houses.csv'." in tabbench("race", "my houses.csv").err


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    outcome = tabbench("run", "model=xgboost", "dataset=iris")
    assert (outcome.status, 'pip install ".[boosters]"' in outcome.err) == (2, True)
    xgboost = "xgboost-cpu" if sys.platform == "linux" else "xgboost"
    assert f"pip install 'catboost>=1.2.8' '{xgboost}>=3.1' or" in outcome.err


@pytest.mark.parametrize(
    "text", ["houses (1).csv", "données & co", "Price ($)", "2024", "a, b", "${x}", "it's", "a=b\\"]
)
def test_names_arrive_as_typed(text):
    settings = settings_for("model=dummy", f"dataset.target={text}", f"name={text}")
    assert settings.dataset.target == settings.name == text


@pytest.mark.parametrize("command", ["data", "run model=dummy", "sweep model=dummy"])
def test_names_send_no_commands_to_the_terminal(command):
    name = "a\x1b[2Jb"
    make_frame().rename(columns={"a": name}).to_csv("t.csv", index=False)
    data = "dataset.path=t.csv", "dataset.target=y", f"dataset.name={name}"
    shown = tabbench(*command.split(), *data).out + tabbench("status").out
    assert "a?[2Jb" in shown
    assert "\x1b" not in shown


def test_a_locale_without_the_letters_of_the_data_loses_none_of_them():
    rows = [f"{size * size},{'São Paulo' if size < 20 else '東京'}" for size in range(40)]
    Path("t.csv").write_text("\n".join(["größe,city", *rows]), encoding="utf-8")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}

    def printed(*words):
        command = [sys.executable, "-m", "tabbench", *words]
        return subprocess.check_output(command, env=ascii_only, encoding="utf-8")

    data = "dataset.path=t.csv", "dataset.target=city"
    assert "größe" in printed("data", *data)
    tabbench("sweep", "model=linear", *data)
    predictions = printed("predict", "results", "t.csv").splitlines()
    assert [predictions[row].split(",")[0] for row in (1, 40)] == ["São Paulo", "東京"]
