import re
import shutil
import subprocess
import sys
import venv
import zipfile
from importlib.metadata import distribution
from pathlib import Path

import pandas as pd
import pytest
from packaging.requirements import Requirement
from sklearn.datasets import load_wine

from helpers import ROOT, only_run
from tabbench.store.result import read_result

SHIPPED = {"bench/tabbench": "", "configs": "configs", "datasets": "datasets"}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    for folder in SHIPPED:
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pyc*"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", source]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(*source.glob("dist/*.whl")) as archive:
        yield archive


def dependencies(name, extras=()):
    """The distributions that pip would install with this one."""
    for needed in map(Requirement, distribution(name).requires or ()):
        if not needed.marker or any(needed.marker.evaluate({"extra": e}) for e in ("", *extras)):
            yield needed.name
            yield from dependencies(needed.name, needed.extras)


@pytest.fixture(scope="module")
def plain_python(wheel, tmp_path_factory):
    """Runs Python where the wheel and what it requires are installed, and no extra is."""
    home = tmp_path_factory.mktemp("plain")
    venv.create(home, symlinks=True)
    (site,) = home.glob("lib/*/site-packages")
    wheel.extractall(site)
    for needed in map(distribution, set(dependencies("tabbench"))):
        for top in {file.parts[0] for file in needed.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(needed.locate_file(top))

    def run(*words):
        done = subprocess.run([home / "bin/python", "-E", *words], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_the_wheel_holds_every_file(wheel):
    expected = {
        Path("tabbench", place, path.relative_to(ROOT / folder)).as_posix()
        for folder, place in SHIPPED.items()
        for path in (ROOT / folder).rglob("*.*")
        if "__pycache__" not in path.parts
    }
    assert {name for name in wheel.namelist() if name.startswith("tabbench/")} == expected


def test_the_wheel_runs_outside_the_checkout(plain_python):
    code = "import tabbench.configs as c, tabbench.datasets as d; print(c.__file__, d.__file__)"
    assert plain_python("-c", code).count("site-packages") == 2
    plain_python("-m", "tabbench", "run", "model=linear", "dataset=adult")
    result = read_result(only_run())
    assert result.rows == {"train": 26_048, "val": 6_513, "test": 16_281}
    assert result.scores["test"]["accuracy"] > 0.845


def test_only_the_optional_models_need_an_extra(plain_python):
    code = """
import importlib, pkgutil, tabbench
for _, name, _ in pkgutil.walk_packages(tabbench.__path__, "tabbench."):
    try:
        name.endswith("__main__") or importlib.import_module(name)
    except ImportError:
        print(name)"""
    optional = (
        "catboost ebm foundation.checkpoints foundation.in_context foundation.pretrained "
        "kumo tabicl tabpfn xgboost xrfm"
    )
    exporting = "boosters features graph networks preprocessing scaling trees"
    assert plain_python("-c", code).split() == [
        *(f"tabbench.export.{module}" for module in exporting.split()),
        *(f"tabbench.models.{module}" for module in optional.split()),
        "tabbench.runs.exporting",
    ]


def test_a_race_leads_to_predictions_without_any_extra(plain_python):
    wines = load_wine(as_frame=True).frame
    wines.to_csv("wines.csv", index=False)
    Path("few.yaml").write_text(
        "[{model: linear}, {model: xgboost}, {model: knn, weights: absent.ckpt}]"
    )
    race = "race dataset.path=wines.csv dataset.target=target --portfolio few.yaml --out best"
    out = plain_python("-m", "tabbench", *race.split(), "time_limit=1", "jobs=1")
    assert "not tried: xgboost. To add them: pip install 'catboost>=" in out
    shutil.rmtree("results")
    plain_python("-m", "tabbench", "predict", "best", "wines.csv", "--out", "predicted.csv")
    assert (pd.read_csv("predicted.csv")["prediction"] == wines["target"]).mean() > 0.9


def test_nothing_leads_to_installing_the_name_from_pypi():
    """That package is someone else's."""
    by_name = re.compile(r"tabbench\[|(pipx?|uv|conda|poetry) [a-z -]*['\"]?tabbench|uvx tabbench")
    patterns = "*.md", "Makefile", "docs/*.md", "configs/**/*.yaml", "bench/**/*.py"
    files = [file for pattern in patterns for file in ROOT.glob(pattern)]
    assert [file.name for file in files if by_name.search(file.read_text("utf-8"))] == []
