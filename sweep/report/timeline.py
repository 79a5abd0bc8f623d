"""A pipeline step as a Gantt chart with memory over time, and as a trace that Perfetto opens."""

import json
from pathlib import Path
from typing import Any

from simlib.spec.step_record import Event, StepRecord
from sweep.files import write_text

PASSES = {"F": "forward", "B": "backward", "I": "input gradient", "W": "weight gradient"}
COLORS = {"F": "#1f77b4", "B": "#e6550d", "I": "#b8860b", "W": "#2ca02c"}
MICROSECONDS = {"s": 1e6, "ms": 1e3}
MOST_LABELS = 64  # on one stage
MOST_MEMORY_LINES = 8


def write_timeline(
    record: StepRecord,
    folder: Path,
    time_unit: str = "s",
    memory_unit: str = "GiB",
    name: str = "pipeline",
    job: str = "Pipeline",
    limit: float | None = None,
) -> list[Path]:
    """Write NAME.png and NAME.trace.json. ``job`` opens the title, and ``limit`` is a device's memory."""
    events, plot, trace_file = record.events(), folder / f"{name}.png", folder / f"{name}.trace.json"
    trace = chrome_trace(record, events, MICROSECONDS[time_unit], memory_unit)
    write_text(trace_file, json.dumps(trace, separators=(",", ":")))
    _draw(record, events, plot, time_unit, memory_unit, job, limit)
    return [plot, trace_file]


def chrome_trace(record: StepRecord, events: list[Event], to_us: float, memory_unit: str) -> dict[str, Any]:
    """Return the Trace Event Format: each stage is a process, with its operations and a memory counter.

    Times are whole nanoseconds, since a viewer drops a slice that rounding makes overlap its neighbour.
    """
    entries: list[dict[str, Any]] = []
    for stage, static in enumerate(record.static_memory):
        entries.append(
            {"ph": "M", "name": "process_name", "pid": stage + 1, "args": {"name": f"stage {stage}"}}
        )
        entries.append(
            {"ph": "C", "name": "memory", "pid": stage + 1, "ts": 0, "args": {memory_unit: static}}
        )
    free_ns = [0] * len(record.static_memory)
    for event in events:
        start_ns = max(free_ns[event.stage], round(event.start * to_us * 1e3))
        free_ns[event.stage] = end_ns = max(start_ns, round(event.end * to_us * 1e3))
        place = {"pid": event.stage + 1, "tid": event.stage + 1}
        name = f"{event.letter}{event.chunk}.{event.microbatch}"
        span = {"ts": start_ns / 1e3, "dur": (end_ns - start_ns) / 1e3}
        entries.append({"ph": "X", "name": name, "cat": PASSES[event.letter], **place, **span})
        entries.append(
            {"ph": "C", "name": "memory", **place, "ts": end_ns / 1e3, "args": {memory_unit: event.memory}}
        )
    return {"traceEvents": entries, "displayTimeUnit": "ms"}


def _draw(
    record: StepRecord,
    events: list[Event],
    path: Path,
    time_unit: str,
    memory_unit: str,
    job: str,
    limit: float | None,
) -> None:
    from matplotlib.ticker import MaxNLocator  # matplotlib takes half a second to import

    from sweep.report.plots import figure, legend

    stages = len(record.static_memory)
    title = f"{job}:\n{record.end_time:,.5g} {time_unit}, {record.bubbles['real']:z.1%} over the useful work"
    if record.shown_microbatches < record.microbatches:
        title += f"\n(drawn with {record.shown_microbatches:,} of its {record.microbatches:,} micro-batches)"
    with figure(path, title, height_in=4.5 + 0.2 * min(stages, 24)) as drawn:
        gantt, memory = drawn.subplots(2, sharex=True, height_ratios=(2 + 0.2 * min(stages, 24), 2))
        _draw_operations(gantt, events, stages)
        gantt.yaxis.set_major_locator(MaxNLocator(16, integer=True, min_n_ticks=1))
        gantt.set(
            ylabel="stage", ylim=(stages - 0.5, -0.5), xlim=(0, max(event.end for event in events) or 1)
        )
        gantt.grid(visible=False)
        legend(gantt)
        fullest = record.peak_memory.index(max(record.peak_memory))
        spread = (round(line * (stages - 1) / (MOST_MEMORY_LINES - 1)) for line in range(MOST_MEMORY_LINES))
        for stage in sorted({fullest, *spread}):
            own = [(event.end, event.memory) for event in events if event.stage == stage]
            steps = zip((0.0, record.static_memory[stage]), *own, strict=True)
            memory.step(*steps, where="post", linewidth=1, label=f"stage {stage}")
        if limit:
            memory.axhline(limit, color="C3", linestyle="--", label="a device's memory")
        memory.set(xlabel=f"time ({time_unit})", ylabel=f"memory ({memory_unit})")
        memory.ticklabel_format(axis="y", useOffset=False)
        legend(memory)


def _draw_operations(axes: Any, events: list[Event], stages: int) -> None:
    """Draw a bar for each operation, paler on later chunks, with its micro-batch where there is room."""
    import numpy as np
    from matplotlib.collections import PolyCollection
    from matplotlib.colors import to_rgb

    chunks, roomy = 1 + max(event.chunk for event in events), len(events) <= 4 * MOST_LABELS * stages
    for letter, name in PASSES.items():
        if rows := [
            (event.start, event.end, event.stage, event.chunk) for event in events if event.letter == letter
        ]:
            start, end, stage, chunk = np.array(rows).T
            corners = np.array(
                [(start, stage - 0.42), (start, stage + 0.42), (end, stage + 0.42), (end, stage - 0.42)]
            )
            paleness = (0.55 * chunk / max(1, chunks - 1))[:, np.newaxis]
            colors = (1 - paleness) * to_rgb(COLORS[letter]) + paleness
            bars = PolyCollection(
                list(corners.transpose(2, 0, 1)),
                facecolors=colors,
                edgecolors="white",
                linewidths=0.4 * roomy,
            )
            axes.add_collection(bars)
            axes.fill([], [], color=COLORS[letter], label=name)
    if len(events) <= MOST_LABELS * min(stages, 4):
        for event in events:
            middle = (event.start + event.end) / 2
            axes.text(
                middle, event.stage, event.microbatch, ha="center", va="center", fontsize=6, color="white"
            )
