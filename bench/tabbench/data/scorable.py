"""What a table's weights and groups leave impossible to score."""

import numpy as np

from tabbench.data.table import Table
from tabbench.errors import InputError
from tabbench.specs import SplitSpec
from tabbench.wording import quoted

_FEWEST_ROWS = 10  # below which one row may well weigh as much as all others


def require_scorable(table: Table, split: SplitSpec) -> None:
    """Refuse a table on which fewer than two classes can be scored."""
    causes = _unscorable_classes(table, split)
    if causes and len(table.classes) - sum(map(len, causes.values())) < 2:
        raise InputError(
            f"No model can be scored on {table.name}, since that takes two classes. "
            + " ".join(_sentences(causes))
        )


def scoring_warnings(table: Table, split: SplitSpec) -> list[str]:
    warnings = _sentences(_unscorable_classes(table, split))
    if table.weights is not None and len(table) >= _FEWEST_ROWS:
        heaviest = table.weights.argmax()
        if (share := table.weights[heaviest] / table.weights.sum()) > 0.5:
            warnings.append(
                f"Data row {table.rows[heaviest] + 1:,} has {share:.1%} of all the weight, so it "
                "decides a fit or a score almost alone. Check its weight."
            )
    return warnings


def _unscorable_classes(table: Table, split: SplitSpec) -> dict[str, list[str]]:
    """The classes that cannot be both learnt and scored, by the cause."""
    if not table.classes:
        return {}
    counted = slice(None) if table.weights is None else table.weights > 0
    rows = np.bincount(table.target[counted], minlength=len(table.classes))
    groups = np.full(len(rows), 2)
    if split.kind == "group" and table.split_key is not None:
        group_of = np.unique_inverse(table.split_key[counted]).inverse_indices
        pairs = np.unique(group_of * len(rows) + table.target[counted])
        groups = np.bincount(pairs % len(rows), minlength=len(rows))
    causes = {
        "has no weight": rows == 0,
        "has only one row": rows == 1,
        f"lies in one group of {split.column!r}": (rows > 1) & (groups == 1),
    }
    named = {cause: np.array(table.classes)[found].tolist() for cause, found in causes.items()}
    return {cause: labels for cause, labels in named.items() if labels}


def _sentences(causes: dict[str, list[str]]) -> list[str]:
    return [
        f"{'Each of the classes' if labels[1:] else 'The class'} {quoted(labels)} {cause}, and so "
        "cannot be scored."
        for cause, labels in causes.items()
    ]
