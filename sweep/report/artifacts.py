"""The files that a result, or a ranking of results, leaves in its folder."""

from collections.abc import Sequence
from pathlib import Path

from simlib.spec.result import Result
from sweep.config.keys import RESULT_FILE
from sweep.files import write_csv, write_json, write_text
from sweep.report.records import Entry, layout_name, prefixed, ranked
from sweep.report.routing import write_placement
from sweep.report.timeline import write_timeline

STEPS_DRAWN = 3


def write_entry(entry: Entry, folder: Path, draw: bool = False) -> None:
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
            write_placement(placed, folder, draw)


def write_step(entry: Entry, folder: Path, name: str = "pipeline") -> None:
    """Write the Gantt chart and the trace of a valid layout's step."""
    if entry.result.detail is not None:
        write_timeline(entry.result.detail.pipeline(), folder, name=name)


def write_ranking(
    entries: Sequence[Entry], folder: Path, history: Sequence[Result] = (), draw: bool = True
) -> None:
    """Write ranking.csv and, if ``draw``, each plot that has something to show and the best layouts' steps.

    ``history`` is a search's results, in the order of its trials.
    """
    order = ranked(entries)
    write_csv(folder / "ranking.csv", [_row(rank, entry) for rank, entry in enumerate(order, 1)])
    if draw:
        from sweep.report import ranking_plots  # matplotlib takes half a second to import

        ranking_plots.draw_all(order, folder)
        if history:
            from sweep.report.study_plots import draw_study  # and Optuna as long

            draw_study(history, folder)
        for rank, entry in enumerate(order[:STEPS_DRAWN], 1):
            write_step(entry, folder, f"pipeline_{rank}")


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
