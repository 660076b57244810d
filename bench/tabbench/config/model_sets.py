"""What `model=` stands for: names, and the sets `all` and `fast`."""

import logging
from collections.abc import Iterator, Sequence

from tabbench.config.catalog import Catalog
from tabbench.config.overrides import Override
from tabbench.models.factory import is_installed

logger = logging.getLogger(__name__)

DEFAULT_MODEL = "mlp"
MODEL_SETS = ("all", "fast")


def expand_model_sets(overrides: Sequence[Override], catalog: Catalog) -> list[Override]:
    """The overrides, with exactly one `model=` that lists models by name."""
    typed = [override.values for override in overrides if override.key == "model"]
    names: list[str] = []
    for name in typed[-1] if typed else [DEFAULT_MODEL]:
        names += _members(name, catalog) if name in MODEL_SETS else [name]
    others = [override for override in overrides if override.key != "model"]
    return [Override("model", tuple(dict.fromkeys(names or [DEFAULT_MODEL]))), *others]


def _members(model_set: str, catalog: Catalog) -> Iterator[str]:
    """No set holds the `_paper` variants, which repeat a model at many times its cost."""
    for name in catalog.options("model"):
        if name.endswith("_paper"):
            continue
        about = catalog.about(name)
        if model_set == "fast" and not about.fast:
            continue
        if is_installed(about):
            yield name
        else:
            needed = f"the extra tabbench[{about.extra}]" if about.extra else about.requires
            logger.warning("model=%s leaves out %s, which needs %s.", model_set, name, needed)
