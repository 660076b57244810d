"""Which classes a saved model may name. Importing a module runs it, so that takes consent."""

import shlex
import sys
from collections.abc import Iterable, Sequence
from importlib.machinery import PathFinder
from importlib.util import find_spec

from tabbench.errors import InputError

_OURS = "tabbench.models"
EVERYTHING = "*"  # in place of a trusted module


def is_trusted(class_path: str, trust: Sequence[str]) -> bool:
    return EVERYTHING in trust or class_path.startswith(tuple(f"{module}." for module in trust))


def require_trusted(
    class_paths: Iterable[str], trust: Sequence[str], subject: str = "This model"
) -> None:
    """Refuse a class that lies in no trusted module or package."""
    foreign = sorted(path for path in class_paths if not is_trusted(path, trust))
    if foreign:
        packages = dict.fromkeys(path.partition(".")[0] for path in foreign)
        flags = " ".join(f"--trust {shlex.quote(package)}" for package in packages)
        raise InputError(
            f"{subject} is made of {', '.join(foreign)}, and loading it runs that code from "
            f"outside tabbench. If you trust it, add {flags} (in Python, trust={list(packages)})."
        )


def admit_model(model_class: str, trust: Sequence[str], config_dirs: Sequence[str]) -> None:
    """Make the class that a stored file names importable, if it is ours or trusted."""
    require_trusted([model_class], [_OURS, *trust])
    make_importable(model_class, config_dirs)


def make_importable(
    class_path: str, config_dirs: Sequence[str], subject: str = "This model"
) -> None:
    """Look for a trusted class that cannot be found otherwise where its run found it."""
    package = class_path.partition(".")[0]
    if package in sys.modules or find_spec(package):
        return
    folder = next((f for f in config_dirs if PathFinder.find_spec(package, [f])), None)
    if folder is None:
        raise InputError(
            f"{subject} needs the module {package}, which cannot be found. Install it, or name "
            "its folder with --config-dir."
        )
    sys.path.append(folder)
