"""The plot of what an expert placement does to the busiest device of each layer."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from sweep.report.plots import figure, legend


def draw_balance(
    path: Path, contiguous: ArrayLike, placed: ArrayLike, layers: Sequence[int] | None = None, job: str = ""
) -> None:
    """Draw two sets of ``[layer, device]`` loads. ``layers`` numbers the rows; empty ones are left out."""
    before, after = np.asarray(contiguous), np.asarray(placed)
    has_load = after.any(axis=1)
    numbers = np.asarray(range(len(after)) if layers is None else layers)[has_load]
    mean = after[has_load].mean(axis=1)
    with figure(path, f"Load on the busiest of {after.shape[1]} devices" + f": {job}" * bool(job)) as drawn:
        axes = drawn.subplots()
        for name, loads in (("contiguous", before), ("placed", after)):
            busiest = loads[has_load].max(axis=1)
            size = "" if np.allclose(mean, 1) else f" {_figure(busiest.mean())}"
            label = f"{name}:{size}\n{(busiest / mean).mean():.3f} × the mean"
            axes.plot(numbers, busiest, marker="o", markersize=3, label=label)
        label = f"mean device: {_figure(mean.mean())}"
        axes.plot(numbers, mean, "--", marker="_", color="0.2", linewidth=1, label=label)
        axes.set(xlabel="layer", ylabel="load", ylim=(0, 1.05 * axes.get_ylim()[1]))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        legend(axes)


def _figure(load: float) -> str:
    return f"{load:,.0f}" if load >= 1000 else f"{load:.4g}"
