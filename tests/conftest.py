import gc
import os
import signal

import pytest

# Before torch or NumPy load: the tests run side by side, one to a core.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["HF_HUB_OFFLINE"] = "1"  # tests never download
os.environ["TABBENCH_OPENML_SERVER"] = "off"
os.environ["COLUMNS"] = "80"
# A shell's background job ignores Ctrl-C, and so would every command that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    """Spare each later collection of garbage a walk over all the libraries that are now loaded."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    """Each test has a working directory of its own, so `results/` starts empty."""
    monkeypatch.chdir(tmp_path)
