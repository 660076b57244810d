"""What a race does once its portfolio is used up: more repeats, and settings near the leaders'."""

import numpy as np

from tabbench.fitting.blend import greedy_weights
from tabbench.specs import TuneSpec
from tabbench.specs.space import current_values, search_space
from tabbench.sweeps.race.lineup import Candidate, Lineup, State

_ROWS, _ROUNDS = 5000, 12
_BEST, _WEIGHT_OF_THE_BEST = 2, 0.05
_MOST_REPEATS = 4
_MOST_TUNED = 48


def leaders(lineup: Lineup) -> dict[Candidate, float]:
    """The finished candidates that a quick blend takes, with their weights, the largest first."""
    done, table = lineup.to_blend(State.DONE), lineup.table
    if not done:
        return {}
    sample = np.random.RandomState(0).permutation(len(lineup.held_out_rows))[:_ROWS]
    rows = lineup.held_out_rows[sample]
    outputs = [candidate.held_out[sample] for candidate in done if candidate.held_out is not None]
    given = table.target[rows], outputs, lineup.metric, table.weights_of(rows)
    weights = greedy_weights(*given, rounds=_ROUNDS)
    return {done[n]: weights[n] for n in np.argsort(-weights, kind="stable") if weights[n]}


def finalists(lineup: Lineup) -> dict[Candidate, float]:
    """On a long table, the leaders and the best single models, which one holdout may underrate."""
    best = sorted(lineup.to_blend(State.DONE), key=lambda candidate: candidate.error)
    weights = leaders(lineup)
    return weights | {c: weights.get(c, 0) + _WEIGHT_OF_THE_BEST for c in best[:_BEST]}


def repeated(lineup: Lineup, leader: Candidate) -> Candidate | None:
    """Add the leader with one more repeat, unless it is refitted in the end."""
    is_refitted = leader.run.settings.refits_on(lineup.split.kind)
    if is_refitted or leader.bag.repeats >= _MOST_REPEATS or "bag.repeats" in lineup.spec.typed:
        return None
    return lineup.add(leader.entry, {"bag.repeats": leader.bag.repeats + 1})


def tuned(lineup: Lineup, leader: Candidate) -> Candidate | None:
    """Add the leader with about half of the settings in its search space drawn anew."""
    from tabbench.tuning.sampling import Sampler  # Optuna is slow to import

    number = 1 + sum("~" in candidate.entry.name for candidate in lineup.candidates)
    space = search_space(leader.run.settings.updated({"tune.trials": 1}))
    if not space or number > _MOST_TUNED:
        return None
    sampler = Sampler(
        space, current_values(leader.run.settings), TuneSpec(sampler="random", seed=number)
    )
    if not (drawn := sampler.draw(1)):
        return None
    keys = np.random.RandomState(number).permutation([*space])[: (len(space) + 1) // 2]
    name = f"{leader.entry.name.partition('~')[0]}~{number}"
    changes = {str(key): drawn[key] for key in keys}
    changes |= {f"bag.{key}": getattr(lineup.settings.bag, key) for key in ("repeats", "members")}
    return lineup.add(leader.entry.model_copy(update={"name": name}), changes)
