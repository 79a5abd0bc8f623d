"""The days and the cost of a run on each cluster."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.ticker import EngFormatter

from sweep.report.plots import figure

MOST_BARS = 24
_LABELS = {
    "tokens_per_s": "Tokens or samples a second",
    "days": "Days",
    "device_hours": "Device-hours",
    "cost": "Cost",
}


def draw_runs(rows: Sequence[Mapping[str, Any]], path: Path, title: str) -> None:
    """Draw a bar for each job, with its error band. Each row has its figures, a ``name`` and a ``band``."""
    if len(rows) > MOST_BARS:
        title += f" (the fastest {MOST_BARS} of {len(rows)}; see sizing.csv)"
        rows = sorted(rows, key=lambda row: -row["tokens_per_s"])[:MOST_BARS]
    has = [key for key in ("days", "cost", "device_hours") if all(row.get(key) for row in rows)]
    panels = has[:2] or ["tokens_per_s"]
    with figure(path, title, height_in=1.6 + 0.36 * len(rows)) as drawn:
        for key, axes in zip(
            panels, drawn.subplots(1, len(panels), sharey=True, squeeze=False)[0], strict=True
        ):
            values = [row[key] for row in rows]
            errors = [row[key] * row["band"] for row in rows]
            bars = axes.barh(range(len(rows)), values, xerr=errors, color="C0", ecolor="0.55")
            axes.bar_label(
                bars,
                [*map(EngFormatter(places=1, sep=""), values)]
                if key != "days"
                else [f"{days:,.1f}" for days in values],
                padding=3,
            )
            axes.set(title=f"{_LABELS[key]}, with the error band", ylim=(len(rows) - 0.5, -0.5))
            axes.set_yticks(range(len(rows)), [row["name"] for row in rows])
            axes.xaxis.set_major_formatter(EngFormatter(sep="") if key != "days" else "{x:g}")
            axes.margins(x=0.18)
            axes.grid(visible=False, axis="y")
