"""Categories that another program has respelt: a spreadsheet saves the code 01234 as 1234."""

from collections.abc import Mapping

import pandas as pd
import pyarrow as pa

from tabbench.data.readers.cells import as_categories

_MOST_SPELLINGS = 10_000  # keeps a column of padded ids from bloating the saved model


def spellings_of(values: pd.Categorical) -> dict[str, str]:
    """Each category by what it becomes as a number or a boolean, where that is unambiguous."""
    names = values.value_counts().sort_values(ascending=False, kind="stable").index
    names = pd.Series(names.astype("string"))
    padded = names[names.str.fullmatch(r"0\d+(\.\d+)?|\d+\.\d*0")].head(_MOST_SPELLINGS)
    plain = padded.str.replace(r"^0+(\d)", r"\1", regex=True)
    plain = plain.str.replace(r"\.0+$|(\.\d*[1-9])0+$", r"\1", regex=True)
    truths = names[names.str.lower().isin(["true", "false"])]
    others = pd.concat([truths.str.lower(), truths.str.upper(), truths.str.title(), plain])
    taken = names[names.isin(others)]  # this way round, since `names` may be a million
    others = others[~others.duplicated(keep=False) & ~others.isin(taken)]
    return dict(zip(others, names[others.index], strict=True))


def respelt(values: pd.Categorical, spellings: Mapping[str, str]) -> pd.Categorical:
    if not values.categories.isin(list(spellings)).any():
        return values
    names = pa.array([spellings.get(name, name) for name in values.categories])
    return as_categories(names.take(pa.array(values.codes, mask=values.codes < 0)))
