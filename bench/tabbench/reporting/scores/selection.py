"""Which rows enter a leaderboard, and the metric that each dataset is ranked by."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from tabbench.errors import InputError
from tabbench.fitting.own_metrics import OwnMetrics
from tabbench.reporting.scores.names import join_sources, tell_apart
from tabbench.reporting.scores.rescoring import with_scores_in
from tabbench.reporting.scores.table import OUT_OF_FOLD, Scores
from tabbench.stats.metrics import DEFAULT_METRIC, METRICS
from tabbench.wording import listing, names_matching

_PROTOCOL = re.compile(
    r",?(?<=[,[])((bag|members|max_rows)=[\dx]+|refit)(?=[],])| \(tuned[^()]*\)$"
)


@dataclass(frozen=True)
class Selection:
    """The options of a leaderboard. A filter holds names or `*` patterns, comma-separated."""

    metrics: Sequence[str] = ()
    models: Sequence[str] = ()
    datasets: Sequence[str] = ()
    tasks: Sequence[str] = ()
    complete_only: bool = False
    assume_same_splits: bool = False
    own: OwnMetrics = field(default_factory=OwnMetrics)
    current_only: bool = False
    config_dirs: Sequence[str | Path] = ()
    datasets_of: Sequence[str] = ()
    against: str | None = None

    @property
    def metric_names(self) -> list[str]:
        return [name.strip() for word in self.metrics for name in word.split(",")]


def select(scores: Scores, selection: Selection) -> Scores:
    """Return the rows asked for, renamed so that rows with equal names can be pooled."""
    named = tell_apart(scores)
    keep = passes_filters(named.rows, selection)
    out_of_fold = keep & named.rows["given_dataset"].str.contains(OUT_OF_FOLD, regex=False)
    if out_of_fold.any() and (keep & ~out_of_fold).any():
        keep &= ~out_of_fold
        note = (
            "Left out the runs without test rows, whose scores are not comparable. To rank them: "
            f"--dataset '*{OUT_OF_FOLD}'"
        )
        scores = scores.revised(scores.rows, note)
    if selection.datasets_of:
        scores = scores.revised(scores.rows, *_other_splits(named.rows, keep, selection))
    if not keep.all():
        named = tell_apart(scores.revised(scores.rows[keep]))  # fewer names may clash now
    joined = join_sources(named, selection.assume_same_splits)
    return with_scores_in(joined, selection.metric_names, selection.own)


def _other_splits(rows: pd.DataFrame, keep: pd.Series, selection: Selection) -> list[str]:
    """A note on the runs that `--datasets-of` leaves out, though their dataset's name is kept."""
    wanted = passes_filters(rows, replace(selection, datasets_of=()))
    lost = rows[wanted & ~keep & rows["given_dataset"].isin(rows["given_dataset"][keep])]
    if lost.empty:
        return []
    return [
        f"--datasets-of leaves out the runs of {listing(lost['model'], 3)} on "
        f"{listing(lost['given_dataset'])}, which used other data or splits. To compare with them, "
        "repeat their split: for our leaderboard that is suite=reference."
    ]


def passes_filters(rows: pd.DataFrame, selection: Selection) -> pd.Series:
    datasets = _matching(rows, "dataset", selection.datasets)
    datasets &= rows["dataset"].isin(
        rows["dataset"][_matching(rows, "model", selection.datasets_of)]
    )
    # Rows without fingerprints might belong to any variant of a chosen dataset, so keep them.
    chosen = set(rows["given_dataset"][datasets].unique())
    datasets |= (rows["data_fingerprint"] == "") & rows["dataset"].isin(chosen)
    keep = datasets & _matching(rows, "model", selection.models) & _in_tasks(rows, selection.tasks)
    if not keep.any():
        raise InputError("No run matches all of --model, --dataset and --task. Loosen one.")
    return keep


