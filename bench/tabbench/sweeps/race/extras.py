"""What a race does once its portfolio is used up: more repeats, and settings near the leaders'."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from tabbench.fitting.blend import greedy_weights
from tabbench.specs import TuneSpec
from tabbench.specs.space import current_values, search_space
from tabbench.sweeps.race.field import Entrant, Field, State

if TYPE_CHECKING:
    from tabbench.store.study import Trial

_ROWS, _ROUNDS = 5000, 12
_MOST_REPEATS = 4
_MOST_TUNED = 48


def leaders(field: Field) -> list[Entrant]:
    """The finished entrants that a quick blend takes, the heaviest first."""
    done, table = field.to_blend(State.DONE), field.table
    sample = np.random.RandomState(0).permutation(len(field.held_out_rows))[:_ROWS]
    rows = field.held_out_rows[sample]
    outputs = [entrant.held_out[sample] for entrant in done if entrant.held_out is not None]
    given = table.target[rows], outputs, field.metric, table.weights_of(rows)
    weights = greedy_weights(*given, rounds=_ROUNDS)
    return [done[n] for n in np.argsort(-weights, kind="stable") if weights[n]]


def repeated(field: Field, leader: Entrant) -> Entrant | None:
    """With one more repeat. That is no use to a model that is refitted in the end."""
    is_refitted = leader.run.settings.refits_on(field.split.kind)
    if is_refitted or leader.bag.repeats >= _MOST_REPEATS or "bag.repeats" in field.spec.typed:
        return None
    return field.add(leader.entry, {"bag.repeats": leader.bag.repeats + 1})


def tuned(field: Field, leader: Entrant) -> Entrant | None:
    """With about half of the settings in its model's search space drawn anew."""
    from tabbench.tuning.sampling import Sampler  # Optuna is slow to import

    number = 1 + sum("~" in entrant.entry.name for entrant in field.entrants)
    space = search_space(leader.run.settings.updated({"tune.trials": 1}))
    if not space or number > _MOST_TUNED:
        return None
    sampler = Sampler(
        space, current_values(leader.run.settings), TuneSpec(sampler="random", seed=number)
    )
    present: Trial | None = sampler.propose([])
    assert present
    if not (drawn := sampler.propose([replace(present, state="failed")])):
        return None
    keys = np.random.RandomState(number).permutation([*space])[: (len(space) + 1) // 2]
    name = f"{leader.entry.name.partition('~')[0]}~{number}"
    changes = {str(key): drawn.settings[key] for key in keys}
    changes["bag.repeats"] = field.settings.bag.repeats
    return field.add(leader.entry.model_copy(update={"name": name}), changes)
