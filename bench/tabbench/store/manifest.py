"""The JSON file that says what a saved model's folder holds, and in which format."""

import json
from pathlib import Path
from typing import Any

from tabbench.store.files import write_text
from tabbench.store.result import FORMAT, require_known_format

PIPELINE_FILE = "pipeline.json"


def write_manifest(path: Path, content: dict[str, Any]) -> None:
    write_text(path, json.dumps({"format": FORMAT} | content, indent=2))


def read_manifest(path: Path) -> dict[str, Any]:
    manifest = json.loads(path.read_bytes())
    require_known_format(path, manifest["format"])
    return manifest
