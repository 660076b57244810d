"""`tabbench ensemble`: which stored runs to blend on each table and fold."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tabbench.errors import InputError, StoreError
from tabbench.fitting.blend import greedy_weights, weighted_mean
from tabbench.fitting.own_metrics import OwnMetrics, Stored
from tabbench.fitting.scoring import as_stored, positive_of
from tabbench.runs.blending import NAME, ScoredRun, blend_runs, held_out_arrays, shared_rows
from tabbench.specs import DecisionSpec
from tabbench.stats.bootstrap import resample
from tabbench.stats.metrics import DEFAULT_METRIC, Metric, get_metric
from tabbench.store.files import remove
from tabbench.store.identity import digest
from tabbench.store.locks import locked
from tabbench.store.predictions import (
    read_predictions,
)
from tabbench.store.result import Fingerprints, Result
from tabbench.store.runs import RunStore
from tabbench.wording import listing, names_matching

logger = logging.getLogger(__name__)

_CLEAR_LEAD = 2  # in standard errors


@dataclass(frozen=True)
class Request:
    """What `tabbench ensemble` is asked for.

    `models` are patterns for the candidates' labels or names. With none, all runs are candidates.
    """

    metric: str | None = None
    models: Sequence[str] = ()
    name: str = NAME
    own: OwnMetrics = field(default_factory=OwnMetrics)
    decision: DecisionSpec = field(default_factory=DecisionSpec)

    @property
    def options(self) -> list[str]:
        """The command-line options that repeat this request."""
        asked = [("--metric", self.metric), *(("--model", model) for model in self.models)]
        asked.append(("--name", None if self.name == NAME else self.name))
        asked.append(("--threshold", str(self.decision.threshold or "")))
        words = [word for option, value in asked if value for word in (option, value)]
        return [*words, "--calibrate"] if self.decision.calibrate else words


def build_ensembles(store: RunStore, request: Request) -> Iterator[Stored]:
    """Store an ensemble for each table and fold, in place of any earlier one of that name."""
    stored = list(store.results())
    chosen = _choose(stored, request)
    metrics, specs = request.own.metrics(stored), request.own.specs(stored)
    # The id covers all datasets' candidates, so that one which skips a task does not split the row.
    configs = sorted({result.config_id for _, result in chosen})
    asked = {"metric": request.metric, "name": request.name} | request.decision.essentials()
    config_id = digest({"of": configs} | asked, 8)
    by_fold: dict[tuple[Fingerprints, int], list[Stored]] = defaultdict(list)
    for folder, result in chosen:
        if result.status == "done":
            by_fold[result.fingerprints, result.fold].append((folder, result))
    if not by_fold:
        raise InputError(f"{store.root} holds no finished runs to blend.")
    for (prints, fold), runs in by_fold.items():
        if not (candidates := list(_readable(runs))):
            continue
        run_id = digest(
            {"config": config_id, "of": sorted(c.result.run_id for c in candidates)}, 12
        )
        folder = store.folder_for(run_id, model=NAME, dataset=runs[0][1].dataset, fold=fold, seed=0)
        metric = _metric_for([c.result for c in candidates], request.metric, metrics)
        if metric.is_built_in:  # at these runs' quantile, and not another's in the folder
            metric = request.own.metrics(runs)[metric.name]
        positive = positive_of([run for run in stored if run[1].fingerprints.data == prints.data])
        metric = as_stored(metric, candidates[0].predictions, positive)
        blended = blend_runs(_without_weak_holdouts(candidates, metric), metric, request.decision)
        with locked(folder):
            result = blended.store(
                folder,
                label=request.name,
                config_id=config_id,
                run_id=run_id,
                positive=positive,
                own_metric=specs.get(metric.name),
                details={"options": request.options},
            )
        for earlier, old in stored:
            is_namesake = (old.model, old.label) == (NAME, request.name) and not old.is_race
            if is_namesake and (old.fingerprints, old.fold) == (prints, fold) and earlier != folder:
                remove(earlier)
        yield folder, result


def _choose(stored: Sequence[Stored], request: Request) -> list[Stored]:
    runs = [(folder, r) for folder, r in stored if r.model != NAME and r.status != "failed"]
    labels = {result.label for _, result in runs}
    races = {result.label for _, result in stored if result.is_race}
    if not request.name.strip() or request.name in (labels | races) - {NAME}:
        raise InputError(f"--name {request.name!r}: choose a name that no model or race here has.")
    if not request.models:
        return runs
    names = sorted(labels | {result.model for _, result in runs})
    wanted = {name for word in request.models for name in names_matching(word, names, "model")}
    # A model's name selects all its labels, unless that name is itself a label.
    return [(f, r) for f, r in runs if r.label in wanted or r.model in wanted - labels]


def _readable(runs: Sequence[Stored]) -> Iterator[ScoredRun]:
    for folder, result in runs:
        try:
            yield ScoredRun(folder, result, read_predictions(folder))
        except StoreError as error:
            logger.warning("The ensemble leaves out %s. %s", result.label, error)


def _without_weak_holdouts(candidates: list[ScoredRun], metric: Metric) -> list[ScoredRun]:
    """If there are bags, leave out holdout runs, unless one clearly beats the bags' blend.

    With holdouts, the weights could be chosen only on the few rows that those held out.
    """
    bags = [c for c in candidates if "bag" in c.result.details]
    holdouts = [c for c in candidates if "bag" not in c.result.details]
    if not (bags and holdouts) or (shared := shared_rows(candidates)).empty:
        return candidates
    target, outputs, row_weights = held_out_arrays(bags, shared_rows(bags))
    weights = greedy_weights(target, outputs, metric, row_weights).tolist()
    blended = weighted_mean(held_out_arrays(bags, shared)[1], weights)
    target, outputs, row_weights = held_out_arrays(holdouts, shared)
    if drawn := resample(metric, target, [blended, *outputs], weights=row_weights):
        errors = metric.error(drawn.scores)
        leads = errors[0] - errors[1:]
        if (leads.mean(axis=1) > _CLEAR_LEAD * leads.std(axis=1)).any():
            return candidates
    logger.warning(
        "The ensemble on %s leaves out %s: the bags are as good, and have more held-out rows to "
        "choose weights on. To blend a model with them, run it with bag.folds.",
        holdouts[0].result.dataset,
        listing(holdout.result.label for holdout in holdouts),
    )
    return bags


def _metric_for(
    results: Sequence[Result], name: str | None, metrics: Mapping[str, Metric]
) -> Metric:
    """Return the named metric if it suits the task, else the runs' shared one, else the default."""
    task, used = results[0].task, {result.metric for result in results}
    if name and task in get_metric(name, metrics).tasks:
        return metrics[name]
    return metrics[used.pop() if len(used) == 1 else DEFAULT_METRIC[task]]
