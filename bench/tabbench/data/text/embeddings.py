"""Texts as the vectors of a pretrained sentence model, each table's computed once."""

import hashlib
import io
import logging
import os
import re
from collections.abc import Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path
from threadpoolctl import threadpool_limits

from tabbench.data.text.hub import commit_of, fetch_settings
from tabbench.errors import InputError
from tabbench.hashing import file_hash
from tabbench.wording import how_to_install

logger = logging.getLogger(__name__)

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_MOST_NEW_TEXTS = 100_000  # whose vectors stay in memory, for a bag's members and for `explain`


@dataclass(frozen=True)
class SentenceModel:
    """A pretrained sentence model, at one version.

    `name` is a model on the Hugging Face Hub, or a folder's absolute path. `revision` is the commit
    there, or a hash of the folder's files.
    """

    name: str
    revision: str

    @classmethod
    def find(cls, name: str) -> Self:
        """Find the model that `preprocess.text` names, without loading it."""
        folder = Path(name).expanduser()
        if not (folder.is_dir() or _HUB_NAME.fullmatch(name)):
            raise InputError(
                f"preprocess.text={name}: there is no such folder. Give `ngrams`, a model's folder "
                "or its name on Hugging Face, as in sentence-transformers/all-MiniLM-L6-v2."
            )
        _require_installed(name)
        if folder.is_dir():
            return cls(str(folder.resolve()), _hash_of(folder))
        return cls(name, commit_of(name))

    def vectors(self, texts: Sequence[str]) -> np.ndarray:
        """A vector for each text.

        Texts that `store` has not seen are embedded on the CPU, and are not written to disk.
        """
        stored, recent = _memory(self)
        if len(recent) > _MOST_NEW_TEXTS:
            recent.clear()
        keys = list(map(_key, texts))
        new = {
            k: t for k, t in zip(keys, texts, strict=True) if k not in stored and k not in recent
        }
        if new:
            recent.update(zip(new, self._embed(list(new.values()), "cpu"), strict=True))
        return np.array([stored[k] if k in stored else recent[k] for k in keys], np.float64)

    def store(self, texts: Sequence[str], device: str, threads: int) -> None:
        """Load a column's vectors from the cache. The first process to need them computes them."""
        stored, keys = _memory(self)[0], list(map(_key, texts))
        if all(key in stored for key in keys):
            return
        root = Path(os.environ.get("TABBENCH_CACHE_DIR") or user_cache_path("tabbench"))
        file = root.expanduser() / "vectors" / self.revision / f"{_key(*texts).hex()}.npy"
        vectors = _saved(file)
        try:
            if vectors is None:
                file.parent.mkdir(parents=True, exist_ok=True)
                with FileLock(file.with_suffix(".lock")):
                    if (vectors := _saved(file)) is None:
                        logger.warning("Embedding %d texts once, with %s.", len(texts), self.name)
                        vectors = self._embed(texts, device, threads)
                        np.save(file.with_suffix(".draft.npy"), vectors)
                        file.with_suffix(".draft.npy").replace(file)
        except OSError as error:
            logger.warning("Embeddings cannot be kept (%s). Set TABBENCH_CACHE_DIR.", error)
        vectors = self._embed(texts, device, threads) if vectors is None else vectors
        stored.update(zip(keys, vectors, strict=True))

    def _embed(self, texts: Sequence[str], device: str, threads: int | None = None) -> np.ndarray:
        network = _load(self, device)
        with threadpool_limits(threads):
            vectors = network.encode([*texts], normalize_embeddings=True, show_progress_bar=False)
        return vectors.astype(np.float16)


@cache
def _memory(model: SentenceModel) -> tuple[dict[bytes, np.ndarray], dict[bytes, np.ndarray]]:
    """The vectors in memory, by text: those of tables, and those of new rows."""
    return {}, {}


def _key(*texts: str) -> bytes:
    return hashlib.sha256("\0".join(texts).encode()).digest()[:16]


def _saved(file: Path) -> np.ndarray | None:
    try:
        return np.asarray(np.load(file, mmap_mode="r"))
    except (OSError, ValueError, EOFError):  # absent or damaged
        return None


@lru_cache(1)
def _load(model: SentenceModel, device: str) -> Any:
    _require_installed(model.name)
    folder = Path(model.name)
    if folder.is_absolute() and _hash_of(folder) != model.revision:
        raise InputError(
            f"The sentence model that training used is no longer in {folder}. Put it back there, "
            "or repeat the run."
        )
    from sentence_transformers import SentenceTransformer, util  # takes seconds

    if device == "auto":  # CUDA or the CPU, as for our own networks
        device = "cuda" if util.get_device_name().startswith("cuda") else "cpu"
    options: dict[str, Any] = {"device": device}
    if not folder.is_absolute():
        options["revision"] = model.revision
        fetch_settings(model.name, model.revision)
    try:
        try:  # without the network if possible, since compute nodes often have none
            with redirect_stderr(io.StringIO()):  # or a progress bar breaks into our output
                return SentenceTransformer(model.name, local_files_only=True, **options)
        except (OSError, ValueError):
            return SentenceTransformer(model.name, **options)
    except Exception as error:  # each library that it builds on has its own
        raise InputError(f"The sentence model {model.name} cannot be loaded: {error}") from error


def _require_installed(name: str) -> None:
    if not find_spec("sentence_transformers"):
        raise InputError(
            f"preprocess.text={name} needs the package sentence-transformers, which is not "
            f"installed: {how_to_install('text')}."
        )


def _hash_of(folder: Path) -> str:
    names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))
    files = [folder / name for name in names if "/." not in f"/{name}"]
    return _key(*(file_hash(f) for f in files if f.is_file())).hex()
