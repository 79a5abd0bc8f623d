"""report.html: one self-contained page that shows an answer and explains it."""

from base64 import b64encode
from collections.abc import Sequence
from itertools import count, dropwhile
from pathlib import Path
from typing import NamedTuple

from simlib.formats.launch.launcher import SCRIPT
from simlib.spec.result import Placed
from sweep.files import column_names, write_text
from sweep.report.answer import Answer
from sweep.report.artifacts import write_step
from sweep.report.explanation import compare, duration
from sweep.report.layout_map import PALEST_AT, layout_maps
from sweep.report.measured import against_baseline
from sweep.report.names import DEGREES, job_details, job_title, layout_name, layout_words
from sweep.report.records import Entry, close_calls, ranked
from sweep.report.routing import MAP_FILE, load_source, placement_advice
from sweep.report.sizing import cluster_name, verdicts
from sweep.report.summary import degrees_of, run_of
from sweep.report.techniques import notes_of
from sweep.report.terminal import cell

REPORT_FILE = "report.html"
MOST_ROWS = 300
MOST_MAPS = 8
MOST_SHOWN_SLOTS = 20_000
RUNNERS_UP = 3


class Row(NamedTuple):
    rank: int
    entry: Entry
    too_close: bool


def write_report(
    answer: Answer,
    folder: Path,
    launch_files: Sequence[Path] = (),
    others: Sequence[Entry] = (),
    overview: Path | None = None,
) -> None:
    """Draw an answer's plots, and write report.html with them.

    ``others`` are further layouts for the ranking, such as a search's trials, and ``overview`` is a plot to
    show under it.
    """
    from jinja2 import Environment, PackageLoader, StrictUndefined  # only a run that draws pays for these

    from sweep.report.ranking_plots import draw_ranking

    unique: dict[object, Entry] = {}
    for entry in filter(None, (*answer.entries, answer.baseline, *others)):
        unique.setdefault(entry.identity(), entry)
    order, winner = ranked(unique.values()), answer.recommended
    fitting = [entry for entry in order if entry.result.status == "ok"]
    baseline = answer.baseline and unique[answer.baseline.identity()]
    # Only a layout that spreads its experts has a placement to show.
    spread = next(
        (each for each in fitting if each.result.expert_imbalance and each.result.parallelism.ep > 1), None
    )
    maps, rows = layout_maps(order), map(Row, count(1), order, close_calls(order))

    templates = Environment(
        loader=PackageLoader("sweep.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    helpers = (
        cell,
        cluster_name,
        degrees_of,
        duration,
        job_details,
        job_title,
        layout_name,
        layout_words,
        run_of,
    )
    templates.filters.update({helper.__name__: helper for helper in helpers})
    page = templates.get_template(REPORT_FILE).render(
        answer=answer,
        winner=winner,
        degrees=DEGREES,
        notes=notes_of(winner) if winner else [],
        any_offload=any(entry.result.host_memory_gib for entry in order),
        any_adapters=any("train.lora_rank" in entry.training() for entry in order),
        script=next((path.read_text(encoding="utf-8") for path in launch_files if path.name == SCRIPT), None),
        beside_script=[path.name for path in launch_files if path.name != SCRIPT],
        baseline=baseline,
        against_baseline=answer.baseline and winner and against_baseline(answer.baseline, winner.result),
        comparisons=[compare(winner, rival) for rival in _rivals(winner, fitting, baseline)]
        if winner
        else [],
        verdicts=verdicts(answer.jobs),
        order=order,
        fitting=fitting,
        rows=[r for r in rows if r.rank <= MOST_ROWS or r.entry is winner or r.entry is baseline],
        swept=column_names([entry.scenario() for entry in order]),
        maps=maps[:MOST_MAPS],
        maps_left_out=len(maps[MOST_MAPS:]),
        palest_at=PALEST_AT,
        plots={path.name: _inlined(path) for path in draw_ranking(answer, folder)},
        overview=overview and _inlined(overview),
        timeline=winner
        and (timeline := write_step(winner, folder, "pipeline_recommended"))
        and _inlined(timeline),
        experts=spread and _experts(spread, folder),
    )
    write_text(folder / REPORT_FILE, page)


def _rivals(winner: Entry, fitting: Sequence[Entry], baseline: Entry | None) -> list[Entry]:
    """Return the baseline, the fastest layout if it was passed over, and those just behind the winner."""
    behind = dropwhile(lambda entry: entry is not winner, fitting)
    others = [entry for entry in (*fitting[:1], *behind) if entry is not winner and entry is not baseline]
    timed = [baseline] if baseline and baseline is not winner and baseline.result.step_time_s else []
    return timed + others[:RUNNERS_UP]


def _experts(entry: Entry, folder: Path) -> dict[str, object]:
    """Return what the page says of a layout's experts. A placement also gets its plot and its table."""
    from sweep.report.experts import draw_balance

    assert entry.job is not None and entry.result.detail is not None
    shown: dict[str, object] = {
        "entry": entry,
        "load_source": load_source(entry.job),
        "advice": placement_advice(entry.job, entry.result),
        "balance": None,
    }
    placed = entry.result.detail.experts() if entry.result.parallelism.placement != "contiguous" else None
    if placed is None:
        return shown
    draw_balance(
        folder / "placement.png", placed.contiguous_loads, placed.placed_loads, job=job_title(entry.job)
    )
    return shown | {
        "balance": _inlined(folder / "placement.png"),
        "map_file": MAP_FILE if placed.recorded else "placement.csv",
        "layers": _by_device(placed),
        "all_layers": len(placed.placement),
    }


def _by_device(placed: Placed) -> list[list[list[int]]]:
    """Return [layer, device, slot]: the experts of as many layers as a page can show."""
    layers = placed.placement[: max(1, MOST_SHOWN_SLOTS // placed.placement.shape[1])]
    return layers.reshape(len(layers), placed.placed_loads.shape[1], -1).tolist()


def _inlined(plot: Path) -> str:
    return f"data:image/png;base64,{b64encode(plot.read_bytes()).decode()}"
