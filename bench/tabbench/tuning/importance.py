"""How much each searched setting decides whether a trial is among the best."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import optuna

from tabbench.specs import Settings
from tabbench.specs.space import current_values, search_space
from tabbench.store.study import Trial, quiet_optuna
from tabbench.tuning.sampling import Sampler

_FEWEST_TRIALS, _FEWEST_BEST = 10, 4


def setting_importance(settings: Settings, trials: Sequence[Trial]) -> dict[str, float]:
    """Shares by Optuna's PED-ANOVA, the largest first. A pruned trial counts by its score."""
    scored = [replace(t, state="complete") for t in trials if t.loss is not None]
    if len(scored) < _FEWEST_TRIALS or len({trial.loss for trial in scored}) == 1:
        return {}
    space = search_space(settings)
    axes = Sampler(space, current_values(settings), settings.tune).axes
    with quiet_optuna(), warnings.catch_warnings(action="ignore"):
        study = optuna.create_study()
        study.add_trials([trial.for_optuna(axes) for trial in scored])
        best = max(0.1, _FEWEST_BEST / len(scored))
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=best)
        by_axis = optuna.importance.get_param_importances(study, evaluator=evaluator)
    # A setting such as a list of widths has several axes.
    shares = {
        key: round(
            sum(v for axis, v in by_axis.items() if key in (axis, axis.rpartition(".")[0])), 3
        )
        for key in space
    }
    return dict(sorted(shares.items(), key=lambda item: -item[1]))
