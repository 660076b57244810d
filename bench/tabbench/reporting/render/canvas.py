"""The style that all figures share, and saving them."""

import io
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter
from matplotlib.transforms import Bbox

from tabbench.store.outputs import write_file

ACCENT, MUTED = "#1763a6", "#8b939c"
WIDTH = 9.0  # inches
_LONGEST_NAME = 36
_LEGEND_CHARACTERS = 135  # in one line
_STYLE = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "text.parse_math": False,  # a name may hold dollar signs
    "svg.fonttype": "none",
    "svg.hashsalt": "tabbench",
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
}
# Without a date, an unchanged figure gives an identical file, which suits version control.
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


@dataclass(frozen=True)
class Chart:
    """A figure's place on a page. `name` is also that of its file."""

    name: str
    title: str
    caption: str


@contextmanager
def house_style() -> Iterator[None]:
    """Apply the shared style. Figures must be both drawn and saved in this context."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # SVG keeps text as text, so the viewer's fonts supply any glyph that ours lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def new_figure(height: float, width: float = WIDTH) -> Figure:
    figure = Figure((width, height), layout="constrained")
    FigureCanvasAgg(figure)  # to measure text with
    return figure


def new_axes(height: float, width: float = WIDTH) -> Axes:
    return new_figure(height, width).add_subplot()


def figure_of(axes: Axes | None) -> Figure | None:
    return axes.get_figure(root=True) if axes else None


def short(name: str) -> str:
    """Shorten a label in the middle, keeping its regime and budget: labels differ at the end."""
    name, half = " ".join(name.split()), _LONGEST_NAME // 2
    if len(name) <= _LONGEST_NAME:
        return name
    if tuned := re.fullmatch(r"(.+)( \(tuned(?: \+ ensembled)?, [^,()]+)(,[^()]*)?(\).*)", name):
        return short(tuned[1]) + tuned[2] + ("…" if tuned[3] else "") + tuned[4]
    return f"{name[: half - 1]}…{name[-half:]}"


def legend_on_top(axes: Axes, entries: Mapping[str, Artist] | None = None) -> None:
    """Put a legend above the figure, of `entries` or else of all that is labelled in `axes`."""
    handles, labels = axes.get_legend_handles_labels()
    if entries:
        handles, labels = list(entries.values()), list(map(short, entries))
    columns = min(3, max(1, _LEGEND_CHARACTERS // (max(map(len, labels)) + 8)))
    axes.figure.legend(handles, labels, loc="outside upper center", ncols=columns, frameon=False)


def plain_log_axis(axis: Axis, show: Callable[[float], str]) -> None:
    low, high = sorted(axis.get_data_interval())
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
    axis.set_major_formatter(lambda value, _: show(value))
    axis.set_minor_formatter(NullFormatter())


def label_points(axes: Axes, names: Sequence[str], xs: np.ndarray, ys: np.ndarray) -> None:
    """Put each name at the nearest spot that no point or earlier name has taken."""
    axes.figure.canvas.draw()
    points = axes.transData.transform(np.column_stack([xs, ys]))
    taken = [Bbox([point - 4, point + 4]) for point in points]
    spots = [(side, rise) for rise in (7, -7, 18, -18, 29, -29, 40, -40) for side in (5, -5)]
    for name, x, y in zip(names, xs, ys, strict=True):
        label = axes.annotate(name, (x, y), (0, 0), textcoords="offset points", va="center", size=8)
        label.set_in_layout(False)
        for side, rise in spots:
            label.set(position=(side, rise), horizontalalignment="left" if side > 0 else "right")
            box = label.get_window_extent()
            if not box.count_overlaps(taken) and axes.bbox.x0 < box.x0 < box.x1 < axes.bbox.x1:
                break
        taken.append(box)
        if abs(rise) > 7:
            leader = {"arrowstyle": "-", "color": MUTED, "lw": 0.5, "shrinkA": 0}
            axes.annotate("", (x, y), (side, rise), textcoords="offset points", arrowprops=leader)


def inline_svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(
        text, format="svg", dpi=150, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
    )
    # Every figure numbers its groups from 1, but ids on one page must differ.
    return re.sub(r'<g id="[^"]*"', "<g", "<svg" + text.getvalue().partition("<svg")[2])


def save_figure(figure: Figure, path: Path) -> None:
    drawn = io.BytesIO()  # in memory first: on a full disk the PDF writer raises obscure errors
    kind = path.suffix[1:].lower()
    figure.savefig(drawn, format=kind, dpi=150, metadata=_UNDATED.get(kind))
    write_file(path, drawn.getvalue())
