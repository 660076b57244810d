"""An additive model's shape functions: a curve for each number, and bars for each category."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase

from tabbench.reporting.render.canvas import MUTED, short

_ACROSS, _MOST_CATEGORIES, _MOST_CLASSES = 3, 12, 10
_GAP = "(missing)"


def shapes_height(shapes: pd.DataFrame) -> float:
    """Return the height in inches that the panels need."""
    return 0.6 + 2.4 * -(-shapes["feature"].nunique() // _ACROSS)


def draw_shapes(figure: FigureBase, shapes: pd.DataFrame, are_own: bool = True) -> None:
    """Unless they are a model's own terms, the effects are mean predictions."""
    classes = shapes["class"].unique().tolist()
    panels = shapes.groupby("feature", sort=False)
    for place, (feature, shape) in enumerate(panels, start=1):
        axes = figure.add_subplot(-(-len(panels) // _ACROSS), _ACROSS, place)
        axes.set_title(short(str(feature)))
        is_category = any(isinstance(value, str) for value in shape["value"])
        (_draw_bars if is_category else _draw_curves)(axes, shape, classes[:_MOST_CLASSES], are_own)
    if len(classes) > 1:
        title = "class" if len(classes) <= _MOST_CLASSES else f"the first {_MOST_CLASSES} classes"
        lines = [axes.plot([], color=f"C{i}")[0] for i in range(len(classes[:_MOST_CLASSES]))]
        labels = [short(label) for label in classes[:_MOST_CLASSES]]
        figure.legend(
            lines, labels, title=title, loc="outside lower center", ncols=5, frameon=False
        )
    if not are_own:
        subject = f"probability of {short(classes[0])}" if classes[0] else "prediction"
        figure.suptitle(f"The mean {'probabilities' if classes[1:] else subject}, by each column")
        return
    subject = f"the log-odds of {short(classes[0])}" if classes[0] else "the model's output"
    figure.suptitle(f"What each column alone adds to {'the logits' if classes[1:] else subject}")


def _draw_curves(axes: Axes, shape: pd.DataFrame, classes: list[str], are_own: bool) -> None:
    if are_own:
        axes.axhline(0, color=MUTED, lw=0.5)
    for number, label in enumerate(classes):
        curve = shape[shape["class"] == label]
        known, colour = curve.dropna(subset="value"), f"C{number}"
        axes.plot(
            known["value"].astype(float),
            known["effect"],
            color=colour,
            drawstyle="steps-mid" if are_own else "default",
        )
        for effect in curve.loc[curve["value"].isna(), "effect"]:
            axes.axhline(effect, color=colour, ls=":")
            axes.set_xlabel(f"dotted: {_GAP}")
    axes.locator_params(axis="x", nbins=4)


def _draw_bars(axes: Axes, shape: pd.DataFrame, classes: list[str], are_own: bool) -> None:
    named = shape.assign(value=shape["value"].fillna(_GAP))
    effects = named.pivot_table("effect", "value", "class").reindex(columns=classes)
    commonest = named.groupby("value")["rows"].max().nlargest(_MOST_CATEGORIES).index
    shown = effects.loc[commonest].sort_values(classes[0])
    places, width = np.arange(len(shown)), 0.8 / len(classes)
    for number, label in enumerate(classes):
        axes.barh(places - 0.4 + width * (number + 0.5), shown[label], width, color=f"C{number}")
    axes.set_yticks(places, [short(name) for name in shown.index], size=7)
    axes.axvline(0, color=MUTED, lw=0.5)
    if are_own and len(shown) < len(effects):
        axes.set_xlabel(f"the {len(shown)} commonest values")
