"""An additive model's shape functions, over the values that the user's table holds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tabbench.fitting.pipeline import Pipeline


def shapes_of(members: Sequence[Pipeline], features: pd.DataFrame) -> pd.DataFrame | None:
    """Return the mean `effect` on each `class` of each `value` of a `feature`, and its `rows`.

    Effects are computed on real rows, so that no preprocessing has to be undone.
    """
    totals: dict[tuple[str, str], np.ndarray] = {}
    for member in members:
        sources = member.preprocessor.sources
        for column, output, effect in member.model.effects(member.preprocessor.transform(features)):
            if len(sources[column]) > 1:  # generated from several columns, so it belongs to none
                continue
            label = "" if output is None else member.classes[member.known_classes[output]]
            key = sources[column][0], label
            totals[key] = totals.get(key, 0) + effect / len(members)
        if not totals:
            return None
    curves = []
    for (name, label), effects in totals.items():
        by_value = pd.Series(effects, features.index).groupby(
            features[name], dropna=False, observed=True
        )
        curve = by_value.agg(effect="mean", rows="size")
        curve = curve.set_axis(curve.index.astype(object).rename("value")).reset_index()
        curves.append(curve.assign(feature=name, **{"class": label}))
    return pd.concat(curves, ignore_index=True)[["feature", "class", "value", "effect", "rows"]]
