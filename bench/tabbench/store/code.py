"""A fingerprint of the source of a user's own model, found without running any of it."""

import ast
import hashlib
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

from tabbench.errors import InputError


def code_fingerprint(class_path: str) -> str | None:
    """A hash of the class's module and all the local modules that it imports, however deeply.

    Installed packages and tabbench are not local: None if the class comes from one of them.
    """
    digest, sources = hashlib.sha256(), local_sources(class_path)
    for name, source in sorted(sources.items()):
        digest.update(name.encode() + b"\0" + source.replace(b"\r\n", b"\n") + b"\0")
    return digest.hexdigest()[:16] if sources else None


def local_sources(class_path: str) -> dict[str, bytes]:
    """By module name."""
    sources: dict[str, bytes] = {}
    pending = [class_path.rpartition(".")[0]]
    while pending:
        for spec in _local_chain(pending.pop()):
            if spec.name not in sources and spec.origin and spec.origin.endswith(".py"):
                sources[spec.name] = Path(spec.origin).read_bytes()
                pending += _imports(spec, sources[spec.name])
    return sources


def _local_chain(module: str) -> Iterator[ModuleSpec]:
    """The local packages and the module that importing `module` would run."""
    top, *inner = module.split(".")
    if top in ("", "tabbench", "__main__") or top in sys.stdlib_module_names:
        return
    spec = PathFinder.find_spec(top) or (None if top in sys.modules else find_spec(top))
    while spec is not None and not _is_installed(spec):
        yield spec
        folders = list(spec.submodule_search_locations or ())
        if not (inner and folders):
            return
        # By its last part alone: a dotted name would make the finder look for imported parents.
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
