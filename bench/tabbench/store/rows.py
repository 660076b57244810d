"""rows/: the rows that `explain` needs, so that it works without the data's file.

It lies beside model/ and not in it, so that a model can be handed on without these rows.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from tabbench.errors import StoreError
from tabbench.store.files import atomic

ROWS_FOLDER = "rows"
MOST_VALIDATION_ROWS = 5000


def write_rows(folder: Path, validation: pd.DataFrame, training: pd.Series) -> None:
    """Store a sample of validation features, and training targets. Both are indexed by row."""
    chosen = np.random.RandomState(0).permutation(len(validation))[:MOST_VALIDATION_ROWS]
    sample = validation.iloc[np.sort(chosen)].copy()
    for name in sample.select_dtypes("category"):  # or other rows' values would be stored too
        sample[name] = sample[name].cat.remove_unused_categories()
    with atomic(folder / ROWS_FOLDER) as draft:
        draft.mkdir()
        sample.rename_axis(index=None).to_parquet(draft / "validation.parquet", index=True)
        targets = pd.DataFrame({"row": training.index, "target": training.to_numpy()})
        targets.to_parquet(draft / "training.parquet", index=False)


def read_rows(folder: Path) -> tuple[pd.DataFrame, pd.Series]:
    """Read the validation features and training targets that `write_rows` stored."""
    path = folder / ROWS_FOLDER
    try:
        validation = pd.read_parquet(path / "validation.parquet")
        training = pd.read_parquet(path / "training.parquet")
    except (OSError, ValueError) as error:
        raise StoreError(f"Could not read the validation rows in {path}: {error}") from error
    # Parquet forgets that a column with only missing values was categorical.
    empty = {name: "category" for name, dtype in validation.dtypes.items() if dtype == "object"}
    return validation.astype(empty), training.set_index("row")["target"]
