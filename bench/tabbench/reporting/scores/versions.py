"""Choosing which version of an edited model to use on each side of a comparison.

A results folder keeps the runs of every version, and so does a file exported from it. Matching
runs by their ids alone would compare the old version with itself, and miss what the edit did.
"""

import pandas as pd

from tabbench.errors import InputError
from tabbench.reporting.scores.table import Scores
from tabbench.wording import listing

_CELL = ["label", "dataset"]


def versions_to_compare(before: Scores, after: Scores) -> tuple[Scores, Scores]:
    """Keep the newest version that each side has of each model on each dataset.

    A score that has become outdated, and was not made again, counts as lost.
    """
    earlier, later = _with_versions(before), _with_versions(after)
    old, new = _up_to_date(earlier), _up_to_date(later)
    old, new = _last_run(old), _last_run(_preferring(new, ~_is_in(new, earlier)))
    for rows, others in ((old, new), (new, old)):
        unmatched = (
            _has_several_versions(rows) & ~_is_in(rows, others) & _is_in(rows, others, _CELL)
        )
        if unmatched.any():
            raise InputError(
                f"{rows['source'][unmatched].iloc[0]} holds several versions of "
                f"{listing(rows['label'][unmatched])}, and nothing says which to compare. "
                "Export the one that you mean, with `tabbench leaderboard --model`."
            )
    # A folder's `outdated` refers to today's code, and a file's to the code when it was written.
    was_current = (old["outdated"] == "") | (old["folder"] != "")
    is_stale = (new["outdated"] != "") & _is_in(new, old[was_current])
    new = new.assign(value=new["value"].mask(is_stale))
    note = (
        f"The code of {listing(new['label'][is_stale])} has changed, but its runs were not "
        "repeated. Their scores count as lost."
    )
    notes = [note] if is_stale.any() else []
    return before.revised(_relabelled(old)), after.revised(_relabelled(new), *notes)


def _with_versions(scores: Scores) -> pd.DataFrame:
    """The rows, with each run's plain `label`, its `version` and when it `finished`, if known."""
    rows = scores.rows
    parts = rows["model"].str.extract(r"(?s)(.+?)(?:#([0-9a-f]{8}))?\Z")
    times = {folder: result.finished for folder, result in scores.results.items()}
    return rows.assign(
        label=parts[0],
        version=rows["config_id"].where(rows["config_id"] != "", parts[1].fillna("")),
        finished=[times.get(folder) or "" for folder in rows["folder"]],
    )


def _up_to_date(rows: pd.DataFrame) -> pd.DataFrame:
    return _preferring(rows, rows["outdated"] == "")


def _last_run(rows: pd.DataFrame) -> pd.DataFrame:
    last = rows.groupby([*_CELL, "version"])["finished"].transform("max")
    return _preferring(rows, last == last.groupby([rows[key] for key in _CELL]).transform("max"))


def _preferring(rows: pd.DataFrame, is_preferred: pd.Series) -> pd.DataFrame:
    """Keep the preferred rows, or all rows where a model has none preferred on a dataset."""
    return rows[is_preferred | ~is_preferred.groupby([rows[key] for key in _CELL]).transform("any")]


def _is_in(rows: pd.DataFrame, others: pd.DataFrame, key: list[str] | None = None) -> pd.Series:
    own, theirs = (pd.MultiIndex.from_frame(s[key or [*_CELL, "version"]]) for s in (rows, others))
    return pd.Series(own.isin(theirs), rows.index)


def _has_several_versions(rows: pd.DataFrame) -> pd.Series:
    return rows.groupby(_CELL)["version"].transform("nunique") > 1


def _relabelled(rows: pd.DataFrame) -> pd.DataFrame:
    """Give a model its plain label on each dataset where it has only one version."""
    has_several = _has_several_versions(rows)
    return rows.assign(
        model=rows["model"].where(has_several, rows["label"]),
        config_id=rows["config_id"].where(
            has_several, rows.groupby("label")["config_id"].transform("first")
        ),
    ).drop(columns=["label", "version", "finished"])