def with_one_metric(scores: Scores, wanted: Sequence[str]) -> Scores:
    """Keep one metric per dataset: the first of `wanted` that it has, or one all sources have."""
    rows = scores.rows
    chosen = _choose_metrics(rows, wanted, [*scores.metrics])
    left_out = listing(name for name in rows["dataset"].unique() if name not in chosen)
    lack = f"no {' or '.join(wanted)}" if wanted else "no metric that all sources have"
    if not chosen:
        found = listing(rows["metric"].unique(), len(METRICS))
        raise InputError(f"There is {lack} on {left_out}. The scores are in {found}.")
    metric = rows["dataset"].map(chosen)
    keep = metric.notna() & ((rows["metric"] == metric) | (rows["status"] != "done"))
    notes = [f"Left out, having {lack}: {left_out}."] if left_out else []
    scored = keep.groupby([rows["dataset"], rows["model"]]).transform("any")
    if unscored := listing(rows["model"][metric.notna() & ~scored]):
        notes.append(f"Some scores of {unscored} are in another metric and count as missing.")
    return scores.revised(rows.assign(metric=metric)[keep], *notes)


def _choose_metrics(rows: pd.DataFrame, wanted: Sequence[str], known: list[str]) -> dict[str, str]:
    done = rows[rows["value"].notna() & rows["metric"].isin(known)]
    offered: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for dataset, source, metric in done.groupby(["dataset", "source", "metric"]).size().index:
        offered[dataset][source].add(metric)
    models = done.groupby(["dataset", "metric"])["model"].nunique().to_dict()
    votes = Counter(done.groupby(["dataset", "run_metric"])["model"].nunique().to_dict())
    chosen = {}
    for dataset, sources in offered.items():
        if wanted:
            usable = [name for name in wanted if (dataset, name) in models]
        else:
            common = set.intersection(*sources.values())
            usable = [
                name for name in dict.fromkeys([*DEFAULT_METRIC.values(), *known]) if name in common
            ]
            usable.sort(key=lambda name: (-models[dataset, name], -votes[dataset, name]))
        if usable:
            chosen[dataset] = usable[0]
    # Where nothing finished, the failures still count.
    unfinished = rows[~rows["dataset"].isin(offered) & rows["metric"].isin(wanted or known)]
    return chosen | dict(unfinished[["dataset", "metric"]].to_numpy())


def _matching(rows: pd.DataFrame, column: str, words: Sequence[str]) -> pd.Series:
    if not words:
        return pd.Series(True, index=rows.index)
    given = rows[f"given_{column}"]
    plain = (
        given.map({n: _without_protocol(n) for n in given.unique()}) if column == "model" else given
    )
    names = sorted({*rows[column].unique(), *given.unique(), *plain.unique()})
    wanted = [name for word in words for name in names_matching(word, names, column)]
    return rows[column].isin(wanted) | given.isin(wanted) | plain.isin(wanted)


def _without_protocol(label: str) -> str:
    """A label as it would be if the model were neither bagged, refitted nor tuned."""
    return _PROTOCOL.sub("", label).replace("[,", "[").removesuffix("[]")


def _in_tasks(rows: pd.DataFrame, words: Sequence[str]) -> pd.Series:
    if not words:
        return pd.Series(True, index=rows.index)
    choices = [*DEFAULT_METRIC, "classification"]
    tasks = {task for word in words for task in names_matching(word, choices, "task")}
    if "classification" in tasks or {"binary", "multiclass"} <= tasks:
        tasks |= {"binary", "multiclass", "classification"}
    by_metric = {
        m.name: "regression" if m.for_regression else "classification" for m in METRICS.values()
    }
    stated = rows["task"].replace("", None).groupby(rows["dataset"]).transform("first")
    task = stated.fillna(rows["metric"].map(by_metric))
    vague = rows["dataset"][task == "classification"]
    if len(vague) and tasks & {"binary", "multiclass"} and "classification" not in tasks:
        raise InputError(
            f"Nothing says whether these are binary or multiclass: {listing(vague)}. "
            "Add a `task` column, or use --task classification."
        )
    return task.isin(tasks)
