"""The plots of a search or a grid."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.axes import Axes

from simlib.spec.result import Result
from sweep.files import column_names
from sweep.report.plots import figure, legend, stacked_bars
from sweep.report.records import Entry

MOST_BARS = 10
MOST_LINES = 20
"""There are no more colours than this to tell lines apart."""


def draw_all(order: Sequence[Entry], folder: Path) -> None:
    """Draw what there is to draw of entries that are in ranked order."""
    timed = [entry for entry in order if entry.result.step_time_s is not None]
    if best := timed[:MOST_BARS]:
        times, memories = [e.result.breakdown_s for e in best], [e.result.memory_gib for e in best]
        _draw_parts(best, times, folder / "time_by_part.png", "Where a step goes", "Step time (s)")
        _draw_parts(best, memories, folder / "memory_by_part.png", "The fullest device", "Peak memory (GiB)")
    if key := swept_number(timed):
        _draw_sweep(timed, key, folder / "step_time.png")


def _draw_parts(
    entries: Sequence[Entry], parts: Sequence[Mapping[str, float]], path: Path, title: str, unit: str
) -> None:
    labels = [entry.name() + (" (oom)" if entry.result.status == "oom" else "") for entry in entries]
    with figure(path, title, height_in=max(3.4, 1.2 + 0.36 * len(entries))) as drawn:
        axes = drawn.subplots()
        stacked_bars(axes, labels, parts)
        axes.set_xlabel(unit)


def swept_number(entries: Sequence[Entry]) -> str | None:
    """Return the swept key with the most values among those whose values are all numbers."""
    counts = {}
    for key in column_names([entry.varied for entry in entries]):
        try:
            counts[key] = len({float(entry.varied.get(key, "")) for entry in entries})
        except ValueError:
            continue
    return max((key for key in counts if counts[key] > 1), key=counts.__getitem__, default=None)


def _draw_sweep(entries: Sequence[Entry], key: str, path: Path) -> None:
    """Draw the step time against ``key``, with a line for each value of the other swept keys."""
    lines: dict[str, list[tuple[float, Result]]] = defaultdict(list)
    for entry in entries:
        others = [f"{name.rpartition('.')[2]}={value}" for name, value in entry.varied.items() if name != key]
        lines[", ".join(others) or "step time"].append((float(entry.varied[key]), entry.result))
    shown = list(lines.items())[:MOST_LINES]
    cut = f" (the best {MOST_LINES} of {len(lines)} lines)" if len(lines) > MOST_LINES else ""
    with figure(path, f"Step time against {key}{cut}", height_in=max(4.5, 0.27 * len(shown))) as drawn:
        axes = drawn.subplots()
        for label, points in shown:
            points.sort(key=lambda point: point[0])
            axes.plot(*zip(*((x, r.step_time_s) for x, r in points), strict=True), "o-", label=label)
        if over := [(x, r.step_time_s) for _, points in shown for x, r in points if r.status == "oom"]:
            axes.plot(*zip(*over, strict=True), "kx", markersize=11, label="out of memory")
        mark_values(axes, sorted({x for _, points in shown for x, _ in points}))
        axes.set(xlabel=key, ylabel="Step time (s)")
        axes.set_ylim(bottom=0)
        legend(axes)


def mark_values(axes: Axes, values: Sequence[float]) -> None:
    """Use a logarithmic axis for a sweep over a wide range, and put a tick at each of a few values."""
    if 0 < 8 * values[0] <= values[-1]:
        axes.set_xscale("log")
        axes.minorticks_off()
    ticks = values[:: math.ceil(len(values) / 10)]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
