import sys

import pytest

from sweep_helpers import add_scripted_model
from tabbench.config.catalog import Catalog

COMPOSED = {}


@pytest.fixture(autouse=True)
def scripted_model(in_empty_folder, monkeypatch):
    add_scripted_model()
    monkeypatch.setattr(sys, "path", list(sys.path))  # --config-dir adds to it
    yield
    sys.modules.pop("scripted", None)


@pytest.fixture(autouse=True)
def compose_each_config_once(monkeypatch):
    """Hydra would take most of these tests' time. Here a name always stands for the same YAML."""
    start = Catalog.__init__

    def start_with_memory(catalog, *arguments):
        start(catalog, *arguments)
        catalog._composed = COMPOSED

    monkeypatch.setattr(Catalog, "__init__", start_with_memory)
