"""A second file with the test rows: typed as the first, and joined to it."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from tabbench.data.columns.kinds import Reading
from tabbench.data.columns.layout import Layout, named_by_position, read_again, with_columns
from tabbench.data.columns.screening import check_cells
from tabbench.data.columns.target import Target
from tabbench.data.readers.cells import as_text, match_column
from tabbench.data.table import Source
from tabbench.errors import InputError
from tabbench.specs import DatasetSpec, SplitSpec
from tabbench.wording import quoted


def join_test_file(
    source: Source, test: Source, first: Mapping[str, Reading], spec: DatasetSpec, layout: Layout
) -> tuple[dict[str, Reading], pd.Series, list[str]]:
    """Append the test file's rows. Returns the readings, the target's cells and any notices."""
    target = layout["target"]
    if spec.header == 0 and not test.has_types:
        test = named_by_position(test, layout)
    if not match_column(target, test.frame.columns):
        raise _no_labels(f"{test.name} lacks the column {target!r}")
    try:
        test = with_columns(test, first)
        typed = read_again(test, {name: r.kind for name, r in first.items()}, spec, layout)
        notices = [*test.notices, *typed.notices, *check_cells(test, typed.readings, target)]
    except InputError as error:
        raise InputError("\n".join([f"In the test file: {error}", *test.notices])) from None
    if pd.isna(typed.readings[target].values).all():
        raise _no_labels(f"{test.name} has no values in {target!r}")
    cells = pd.concat([as_text(part.frame[target]).to_pandas() for part in (source, test)])
    joined = {name: _joined(reading, typed.readings[name]) for name, reading in first.items()}
    notices = [f"In {test.name}: {notice}" for notice in notices]
    return joined, cells.reset_index(drop=True).rename(target), notices


def check_labels(target: Target, source: Source, split: SplitSpec) -> list[str]:
    """Refuse a test file that shares no label with training, and warn if its rows are pooled."""
    assert source.test
    train, test = np.split(target.values, [np.count_nonzero(target.known[: len(source.frame)])])
    if target.classes and not np.isin(test, train).any():
        known, new = ([target.classes[c] for c in np.unique(part)] for part in (train, test))
        raise InputError(
            f"No label of {source.test.name} occurs in training: it has {quoted(new, 4)}, and "
            f"{source.name} has {quoted(known, 4)}. Spell the labels alike in both files."
        )
    if split.kind == "auto":
        return []
    return [
        f"split={split.kind} pools the rows of {source.test.name} with the others and splits them "
        "anew, so some are trained on. To test on that file alone, leave `split` out."
    ]


def _no_labels(problem: str) -> InputError:
    return InputError(
        f"{problem}, so it cannot be scored. Leave out dataset.test_path, and afterwards give the "
        "file to `tabbench predict`."
    )


def _joined(first: Reading, second: Reading) -> Reading:
    if first.kind == "categorical":
        return Reading(
            first.kind, pd.api.types.union_categoricals([first.values, second.values], True)
        )
    return Reading(first.kind, np.concatenate([first.values, second.values]))
