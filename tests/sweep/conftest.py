import sys

import pytest

from sweep_helpers import add_scripted_model


@pytest.fixture(autouse=True)
def scripted_model(in_empty_folder, monkeypatch):
    add_scripted_model()
    monkeypatch.setattr(sys, "path", list(sys.path))  # --config-dir adds to it
    yield
    sys.modules.pop("scripted", None)
