"""The files that a result, or a ranking of results, leaves in its folder."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from simlib.formats.launch.launcher import SCRIPT
from sweep.config.keys import RESULT_FILE
from sweep.files import shown_path, write_csv, write_json, write_text
from sweep.report.answer import Answer
from sweep.report.names import job_title, layout_name
from sweep.report.records import Entry, prefixed
from sweep.report.routing import write_placement
from sweep.report.timeline import write_timeline

RECOMMENDED = "recommended"
"""The folder of an answer's recommended layout."""


def write_entry(entry: Entry, folder: Path) -> None:
    """Write job.yaml, result.json and, for a valid layout, stages.csv and its experts' placement."""
    write_text(folder / "job.yaml", entry.job_yaml)
    write_json(folder / RESULT_FILE, entry.record())
    if entry.result.detail is not None:
        rows = [
            {"stage": index, "layers": stage.layers}
            | prefixed("time_s", stage.time_s)
            | prefixed("memory_gib", stage.memory_gib)
            for index, stage in enumerate(entry.result.detail.stages())
        ]
        write_csv(folder / "stages.csv", rows)
        if gemms := entry.result.detail.gemms():
            write_csv(folder / "gemms.csv", gemms)
        if placed := entry.result.detail.experts():
            write_placement(placed, folder, draw=False)


def write_step(entry: Entry, folder: Path, name: str = "pipeline") -> Path | None:
    """Write the Gantt chart and the trace of a valid layout's pipeline, if it has one. Return the chart."""
    result = entry.result
    if result.detail is None or result.parallelism.pp == 1 or entry.job is None:
        return None
    title = f"{job_title(entry.job)}, {layout_name(result.parallelism)}"
    return write_timeline(
        result.detail.pipeline(), folder, name=name, job=title, limit=entry.job.hardware.hbm_gib
    )[0]


def write_ranking(answer: Answer, folder: Path) -> None:
    rows = [
        _row(rank, entry) | {"recommended": entry is answer.recommended}
        for rank, entry in enumerate(answer.entries, 1)
    ]
    write_csv(folder / "ranking.csv", rows)


def next_command(folder: Path, launch_files: Sequence[Path]) -> str:
    """Return the command that starts the recommended layout, or else the one that shows it in full."""
    if folder / SCRIPT in launch_files:
        return shlex.join(["bash", shown_path(folder / SCRIPT)])
    return shlex.join(["shardsweep", "simulate", f"job={shown_path(folder / RECOMMENDED)}"])


def _row(rank: int, entry: Entry) -> dict[str, object]:
    result = entry.result
    return {
        "rank": rank if result.status == "ok" else None,
        "layout": layout_name(result.parallelism),
        **entry.training(),
        **entry.varied,
        "status": result.status,
        **entry.figures(),
        **entry.knobs(),
        "microbatches": result.microbatches,
        "segment_nodes": result.segment_nodes,
        "idle_rack_devices": result.idle_rack_devices,
        **prefixed("breakdown_s", result.breakdown_s),
        **prefixed("memory_gib", result.memory_gib),
        "reason": result.reason,
        "unlaunchable": result.unlaunchable,
        "command": entry.command(),
    }
