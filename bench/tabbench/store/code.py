"""Finding and fingerprinting the source of a user's model, without running it."""

import ast
import hashlib
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from itertools import groupby
from pathlib import Path
from typing import Self

from tabbench.errors import InputError, StoreError
from tabbench.store.files import atomic, write_text
from tabbench.store.runs import CONFIG_FILE, RunStore

SOURCE_FOLDER = "source"
_ALIASES_FOLDER = "code"
_code_seen: dict[str, str | None] = {}
# Fields of a syntax tree that do not affect what the code does.
_IGNORED_FIELDS = ("ctx", "kind", "type_comment", "type_ignores")


@dataclass(frozen=True)
class Module:
    name: str
    path: Path
    text: bytes

    @property
    def place(self) -> Path:
        """Its path below the folder that it is imported from."""
        package = self.name.split(".")[: None if self.path.stem == "__init__" else -1]
        return Path(*package, self.path.name)


@dataclass(frozen=True)
class OwnCode:
    """A class's module and all the local modules that it imports, however deeply."""

    modules: list[Module]

    @classmethod
    def of(cls, class_path: str, folders: Sequence[str] = ()) -> Self | None:
        """Find a class's source, looking in `folders` first.

        Returns None for a class of tabbench or of an installed package.
        """
        found: dict[str, Module] = {}
        pending = [class_path.rpartition(".")[0]]
        while pending:
            for spec in _local_chain(pending.pop(), folders):
                if spec.name not in found and spec.origin and spec.origin.endswith(".py"):
                    path = Path(spec.origin)
                    found[spec.name] = Module(spec.name, path, path.read_bytes())
                    pending += _imports(spec, found[spec.name].text)
        return cls([found[name] for name in sorted(found)]) if found else None

    @property
    def fingerprint(self) -> str:
        """A hash that ignores comments, docstrings, layout and the version of Python."""
        return self._hash([_normalised(module.text) for module in self.modules])

    @property
    def byte_fingerprint(self) -> str:
        """A hash of the files' bytes, which format 1 has in a run's identity."""
        return self._hash([module.text.replace(b"\r\n", b"\n") for module in self.modules])

    def _hash(self, texts: list[bytes]) -> str:
        parts = (
            m.name.encode() + b"\0" + t + b"\0" for m, t in zip(self.modules, texts, strict=True)
        )
        return hashlib.sha256(b"".join(parts)).hexdigest()[:16]

    def alias_in(self, store: RunStore) -> str | None:
        """Return the hash of the bytes, if the store has runs of this source under that hash.

        New runs then use it too. It is recorded in the store, because a new comment would change
        it.
        """
        note = store.root / _ALIASES_FOLDER / self.fingerprint
        if _is_used_in(store, self.byte_fingerprint) and not note.exists():
            with suppress(StoreError):  # the folder may be someone else's
                write_text(note, self.byte_fingerprint)
            return self.byte_fingerprint
        return self._noted_alias(store.root)

    def _noted_alias(self, results_dir: Path) -> str | None:
        with suppress(OSError):
            return (results_dir / _ALIASES_FOLDER / self.fingerprint).read_text()
        return None

    def made(self, run: Path, code: str) -> bool:
        """Whether this source made the run in the folder `run`, whose settings have `code`."""
        alias = self._noted_alias(run.resolve().parents[1])
        if code in (self.fingerprint, self.byte_fingerprint, alias):
            return True
        # Compare only the modules that both sides have: one on PYTHONPATH may be missing in either.
        copies = [(run / SOURCE_FOLDER / module.place, module.text) for module in self.modules]
        same = [
            _normalised(copy.read_bytes()) == _normalised(now)
            for copy, now in copies
            if copy.exists()
        ]
        return bool(same) and all(same)

    def copy_to(self, run: Path) -> None:
        with atomic(run / SOURCE_FOLDER) as draft:
            for module in self.modules:
                (draft / module.place).parent.mkdir(parents=True, exist_ok=True)
                (draft / module.place).write_bytes(module.text)

    def commit(self) -> str | None:
        """Return the source's git commit, if any, with `-dirty` if these files differ from it."""
        home = self.modules[0].path.parent

        def git(*words: str | Path) -> str:
            command = ["git", "--no-optional-locks", "-C", home, *words]
            return subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True).strip()

        with suppress(OSError, subprocess.CalledProcessError):
            root = git("rev-parse", "--show-toplevel")
            paths = (module.path.resolve() for module in self.modules)
            changes = git("status", "-s", "--", *(p for p in paths if p.is_relative_to(root)))
            return git("rev-parse", "HEAD") + ("-dirty" if changes else "")
        return None


