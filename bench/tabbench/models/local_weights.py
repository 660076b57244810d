"""The pretrained weights that are on this machine. Needs none of the optional packages."""

import os
from importlib.util import find_spec
from pathlib import Path

from platformdirs import user_cache_path


def weights_folder() -> Path:
    named = os.environ.get("TABBENCH_WEIGHTS")
    return Path(named).expanduser() if named else user_cache_path("tabbench") / "weights"


def is_at_hand(pattern: str) -> bool:
    """Whether weights of this name need no download. Asking the model itself would load torch."""
    return any(weights_folder().glob(pattern)) or _is_in_hub_cache(pattern)


def _is_in_hub_cache(pattern: str) -> bool:
    if not find_spec("huggingface_hub"):
        return False
    from huggingface_hub.constants import HF_HUB_CACHE

    return any(Path(HF_HUB_CACHE).glob(f"*/snapshots/*/{pattern}"))
