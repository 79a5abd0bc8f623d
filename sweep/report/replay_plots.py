"""The plots of a replay, and of a grid of them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.ticker import LogLocator

from sweep.report.plots import figure, legend, stacked_bars, write_totals
from sweep.report.replay_calls import CallRow


def plot_calls(path: Path, title: str, rows: Sequence[CallRow]) -> None:
    """Draw the logged time beside the predicted, in total and for one call."""
    sides = {
        "all calls, ms": ([row.logged_s for row in rows], [row.predicted_s for row in rows]),
        "one typical call, ms": (
            [row.logged_typical_s for row in rows],
            [row.predicted_s and row.predicted_s / row.count for row in rows],
        ),
    }
    with figure(path, title, height_in=1.6 + 0.32 * len(rows)) as drawn:
        places = np.arange(len(rows))
        panels = drawn.subplots(1, 2, sharey=True)
        for axes, (label, series) in zip(panels, sides.items(), strict=True):
            for name, color, shift, times_s in zip(
                ("logged", "predicted"), ("0.6", "C0"), (-0.2, 0.2), series, strict=True
            ):
                times_ms = np.array([max(time_s or 0.0, 0.0) * 1e3 for time_s in times_s])
                if times_ms.any():
                    axes.barh(places + shift, times_ms, 0.4, color=color, label=name, log=True)
            axes.set_xlabel(f"{label} (logarithmic)")
            if axes.containers:
                least, most = axes.get_xlim()
                axes.set_xlim(least := min(least, most / 10), most)
                axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if most < 1000 * least else (1,)))
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_formatter("")
            axes.grid(visible=False, axis="y")
        panels[0].set_yticks(places, [f"{row.label} × {row.count:,}" for row in rows])
        panels[0].invert_yaxis()
        if panels[1].containers:
            legend(panels[1])


def plot_grid(path: Path, title: str, parts_s: Mapping[str, Mapping[str, float]]) -> None:
    with figure(path, title, height_in=1.6 + 0.32 * len(parts_s)) as drawn:
        axes = drawn.subplots()
        totals_s = stacked_bars(axes, list(parts_s), list(parts_s.values()))
        write_totals(axes, totals_s, totals_s)
        legend(axes)
        axes.set_xlabel("time, s")
