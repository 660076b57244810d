"""What a leaderboard means, in sentences."""

from collections import Counter, defaultdict

import numpy as np
import pandas as pd

from tabbench.reporting.ranking.evidence import Evidence, Standing
from tabbench.reporting.ranking.matrix import Grid
from tabbench.wording import counted, listing, score_text

_CLAUSES = {
    Standing.CLOSE: "{} cannot be told apart from it",
    Standing.BETTER: "head to head it loses to {}",
    Standing.TOO_FEW_DATASETS: "there are too few datasets to test it against {}",
    Standing.TOO_FEW_FOLDS: "there are too few folds to test it against {}",
    Standing.UNTESTED: "it could not be tested against {}",
}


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
        wins = np.count_nonzero(grid.unbeaten[:, best])
        where = (
            f"by its mean rank over {covered}{len(grid.datasets)} datasets "
            f"({winner['mean_rank']:.2f}; the best on {wins} of them)"
        )
    if table["rank"].count() == 1:
        where = where if len(grid.datasets) == 1 else f"on {counted(winner['datasets'], 'dataset')}"
        return f"{winner['model']} is the only model with a score {where}."
    equals = table["model"][table["rank"].eq(1).fillna(False)].iloc[1:].tolist()
    lead = f"shares first place with {listing(equals, 4)}" if equals else "ranks first"
    rivals = table["model"].iloc[1:]
    clauses = []
    for standing, clause in _CLAUSES.items():
        names = [name for m, name in rivals.items() if evidence.standings[m] == standing]
        if standing == Standing.CLOSE:  # the sentence already names those that share first place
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


def verdict_against(baseline: str, table: pd.DataFrame, evidence: Evidence) -> str:
    names: dict[Standing, list[str]] = defaultdict(list)
    for model, name in table["model"].items():
        names[evidence.standings[model]].append(name)
    del names[Standing.BASELINE]
    clear = Standing.BETTER, Standing.WORSE
    parts = [
        f"{'significantly ' * (s in clear)}{s.value}: {listing(own, 12)}"
        for s, own in names.items()
    ]
    return f"Against {baseline}, {'; '.join(parts) or 'there is no other model'}."


def ranked_by(grid: Grid) -> str:
    counts = Counter(metric.name for metric in grid.metrics).most_common()
    if len(counts) == 1:
        metrics = grid.metrics[0].with_direction
    else:
        metrics = listing(f"{name} on {counted(count, 'dataset')}" for name, count in counts)
    return f"Ranked by {grid.scored_on} {metrics}.{_positive_classes(grid)}"


def _positive_classes(grid: Grid) -> str:
    """Return a sentence that names the positive classes, if the metric depends on them."""
    one_sided = [metric.name for metric in grid.metrics if metric.one_sided]
    rows = grid.rows[grid.rows["metric"].isin(one_sided) & (grid.rows["positive"] != "")]
    labels = [
        f"{label!r} on {dataset}" if len(grid.datasets) > 1 else repr(label)
        for dataset, label in rows.groupby("dataset")["positive"].first().items()
    ]
    return f" The positive class is {listing(labels)}." if labels else ""
