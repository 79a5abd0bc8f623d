"""report.html: one self-contained page that recommends a layout and explains the choice."""

import shlex
from base64 import b64encode
from collections.abc import Sequence
from itertools import count, dropwhile
from pathlib import Path
from typing import NamedTuple

from simlib.formats.launch.launcher import SCRIPT
from simlib.formats.launch.targets import targets
from sweep.files import column_names, write_text
from sweep.report.artifacts import write_step
from sweep.report.explanation import compare, duration, why_not_fastest
from sweep.report.layout_map import PALEST_AT, layout_maps
from sweep.report.records import Entry, close_calls, layout_name, ranked
from sweep.report.routing import placement_advice
from sweep.report.techniques import notes_of

REPORT_FILE = "report.html"
MOST_ROWS = 300
MOST_MAPS = 8
RUNNERS_UP = 3


class Row(NamedTuple):
    rank: int
    entry: Entry
    too_close: bool


def write_report(
    entries: Sequence[Entry],
    folder: Path,
    title: str,
    *,
    launch: str | None = None,
    recommended: Entry | None = None,
    baseline: Entry | None = None,
    overview: Path | None = None,
    load_source: str | None = None,
) -> None:
    """Write report.html, with the plots that ``write_ranking`` has left in the folder.

    ``launch`` is the text of the launch file, ``recommended`` its layout if that is not the fastest,
    and ``baseline`` the layout that the user runs today. An entry that comes twice is shown once.
    ``overview`` is a plot to show under the ranking.
    """
    from jinja2 import Environment, PackageLoader, StrictUndefined  # only a run that draws pays for it

    unique: dict[object, Entry] = {}
    for entry in filter(None, (*entries, recommended, baseline)):
        unique.setdefault(_identity(entry), entry)
    order = ranked(unique.values())
    fitting = [entry for entry in order if entry.result.status == "ok"]
    baseline = baseline and unique[_identity(baseline)]
    winner = unique[_identity(recommended)] if recommended else next(iter(fitting), None)
    passed_over = fitting[0] if fitting and fitting[0] is not winner else None
    mixtures = [entry for entry in fitting if entry.result.expert_imbalance]
    # Only a layout that spreads its experts has a balance to draw.
    with_experts = min(mixtures, key=lambda entry: entry.result.parallelism.ep == 1, default=None)
    maps, rows = layout_maps(order), map(Row, count(1), order, close_calls(order))

    templates = Environment(
        loader=PackageLoader("sweep.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(duration=duration, layout_name=layout_name)
    page = templates.get_template(REPORT_FILE).render(
        title=title,
        winner=winner,
        load_source=load_source,
        placement_advice=placement_advice(winner.job, winner.result) if winner and winner.job else [],
        notes=notes_of(winner) if winner else [],
        any_offload=any(entry.result.host_memory_gib for entry in order),
        any_adapters=any("train.lora_rank" in entry.training() for entry in order),
        launch=launch or (_export_command(winner) if winner and not recommended else None),
        baseline=baseline,
        why_not_fastest=winner and passed_over and why_not_fastest(winner, passed_over),
        comparisons=[compare(winner, rival) for rival in _rivals(winner, fitting, baseline)]
        if winner
        else [],
        order=order,
        fitting=fitting,
        rows=[r for r in rows if r.rank <= MOST_ROWS or r.entry is winner or r.entry is baseline],
        swept=column_names([entry.scenario() for entry in order]),
        maps=maps[:MOST_MAPS],
        maps_left_out=len(maps[MOST_MAPS:]),
        palest_at=PALEST_AT,
        plots={name: _inlined(folder / name) for name in _ranking_plots(order)},
        overview=overview and _inlined(overview),
        timeline=winner and _timeline(winner, ranked(entries)[0], folder),
        with_experts=with_experts,
        balance=with_experts and _balance(with_experts, folder),
    )
    write_text(folder / REPORT_FILE, page)


def _export_command(winner: Entry) -> str | None:
    """A grid writes no launch file. Return the command that does, if the winner's trainer can run it."""
    trainers = {f"framework={target.framework}" for target in targets().values()}
    if winner.result.unlaunchable or trainers.isdisjoint(winner.overrides):
        return None
    return f"# This writes {SCRIPT}:\n{shlex.join(['shardsweep', 'export', *winner.overrides])}"


def _identity(entry: Entry) -> object:
    return entry.result.parallelism, entry.overrides, *entry.varied.values()


def _rivals(winner: Entry, fitting: Sequence[Entry], baseline: Entry | None) -> list[Entry]:
    """Return the baseline, the fastest layout if it was passed over, and those just behind the winner."""
    behind = dropwhile(lambda entry: entry is not winner, fitting)
    others = [entry for entry in (*fitting[:1], *behind) if entry is not winner and entry is not baseline]
    timed = [baseline] if baseline and baseline is not winner and baseline.result.step_time_s else []
    return timed + others[:RUNNERS_UP]


def _ranking_plots(order: Sequence[Entry]) -> list[str]:
    """Name the plots of this ranking, since a folder that is used again may still hold others."""
    from sweep.report.ranking_plots import swept_number  # matplotlib takes half a second to import

    timed = [entry for entry in order if entry.result.step_time_s]
    if not timed:
        return []
    return ["time_by_part.png", "memory_by_part.png"] + ["step_time.png"] * bool(swept_number(timed))


def _timeline(winner: Entry, fastest: Entry, folder: Path) -> str | None:
    """Return the winner's Gantt chart, which is drawn here only if it is not the ranking's first."""
    if winner == fastest:
        return _inlined(folder / "pipeline_1.png")
    write_step(winner, folder, "pipeline_recommended")
    return _inlined(folder / "pipeline_recommended.png")


def _balance(entry: Entry, folder: Path) -> str | None:
    """Return the plot of experts' loads from the folder that ``write_entry`` gave this layout."""
    for plot in (*folder.glob("*/placement.png"), *folder.glob("*/*/placement.png")):
        job_file = plot.with_name("job.yaml")
        if job_file.is_file() and job_file.read_bytes() == entry.job_yaml.encode():
            return _inlined(plot)
    return None


def _inlined(plot: Path) -> str | None:
    return f"data:image/png;base64,{b64encode(plot.read_bytes()).decode()}" if plot.is_file() else None
