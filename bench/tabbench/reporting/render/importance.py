"""The figure of `tabbench explain`."""

from pathlib import Path

import numpy as np
import pandas as pd

from tabbench.reporting.render.canvas import house_style, new_figure, save_figure

_MASK_ROWS = 60


@house_style()
def draw_importance(
    path: Path, columns: pd.DataFrame, metric: str, masks: np.ndarray | None
) -> None:
    """Bars for the ranked `columns`, and beside them a heat map of each step's mask."""
    steps = [] if masks is None else list(masks[:_MASK_ROWS, :, : len(columns)].transpose(1, 2, 0))
    figure = new_figure(1.5 + 0.28 * len(columns), 7 + 2 * len(steps))
    bars, *maps = figure.subplots(
        1, 1 + len(steps), sharey=True, squeeze=False, width_ratios=[2] + [1] * len(steps)
    )[0]
    places = np.arange(len(columns))
    bars.barh(places, columns["importance"], xerr=columns["std"])
    bars.set_yticks(places, columns["column"])
    bars.set(xlabel=f"harm to {metric} when shuffled", ylim=(len(columns) - 0.5, -0.5))
    for step, (axes, mask) in enumerate(zip(maps, steps, strict=True), start=1):
        image = axes.imshow(mask, aspect="auto", interpolation="nearest", vmin=0, vmax=1)
        axes.set(title=f"step {step}", xlabel="validation rows", xticks=[])
    if steps:
        figure.colorbar(image, ax=maps, label="mask")
    save_figure(figure, path)
