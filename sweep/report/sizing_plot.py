"""The speed and the cost of a run against the number of devices."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.ticker import EngFormatter

from sweep.report.plots import figure, legend
from sweep.report.ranking_plots import MOST_LINES, mark_values

_LABELS = {
    "tokens_per_s": "Tokens or samples a second",
    "days": "Days",
    "device_hours": "Device-hours",
    "cost": "Cost",
}


def draw_sizing(rows: Sequence[Mapping[str, Any]], line_names: Sequence[str], path: Path, title: str) -> None:
    """Draw a panel for each figure of the run, or one of the speed if its tokens are unknown."""
    lines = defaultdict(list)
    for name, row in sorted(zip(line_names, rows, strict=True), key=lambda pair: pair[1]["devices"]):
        if row["status"] == "ok":
            lines[name].append(row)
    shown = [name for name in dict.fromkeys(line_names) if name in lines][:MOST_LINES]
    if left_out := len(rows) - sum(len(lines[name]) for name in shown):
        title += f" (not drawn: {left_out} of {len(rows)} jobs, see sizing.csv)"
    panels = [key for key in ("days", "device_hours", "cost") if any(row.get(key) for row in rows)]
    panels = panels or ["tokens_per_s"]
    with figure(path, title, height_in=max(4, 0.27 * len(shown))) as drawn:
        for key, axes in zip(panels, drawn.subplots(1, len(panels), squeeze=False)[0], strict=True):
            for name in shown:
                axes.plot(
                    *zip(*((r["devices"], r.get(key)) for r in lines[name]), strict=True), "o-", label=name
                )
            mark_values(axes, sorted({row["devices"] for name in shown for row in lines[name]}))
            axes.set(xlabel="Devices", title=_LABELS[key], ylim=(0, 1.05 * axes.get_ylim()[1]))
            if key != "days":
                axes.yaxis.set_major_formatter(EngFormatter(sep=""))
        legend(axes)
