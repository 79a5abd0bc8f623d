"""The kp1 × kp2 × pp map: the best layout that was simulated at each combination of the three."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sweep.report.records import Entry

PALEST_AT = 0.5
"""A step that is this much longer than its job's best has the palest shade."""


class Cell(NamedTuple):
    entry: Entry
    shade: float
    """1 for the job's best, falling to 0."""


class LayoutMap(NamedTuple):
    """One job's table, with a column for each pp and a row for each (split, kp1, kp2)."""

    scenario: dict[str, str]
    pps: list[int]
    rows: dict[tuple[str, int, int], dict[int, Cell]]


def layout_maps(order: Sequence[Entry]) -> list[LayoutMap]:
    """Return a map for each job among ranked entries that has a layout which fits."""
    jobs: dict[tuple[str, ...], list[Entry]] = defaultdict(list)
    for entry in order:
        if entry.result.step_time_s:
            jobs[tuple(entry.scenario().values())].append(entry)
    return [_map_of(entries) for entries in jobs.values() if entries[0].result.status == "ok"]


def _map_of(order: Sequence[Entry]) -> LayoutMap:
    rows: dict[tuple[str, int, int], dict[int, Cell]] = defaultdict(dict)
    for entry in order:
        p = entry.result.parallelism
        longer = (entry.result.step_time_s or 0) / (order[0].result.step_time_s or 1) - 1
        shade = max(0, 1 - longer / PALEST_AT) if entry.result.status == "ok" else 0
        rows[p.split, p.kp1, p.kp2].setdefault(p.pp, Cell(entry, shade))
    pps = sorted({pp for row in rows.values() for pp in row})
    rc_first = sorted(rows, key=lambda row: (row[0] != "RC", row))
    return LayoutMap(order[0].scenario(), pps, {row: rows[row] for row in rc_first})
