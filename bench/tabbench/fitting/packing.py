"""Packing a saved model's files into plain values, so that a pickle names no internal class."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypedDict

from tabbench.fitting.intervals import INTERVALS_FOLDER, Intervals
from tabbench.fitting.predictor import Predictor, load_predictor, write_model
from tabbench.models.loading.trust import EVERYTHING


class Packed(TypedDict):
    files: dict[str, bytes]
    device: str
    threads: int | None


def pack(predictor: Predictor, intervals: Intervals | None) -> Packed:
    first = predictor.pipelines[0]
    with TemporaryDirectory() as parent:
        write_model(folder := Path(parent, "model"), predictor.save, intervals)
        paths = filter(Path.is_file, folder.rglob("*"))
        files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
    device = "cpu" if first.model.hardware == "cpu" else "auto"
    return {"files": files, "device": device, "threads": first.model.threads}


def unpack(packed: Packed) -> tuple[Predictor, Intervals | None]:
    """Load what `pack` returned. All classes are trusted, as a pickle can run any code anyway."""
    with TemporaryDirectory() as folder:
        for name, content in packed["files"].items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(content)
        predictor = load_predictor(Path(folder), packed["device"], [EVERYTHING])
        intervals = Path(folder, INTERVALS_FOLDER)
        for pipeline in predictor.pipelines:
            pipeline.model.threads = packed["threads"]
        return predictor, Intervals.load(intervals) if intervals.exists() else None
