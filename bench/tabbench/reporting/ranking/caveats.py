"""The notes under a leaderboard: what makes its rows less comparable than they look."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
import pandas as pd
import scipy

from tabbench.fitting.scoring import WITHOUT_COPIES
from tabbench.reporting.ranking.matrix import Grid
from tabbench.reporting.scores.table import BLEND, OUT_OF_FOLD, StoredRun
from tabbench.wording import listing

_MOST_CAUTIONS = 3


def caveats(grid: Grid, runs: Sequence[StoredRun]) -> Iterator[str]:
    yield from _on_absent_runs(grid)
    yield from _on_metrics(grid)
    yield from _cautions(runs)
    yield from _on_protocols(grid.rows[grid.rows["value"].notna()])
    yield from _on_machines(grid, runs)
    yield from _on_code(grid)


def _on_absent_runs(grid: Grid) -> Iterator[str]:
    models = np.array(grid.models, dtype=object)
    if failed := listing(models[grid.failed.any(axis=0)]):
        yield f"! Failed runs: {failed}. A model ranks last on a dataset where a run of it failed."
    if partial := listing(models[grid.partial.any(axis=0)]):
        yield (
            f"* Partial coverage (unsupported or not run): {partial}. Models are compared pair "
            "by pair, on the datasets and folds that both have."
        )
    meetings = grid.met.sum(axis=0)
    ranked = meetings.any(axis=0)
    count, groups = scipy.sparse.csgraph.connected_components(meetings[np.ix_(ranked, ranked)])
    if count > 1:
        shown = "; ".join(listing(models[ranked][groups == group], 2) for group in range(count))
        yield f"These groups share no dataset, so their ranks are not comparable: {shown}."


def _on_metrics(grid: Grid) -> Iterator[str]:
    yield from dict.fromkeys(metric.warning for metric in grid.metrics if metric.warning)
    scored = zip(grid.metrics, grid.scores, strict=True)
    if beaten := listing(m.name for m, scores in scored if (m.error(scores) < -1e-9).any()):
        yield f"Some scores beat the `best` declared for {beaten}, so improvability is overstated."


def _on_protocols(rows: pd.DataFrame) -> Iterator[str]:
    if rows["dataset"].str.contains(OUT_OF_FOLD, regex=False).any():
        yield (
            "These runs have no test rows. Scores are slightly optimistic, because each fit also "
            "used the scored rows for early stopping. A blend's score is cross-validated."
        )
    protocols = rows[~rows["protocol"].isin(["", BLEND])].groupby("protocol")["model"]
    if len(protocols) > 1:
        shown = "; ".join(f"{name} ({listing(sorted(models), 3)})" for name, models in protocols)
        yield f"Rows were made under different protocols, which alone can move a score: {shown}."
    pruned, unpruned = (listing(rows["model"][rows["pruned"] == word], 3) for word in ("yes", "no"))
    if pruned and unpruned:
        yield f"Tuning used pruning for {pruned}, but not for {unpruned}."
    samples = rows[rows["sample_rows"].notna()].groupby("model")
    shown = "; ".join(
        f"{model} (at most {own['sample_rows'].max():,.0f} on {listing(own['dataset'], 3)})"
        for model, own in samples
    )
    if shown:
        yield f"Some models learnt from a sample of the training rows: {shown}."


def _on_machines(grid: Grid, runs: Sequence[StoredRun]) -> Iterator[str]:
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


def _on_code(grid: Grid) -> Iterator[str]:
    if outdated := listing(compress(grid.models, grid.outdated)):
        yield (
            f"Outdated: the code has changed since the runs of {outdated}. --current-only hides "
            "them, and `tabbench clean` removes them."
        )
    libraries = grid.rows[grid.rows["library"] != ""].drop_duplicates(["model", "library"])
    for _, users in libraries.groupby(libraries["library"].map(lambda text: text.split()[0])):
        if len(versions := sorted(set(users["library"]))) > 1:
            yield f"Runs of {listing(users['model'])} mix library versions: {listing(versions)}."


def _mixed_hardware(rows: pd.DataFrame) -> str:
    machines = [f"[{machine or 'not stated'}]" for machine in sorted(rows["hardware"].unique())]
    return listing(machines, 3) if len(machines) > 1 else ""


def _cautions(runs: Sequence[StoredRun]) -> Iterator[str]:
    """Yield a line per kind of warning. Constant baselines are skipped: theirs are expected."""
    kinds: dict[str, list[StoredRun]] = {}
    copied = []
    for run in runs:
        is_constant = run.result.scores.get(run.result.scored_part, {}).get("roc_auc") == 0.5
        for caution in [] if is_constant else run.result.cautions:
            if caution.startswith(WITHOUT_COPIES):  # it is about the data, and differs for each run
                copied.append(run.dataset)
            else:
                kinds.setdefault(caution, []).append(run)
    if copied:
        yield (
            f"Some test rows of {listing(copied)} are copies of training rows, which flatters the "
            "scores. Each run's result.json also has its score without them."
        )
    for caution, concerned in list(kinds.items())[:_MOST_CAUTIONS]:
        runs_named = listing((f"{run.model} on {run.dataset}" for run in concerned), most=4)
        yield f"{runs_named}: {caution}"
    if len(kinds) > _MOST_CAUTIONS:
        yield f"{len(kinds) - _MOST_CAUTIONS} more such warnings are left out: add --dataset."
