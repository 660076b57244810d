"""The JSON file that says what a saved model's folder holds, and in which format."""

import json
from pathlib import Path
from typing import Any

from tabbench.store.result import FORMAT, require_known_format


def write_manifest(path: Path, content: dict[str, Any]) -> None:
    path.write_text(json.dumps({"format": FORMAT} | content, indent=2))


def read_manifest(path: Path) -> dict[str, Any]:
    manifest = json.loads(path.read_bytes())
    require_known_format(path, manifest["format"])
    return manifest
