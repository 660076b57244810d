"""The pretrained weights that are on this machine. Needs none of the optional packages."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

from platformdirs import user_cache_path, user_data_path


def weights_folder() -> Path:
    named = os.environ.get("TABBENCH_WEIGHTS")
    return Path(named).expanduser() if named else user_cache_path("tabbench") / "weights"


def tabpfn_folder() -> Path:
    """Where the `tabpfn` package keeps its downloads. Asking the package would load torch."""
    named = os.environ.get("TABPFN_MODEL_CACHE_DIR")
    if not named and sys.platform == "win32":
        return user_data_path("tabpfn", appauthor=False, roaming=True)
    return Path(named).expanduser() if named else user_cache_path("tabpfn")


def is_on_disk(pattern: str) -> bool:
    """Whether weights that match this pattern are on this machine. It does not load torch."""
    folders = weights_folder(), tabpfn_folder()
    return any(any(folder.glob(pattern)) for folder in folders) or _is_in_hub_cache(pattern)


def _is_in_hub_cache(pattern: str) -> bool:
    if not find_spec("huggingface_hub"):
        return False
    from huggingface_hub.constants import HF_HUB_CACHE

    return any(Path(HF_HUB_CACHE).glob(f"*/snapshots/*/{pattern}"))
