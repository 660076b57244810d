from functools import cache
from importlib import import_module
from pathlib import Path

import pytest

from helpers import tabbench
from tabbench.cli import options
from tabbench.config.catalog import catalog_of

TOY = Path(__file__).parent / "toy"
_catalog_of = cache(catalog_of)


@pytest.fixture(autouse=True)
def remembered_compositions(monkeypatch):
    """Composing takes longer than all the rest of a toy study."""
    monkeypatch.setattr(options, "catalog_of", lambda folders: _catalog_of(tuple(folders)))


@pytest.fixture
def toy(monkeypatch):
    """The module of the model `toy`, with no fits so far and no hook."""
    monkeypatch.syspath_prepend(TOY)
    module = import_module("tuning_toy")
    monkeypatch.setattr(module, "fits", [])
    monkeypatch.setattr(module, "before_epoch", lambda arguments, epoch: None)
    return module


@pytest.fixture
def tune_toy(toy):
    def command(*words, command="tune"):
        return tabbench(command, "--config-dir", TOY, "model=toy", "dataset=diabetes", *words)

    return command