def importable_folders(config_dirs: Sequence[str | Path]) -> tuple[Path, ...]:
    """Put the user's config folders on the import path, and return them as absolute paths."""
    folders = tuple(Path(folder).expanduser().resolve() for folder in config_dirs)
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"--config-dir {folder}: there is no such folder.")
        if str(folder) not in sys.path:
            sys.path.insert(0, str(folder))
    return folders


def code_fingerprint(class_path: str) -> str | None:
    source = OwnCode.of(class_path)
    return source.fingerprint if source else None


def fingerprint_to_run(path: str) -> str | None:
    """Return `code_fingerprint`, and make sure that the code which runs next matches it.

    Modules that were edited since the last call, as happens in a notebook, are imported anew.
    Otherwise the old code's results would be stored under the new fingerprint.
    """
    source = OwnCode.of(path)
    code = source.fingerprint if source else None
    if source and _code_seen.get(path, code) != code:
        for module in source.modules:
            sys.modules.pop(module.name, None)
    _code_seen[path] = code
    return code


def is_unchanged(class_path: str, code: str | None) -> bool:
    source = OwnCode.of(class_path)
    return code in (source.fingerprint, source.byte_fingerprint) if source else code is None


@lru_cache(maxsize=64)  # a sweep asks once for each dataset
def _is_used_in(store: RunStore, code: str) -> bool:
    configs = (folder / CONFIG_FILE for folder in store.folders.values())
    return any(config.is_file() and code.encode() in config.read_bytes() for config in configs)


@cache
def _normalised(text: bytes) -> bytes:
    return _dump(ast.parse(text)).encode()


def _dump(node: object) -> str:
    """Write a syntax tree as text. Unlike `ast.dump`, this is the same on every Python version."""
    if isinstance(node, ast.Constant):
        return f"<{node.value!a}>"
    if isinstance(node, ast.JoinedStr):  # versions cut an f-string's text at different places
        parts: list[str] = []
        for is_text, pieces in groupby(node.values, lambda v: isinstance(v, ast.Constant)):
            if not is_text:
                parts += map(_dump, pieces)
            elif text := "".join(vars(piece)["value"] for piece in pieces):
                parts.append(ascii(text))
        return f"f({','.join(parts)})"
    if isinstance(node, ast.AST):
        fields = [(n, _dump(v)) for n, v in ast.iter_fields(node) if n not in _IGNORED_FIELDS]
        shown = [f"{name}={text}" for name, text in sorted(fields) if text not in ("None", "[]")]
        return f"{type(node).__name__}({','.join(shown)})"
    if isinstance(node, list):
        return f"[{','.join(_dump(item) for item in node if not _does_nothing(item))}]"
    return ascii(node)


def _does_nothing(node: object) -> bool:
    """Whether a statement is a docstring or `pass`."""
    is_bare_value = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_bare_value or isinstance(node, ast.Pass)


def _local_chain(module: str, folders: Sequence[str]) -> Iterator[ModuleSpec]:
    """Yield the local packages and the module that importing `module` would run."""
    top, *inner = module.split(".")
    if top in ("", "tabbench", "__main__") or top in sys.stdlib_module_names:
        return
    spec = PathFinder.find_spec(top, [*folders, *sys.path])
    spec = spec or (None if top in sys.modules else find_spec(top))
    while spec is not None and not _is_installed(spec):
        yield spec
        folders = list(spec.submodule_search_locations or ())
        if not (inner and folders):
            return
        # Search by the last part of the name: a dotted name needs its parents to be imported.
        name, spec = f"{spec.name}.{inner[0]}", PathFinder.find_spec(inner.pop(0), folders)
        if spec is not None:
            spec.name = name


def _is_installed(spec: ModuleSpec) -> bool:
    parts = Path(spec.origin or "").parts
    return "site-packages" in parts or "dist-packages" in parts


def _imports(spec: ModuleSpec, source: bytes) -> Iterator[str]:
    try:
        tree = ast.parse(source, spec.origin or spec.name)
    except SyntaxError as error:
        raise InputError(f"{error.filename}, line {error.lineno}: {error.msg}.") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (spec.parent or not node.level):
            base = resolve_name("." * node.level + (node.module or ""), spec.parent)
            yield from (f"{base}.{alias.name}" for alias in node.names)
