"""What `model=` stands for."""

from collections.abc import Sequence

from tabbench.config.catalog import Catalog
from tabbench.config.overrides import Override

DEFAULT_MODEL = "mlp"


def expand_model_sets(overrides: Sequence[Override], catalog: Catalog) -> list[Override]:
    """The overrides, with exactly one `model=` that lists models by name."""
    if any(override.key == "model" for override in overrides):
        return list(overrides)
    return [Override("model", (DEFAULT_MODEL,)), *overrides]
