"""The plots of a search or a grid."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from operator import add
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from simlib.floor import usable_gib
from simlib.spec.result import Result
from sweep.files import column_names
from sweep.report.answer import Answer
from sweep.report.plots import figure, legend, stacked_bars, write_totals
from sweep.report.records import Entry

MOST_BARS = 10
MOST_LINES = 20
"""There are no more colours than this to tell lines apart."""


def draw_ranking(answer: Answer, folder: Path) -> list[Path]:
    """Draw what there is to draw of an answer, and return the files."""
    timed = [entry for entry in answer.entries if entry.result.step_time_s is not None]
    if not timed:
        return []
    best = [entry for rank, entry in enumerate(timed) if rank < MOST_BARS or entry is answer.recommended]
    labels = [entry.name() + _mark(entry, answer) for entry in best]
    models = ", ".join(dict.fromkeys(entry.job.model.name for entry in best if entry.job))
    title = answer.title if len(answer.jobs) == 1 else f"{models}, {answer.title}"
    paths = [folder / "time_by_part.png", folder / "memory_by_part.png"]
    with _bars(paths[0], f"{title}: where a step goes", labels, "Step time (s)") as axes:
        times_s = stacked_bars(axes, labels, [entry.result.breakdown_s for entry in best])
        errors_s = [time_s * (e.result.step_time_error or 0) for time_s, e in zip(times_s, best, strict=True)]
        axes.errorbar(
            times_s,
            range(len(best)),
            xerr=errors_s,
            fmt="none",
            ecolor="0.25",
            lw=0.8,
            capsize=2,
            label="error band",
        )
        write_totals(axes, times_s, [*map(add, times_s, errors_s)])
    with _bars(paths[1], f"{title}: the fullest device", labels, "Peak memory (GiB)") as axes:
        peaks_gib = stacked_bars(axes, labels, [entry.result.memory_gib for entry in best])
        limits_gib = [usable_gib(entry.job) for entry in best if entry.job]
        rows = np.arange(len(limits_gib))
        axes.vlines(limits_gib, rows - 0.5, rows + 0.5, color="black", label="can be allocated")
        write_totals(axes, peaks_gib, [*map(max, peaks_gib, limits_gib)])
    if key := swept_number(timed):
        paths.append(folder / "step_time.png")
        _draw_sweep(timed, key, paths[-1], models, answer.recommended)
    return paths


def _mark(entry: Entry, answer: Answer) -> str:
    return "\n(recommended)" if entry is answer.recommended else " (oom)" * (entry.result.status == "oom")


@contextmanager
def _bars(path: Path, title: str, labels: Sequence[str], unit: str) -> Iterator[Axes]:
    with figure(path, title, height_in=max(3.6, 1.2 + 0.4 * len(labels))) as drawn:
        axes = drawn.add_subplot(xlabel=unit)
        yield axes
        for label in axes.get_yticklabels():
            label.set(
                fontsize=9, fontweight="bold" if label.get_text().endswith("(recommended)") else "normal"
            )
        legend(axes)


def swept_number(entries: Sequence[Entry]) -> str | None:
    """Return the swept key with the most values among those whose values are all numbers."""
    counts = {}
    for key in column_names([entry.varied for entry in entries]):
        try:
            counts[key] = len({float(entry.varied.get(key, "")) for entry in entries})
        except ValueError:
            continue
    return max((key for key in counts if counts[key] > 1), key=counts.__getitem__, default=None)


def _draw_sweep(
    entries: Sequence[Entry], key: str, path: Path, models: str, recommended: Entry | None
) -> None:
    """Draw the step time against ``key``, with a line for each value of the other swept keys."""
    lines: dict[str, list[tuple[float, Result]]] = defaultdict(list)
    # A search has several layouts for each point. The first in the ranking stands for it.
    for entry in reversed({tuple(each.varied.values()): each for each in reversed(entries)}.values()):
        others = [f"{name.rpartition('.')[2]}={value}" for name, value in entry.varied.items() if name != key]
        lines[", ".join(others) or "step time"].append((float(entry.varied[key]), entry.result))
    shown = list(lines.items())[:MOST_LINES]
    cut = f" (the best {MOST_LINES} of {len(lines)} lines)" if len(lines) > MOST_LINES else ""
    with figure(
        path, f"{models}: step time against {key}{cut}", height_in=max(4.5, 0.27 * len(shown))
    ) as drawn:
        axes = drawn.subplots()
        colors = iter(colormaps["Dark2" if len(shown) <= 8 else "tab20b"].colors)  # type: ignore[attr-defined]
        for label, points in sorted(shown):
            points.sort(key=lambda point: point[0])
            axes.plot(
                *zip(*((x, r.step_time_s) for x, r in points), strict=True),
                "o-",
                label=label,
                color=next(colors),
            )
        if over := [(x, r.step_time_s) for _, points in shown for x, r in points if r.status == "oom"]:
            axes.plot(*zip(*over, strict=True), "kx", markersize=11, label="out of memory")
        if recommended:
            point = float(recommended.varied[key]), recommended.result.step_time_s or 0
            axes.plot(*point, "ko", markersize=14, fillstyle="none", label="recommended")
        _mark_values(axes, sorted({x for _, points in shown for x, _ in points}))
        axes.set(xlabel=key, ylabel="Step time (s)")
        axes.set_ylim(bottom=0)
        legend(axes)


def _mark_values(axes: Axes, values: Sequence[float]) -> None:
    """Use a logarithmic axis for a sweep over a wide range, and put a tick at each of a few values."""
    if 0 < 8 * values[0] <= values[-1]:
        axes.set_xscale("log")
        axes.minorticks_off()
    ticks = values[:: math.ceil(len(values) / 10)]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
