import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from helpers import ROOT, only_run
from tabbench.store.result import read_result

SHIPPED = {"bench/tabbench": "", "configs": "configs", "datasets": "datasets"}


def test_the_wheel_holds_every_file_and_runs_outside_the_checkout():
    for folder in SHIPPED:
        shutil.copytree(ROOT / folder, f"source/{folder}", ignore=shutil.ignore_patterns("__pyc*"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, "source")
    expected = {
        Path("tabbench", place, path.relative_to(f"source/{folder}")).as_posix()
        for folder, place in SHIPPED.items()
        for path in Path("source", folder).rglob("*.*")
    }
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", "dist"]
    subprocess.run([*build, "source"], check=True, capture_output=True)
    with zipfile.ZipFile(*Path("dist").glob("*.whl")) as wheel:
        assert {name for name in wheel.namelist() if name.startswith("tabbench/")} == expected
        wheel.extractall("site")

    code = (
        "import tabbench.configs, tabbench.datasets, tabbench.cli.main as cli\n"
        "for module in (tabbench.configs, tabbench.datasets, cli): print(module.__file__)\n"
        "cli.main(['run', 'model=linear', 'dataset=adult'])"
    )
    site = str(Path("site").resolve())
    lines = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": site}, text=True
    ).splitlines()
    assert all(line.startswith(site) for line in lines[:3])
    result = read_result(only_run())
    assert result.rows == {"train": 26_048, "val": 6_513, "test": 16_281}
    assert result.scores["test"]["accuracy"] > 0.845


def test_nothing_leads_to_installing_the_name_from_pypi():
    """That package is someone else's."""
    by_name = re.compile(r"tabbench\[|(pipx?|uv|conda|poetry) [a-z -]*['\"]?tabbench|uvx tabbench")
    patterns = "*.md", "Makefile", "docs/*.md", "configs/**/*.yaml", "bench/**/*.py"
    files = [file for pattern in patterns for file in ROOT.glob(pattern)]
    assert [file.name for file in files if by_name.search(file.read_text("utf-8"))] == []
