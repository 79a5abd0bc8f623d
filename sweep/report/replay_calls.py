"""A replay's calls by operation and size: logged beside predicted, and what stands out among them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

from simlib.graph.log import CommLog, LoggedCall, Stretch, Timing
from simlib.graph.nodes import Call
from simlib.graph.runner import RankTimes

STRAGGLER_SHARE = 0.1
"""A wait for other ranks is pointed out from this share of a call's time."""


@dataclass(frozen=True)
class CallRow:
    """All the calls of one operation and size. Times are totals, but for those that say otherwise."""

    op: str
    size_bytes: float
    count: int
    bytes: float
    predicted_s: float | None
    logged_s: float | None = None
    logged_typical_s: float | None = None
    """Of one call."""
    straggler_s: float | None = None

    @property
    def label(self) -> str:
        return f"{self.op:.40} {size_text(self.size_bytes)}"


def size_text(size_bytes: float) -> str:
    """
    >>> size_text(0), size_text(20808), size_text(2**30)
    ('0 B', '20.32 KiB', '1 GiB')
    """
    power = min(max(int(size_bytes).bit_length() - 1, 0) // 10, 5)
    return f"{size_bytes / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB')[power]}"


def call_rows(times: Sequence[RankTimes], log: CommLog | None, passes: int) -> list[CallRow]:
    """Return each operation's calls on the rank that moves most bytes with it."""
    timed: dict[Call, list[tuple[int, Timing]]] = defaultdict(list)
    if log:
        for call, count in log.counts().items():
            if call in log.timings:
                timed[Call(call.op, call.size_bytes)].append((count, log.timings[call]))
    is_timed = any(each.durations_ns for each in times)  # another program times no single operation
    busiest: dict[str, list[CallRow]] = {}
    for each in times:
        rows = defaultdict(list)
        for made, (count, time_ns) in _tally(each).items():
            logged = _logged(timed[made], passes) if made in timed else {}
            time_s = time_ns / 1e9 if is_timed else None
            rows[made.op].append(CallRow(*made, count, count * made.size_bytes, time_s, **logged))
        for op, found in rows.items():
            busiest[op] = max(found, busiest.get(op, []), key=_weight)
    return [row for rows in busiest.values() for row in sorted(rows, key=lambda row: row.size_bytes)]


def _tally(times: RankTimes) -> dict[Call, tuple[int, float]]:
    totals: dict[Call, tuple[int, float]] = {}
    for node, duration_ns in zip(times.nodes, times.durations_ns or repeat(0.0), strict=False):
        if node.call:
            count, time_ns = totals.get(node.call, (0, 0.0))
            totals[node.call] = count + node.repeats, time_ns + duration_ns
    return totals


def _weight(rows: list[CallRow]) -> tuple[float, ...]:
    return tuple(sum(getattr(row, name) or 0 for row in rows) for name in ("bytes", "count", "predicted_s"))


def _logged(timed: list[tuple[int, Timing]], passes: int) -> dict[str, Any]:
    waits_s = [passes * timing.straggler_s for _, timing in timed if timing.straggler_s is not None]
    calls = sum(count for count, _ in timed)
    return {
        "logged_s": passes * sum(timing.total_s for _, timing in timed),
        "logged_typical_s": sum(count * timing.typical_s for count, timing in timed) / calls,
        "straggler_s": sum(waits_s) if waits_s else None,
    }


def op_totals(rows: Sequence[CallRow]) -> dict[str, dict[str, float | None]]:
    names = ("count", "bytes", "predicted_s", "logged_s")
    ops: dict[str, dict[str, float | None]] = {}
    for row in rows:
        totals = ops.setdefault(row.op, dict.fromkeys(names))
        for name in names:
            if (value := getattr(row, name)) is not None:
                totals[name] = (totals[name] or 0) + value
    return ops


def phases(log: CommLog, predicted_s: Mapping[LoggedCall, float]) -> dict[str, dict[str, float | None]]:
    """Return start-up, the mean step and any rest, each with its computation and its communication."""
    startup_s = sum(timing.startup_s for timing in log.timings.values())
    steady_s = sum(timing.total_s for timing in log.timings.values()) - startup_s - log.rest_logged_s
    found = {}
    for name, logged_s in (("startup", startup_s), ("step", steady_s), ("rest", log.rest_logged_s)):
        own = [stretch for stretch in log.stretches if _phase_of(stretch) == name]
        count = sum(stretch.repeats * stretch.steps for stretch in own) or 1
        made = [(entry, entry.times * stretch.repeats) for stretch in own for entry in stretch.entries]
        if not (log.has_steps and own):
            continue
        compute_s = sum(entry.gap_s * n for entry, n in made) + sum(s.tail_s * s.repeats for s in own)
        comm_s = sum(predicted_s.get(entry.call, 0.0) * n for entry, n in made)
        found[name] = {
            "count": count,
            "calls": sum(n for _, n in made) / count,
            "compute_s": compute_s / count,
            "logged_comm_s": logged_s / count if log.timings else None,
            "predicted_comm_s": comm_s / count if predicted_s else None,
        }
    return found


def _phase_of(stretch: Stretch) -> str:
    return "rest" if stretch.is_rest else "step" if stretch.steps else "startup"


def findings(log: CommLog, allowed_s: Mapping[LoggedCall, float], factor: float) -> list[dict[str, Any]]:
    """Return what stands out, the costliest first. ``allowed_s`` is a call's time at the log's world size."""
    counts = log.counts()
    found = [
        {"finding": finding, "op": call.op, "size_bytes": call.size_bytes, "excess_s": excess_s, "text": text}
        for call, timing in log.timings.items()
        for finding, excess_s, text in _findings(timing, counts[call], allowed_s.get(call), factor)
    ]
    return sorted(found, key=lambda each: each["excess_s"], reverse=True)


def _findings(
    timing: Timing, count: int, allowed_s: float | None, factor: float
) -> Iterator[tuple[str, float, str]]:
    total_s, typical_s, slowest_s, straggler_s, startup_s = timing
    if allowed_s and typical_s > factor * allowed_s:
        when = " at start-up" * (startup_s == total_s)
        text = f"takes {_ms(typical_s)}{when}, where the hardware allows {_ms(allowed_s)}"
        yield "slow", count * (typical_s - allowed_s), text
    if slowest_s and slowest_s > factor * max(typical_s, allowed_s or 0.0):
        yield "outlier", slowest_s - typical_s, f"took up to {_ms(slowest_s)}, and typically {_ms(typical_s)}"
    if straggler_s and straggler_s >= STRAGGLER_SHARE * total_s > 0:
        yield "straggler", straggler_s, f"waits for other ranks for {straggler_s / total_s:.0%} of its time"
    if total_s < 0:
        yield "negative", 0.0, "has a negative total in the log: go by its typical time"


def _ms(time_s: float) -> str:
    return f"{time_s * 1e3:,.3f} ms"
