"""What a leaderboard means, in sentences."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import scipy

from tabbench.reporting.ranking.evidence import Evidence, Standing
from tabbench.reporting.ranking.matrix import Grid
from tabbench.reporting.scores.table import StoredRun
from tabbench.wording import counted, listing, score_text

_CLAUSES = {
    Standing.CLOSE: "{} cannot be told apart from it",
    Standing.BETTER: "head to head it loses to {}",
    Standing.TOO_FEW_DATASETS: "there are too few datasets to test it against {}",
    Standing.TOO_FEW_FOLDS: "there are too few folds to test it against {}",
    Standing.UNTESTED: "it could not be tested against {}",
}

_MOST_CAUTIONS = 3


def verdict(grid: Grid, table: pd.DataFrame, evidence: Evidence) -> str:
    if table["rank"].isna().all() and table["datasets"].any():
        return "No two models ran on the same data and split, so there is nothing to rank."
    best, winner = table.index[0], table.iloc[0]
    if not winner["datasets"]:
        return "Every model has a failed run on every dataset, so none can be ranked first."
    if len(grid.datasets) == 1:
        score = score_text(grid.scores[0, best])
        where = f"on {grid.datasets[0]} ({grid.metrics[0].name} {score})"
    else:
        covered = f"{winner['datasets']} of " if winner["missing"] else ""
        where = f"on {covered}{len(grid.datasets)} datasets (mean rank {winner['mean_rank']:.2f})"
    if table["rank"].count() == 1:
        return f"{winner['model']} is the only model with a score {where}."
    equals = table["model"][table["rank"].eq(1).fillna(False)].iloc[1:].tolist()
    lead = f"shares first place with {listing(equals, 4)}" if equals else "ranks first"
    rivals = table["model"].iloc[1:]
    clauses = []
    for standing, clause in _CLAUSES.items():
        names = [name for m, name in rivals.items() if evidence.standings[m] == standing]
        if standing == Standing.CLOSE:  # a shared place has said so already
            names = [name for name in names if name not in equals]
        if len(names) == len(rivals) > 3:
            clauses.append(clause.format("the other models"))
        elif names:
            clauses.append(clause.format(listing(names, 12)))
    if clauses:
        return f"{winner['model']} {lead} {where}, but {', and '.join(clauses)}."
    if equals:
        return f"{winner['model']} {lead} {where}."
    if Standing.WORSE not in evidence.standings:
        return f"{winner['model']} {lead} {where}; every other model failed."
    return f"{winner['model']} {lead} {where}, and its lead over every other model is significant."


def ranked_by(grid: Grid) -> str:
    counts = Counter(metric.name for metric in grid.metrics).most_common()
    if len(counts) == 1:
        direction = "higher" if grid.metrics[0].higher_is_better else "lower"
        return f"Ranked by test {counts[0][0]} ({direction} is better).{_positive_classes(grid)}"
    shares = [f"{name} on {counted(count, 'dataset')}" for name, count in counts]
    return f"Ranked by test {listing(shares)}.{_positive_classes(grid)}"


def _positive_classes(grid: Grid) -> str:
    """Where the metric depends on it."""
    one_sided = [metric.name for metric in grid.metrics if metric.one_sided]
    rows = grid.rows[grid.rows["metric"].isin(one_sided) & (grid.rows["positive"] != "")]
    labels = [
        repr(label) + f" on {dataset}" * (len(grid.datasets) > 1)
        for dataset, label in rows.groupby("dataset")["positive"].first().items()
    ]
    return f" The positive class is {listing(labels)}." if labels else ""


def caveats(grid: Grid, runs: Sequence[StoredRun]) -> Iterator[str]:
    models = np.array(grid.models, dtype=object)
    if failed := listing(models[grid.failed.any(axis=0)]):
        yield f"! Failed runs: {failed}. A model ranks last on a dataset where a run of it failed."
    if partial := listing(models[grid.partial.any(axis=0)]):
        yield (
            f"* Partial coverage (unsupported or not run): {partial}. Models are compared pair "
            "by pair, on the datasets and folds that both have."
        )
    yield from dict.fromkeys(metric.warning for metric in grid.metrics if metric.warning)
    scored = zip(grid.metrics, grid.scores, strict=True)
    if beaten := listing(m.name for m, scores in scored if (m.error(scores) < -1e-9).any()):
        yield f"Scores pass the `best` declared for {beaten}, so improvability is overstated."
    yield from _cautions(runs)
    meetings = grid.met.sum(axis=0)
    ranked = meetings.any(axis=0)
    count, groups = scipy.sparse.csgraph.connected_components(meetings[np.ix_(ranked, ranked)])
    if count > 1:
        shown = "; ".join(listing(models[ranked][groups == group], 2) for group in range(count))
        yield f"These groups share no dataset, so their order says nothing between them: {shown}."
    if machines := _mixed_hardware(grid.rows[grid.rows["fit_seconds"].notna()]):
        yield f"Timings come from mixed hardware and are not comparable: {machines}."
    cut_short = [run for run in runs if run.result.time_limit_reached]
    if cut_short:
        yield f"A time limit stopped some runs of {listing(run.model for run in cut_short)}."
    stopped = grid.rows["folder"].isin([str(run.folder) for run in cut_short])
    timed = grid.rows[grid.rows["value"].notna() & (grid.rows["time_limit"].notna() | stopped)]
    if machines := _mixed_hardware(timed):
        yield (
            f"Runs of {listing(timed['model'])} had a time limit on different machines, so their "
            f"scores depend on which was faster: {machines}."
        )
    libraries = grid.rows[grid.rows["library"] != ""].drop_duplicates(["model", "library"])
    for _, users in libraries.groupby(libraries["library"].map(lambda text: text.split()[0])):
        if len(versions := sorted(set(users["library"]))) > 1:
            yield f"Runs of {listing(users['model'])} mix library versions: {listing(versions)}."


def _mixed_hardware(rows: pd.DataFrame) -> str:
    machines = [f"[{machine or 'not stated'}]" for machine in sorted(rows["hardware"].unique())]
    return listing(machines, 3) if len(machines) > 1 else ""


def _cautions(runs: Sequence[StoredRun]) -> Iterator[str]:
    """One line for each kind. Of a baseline that ranks all rows alike, nothing else is expected."""
    kinds: dict[str, list[StoredRun]] = {}
    for run in runs:
        is_constant = run.result.scores.get("test", {}).get("roc_auc") == 0.5
        for caution in [] if is_constant else run.result.cautions:
            kinds.setdefault(caution, []).append(run)
    for caution, concerned in list(kinds.items())[:_MOST_CAUTIONS]:
        models, datasets = (
            listing(getattr(r, key) for r in concerned) for key in ("model", "dataset")
        )
        yield f"{models} on {datasets}: {caution}"
    if len(kinds) > _MOST_CAUTIONS:
        yield f"{len(kinds) - _MOST_CAUTIONS} more such warnings are left out: add --dataset."
