"""From overrides to the settings of every model on every dataset.

The model's side and the data's side of the config are composed apart and then paired, so
20 models on 50 datasets take 70 compositions and not 1,000.
"""

from collections.abc import Sequence
from itertools import product

from tabbench.config.catalog import Catalog
from tabbench.config.datasets import DATA_BLOCKS, compose_datasets
from tabbench.config.models import compose_methods
from tabbench.config.overrides import Override
from tabbench.specs import Settings


def compose_settings(overrides: Sequence[Override], catalog: Catalog) -> list[Settings]:
    """Settings for each combination of the overrides' values, dataset by dataset."""
    methods = compose_methods([o for o in overrides if o.block not in DATA_BLOCKS], catalog)
    datasets = compose_datasets([o for o in overrides if o.block in DATA_BLOCKS], catalog)
    return [
        Settings.parse(method | data | {"metric": method["metric"] or data["metric"]})
        for data, method in product(datasets, methods)
    ]
