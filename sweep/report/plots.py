"""How every plot is made and saved, and the kinds of chart that plots share."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from sweep.files import column_names, replacing

_COLORS = [colormaps["tab20"](index) for index in (*range(0, 20, 2), *range(1, 20, 2))]


@contextmanager
def figure(path: Path, title: str, *, height_in: float = 4.5) -> Iterator[Figure]:
    """Yield an empty figure, and save it in the format of the path's suffix."""
    with rc_context(
        {
            "axes.axisbelow": True,
            "axes.grid": True,
            "axes.prop_cycle": cycler(color=_COLORS),
            "axes.spines.right": False,
            "axes.spines.top": False,
            "grid.color": "0.9",
            "legend.frameon": False,
            "text.parse_math": False,  # a $ in a user's name is a dollar
        }
    ):
        drawn = Figure(figsize=(10, height_in), dpi=110, layout="constrained")
        drawn.suptitle(title, fontweight="bold")
        yield drawn
        with replacing(path) as draft:
            drawn.savefig(draft, format=path.suffix.removeprefix("."))


def legend(axes: Axes) -> None:
    """Put the legend to the right, where it hides nothing."""
    axes.legend(loc="upper left", bbox_to_anchor=(1.01, 1))


def stacked_bars(axes: Axes, labels: Sequence[str], bars: Sequence[Mapping[str, float]]) -> list[float]:
    """Draw horizontal bars of named parts, from the top down, and return their totals.

    A part that is zero in every bar is hidden but keeps its colour, so colours agree between plots.
    """
    rows = np.arange(len(bars))
    totals = np.zeros(len(bars))
    for index, part in enumerate(column_names(bars)):
        widths = np.array([bar.get(part, 0.0) for bar in bars])
        if widths.any():
            color = _COLORS[index % len(_COLORS)]
            axes.barh(rows, widths, left=totals, color=color, label=part.replace("_", " "))
            totals += widths
    axes.set_yticks(rows, labels)
    axes.invert_yaxis()
    axes.grid(visible=False, axis="y")
    return [float(total) for total in totals]


def write_totals(axes: Axes, totals: Sequence[float], ends: Sequence[float]) -> None:
    """Write each row's total just after the end of what is drawn in it."""
    for row, (total, end) in enumerate(zip(totals, ends, strict=True)):
        axes.text(end, row, f" {total:.4g}", verticalalignment="center")
    axes.set_xlim(0, 1.15 * max(ends))


def grouped_bars(axes: Axes, labels: Sequence[str], series: Mapping[str, Sequence[float]]) -> None:
    """Draw a row for each label, from the top down, with one bar of each series and its value."""
    rows, height = np.arange(len(labels)), 0.8 / len(series)
    for index, (name, values) in enumerate(series.items()):
        bars = axes.barh(rows + height * (index + 0.5) - 0.4, values, height, label=name)
        axes.bar_label(bars, [f"{value:.3g}" if value else "" for value in values], padding=2, fontsize=8)
    axes.set_yticks(rows, labels)
    axes.margins(x=0.08)
    axes.invert_yaxis()
    axes.grid(visible=False, axis="y")
    legend(axes)
