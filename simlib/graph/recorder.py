"""Fold a stream of calls into a ``CommLog``, in memory that does not grow with the stream's length."""

from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass
from math import isnan, nan
from pathlib import Path

import numpy as np

from simlib.graph.log import CommLog, Entry, LoggedCall, Stretch, Timing
from simlib.spec.arrays import Floats, Ints
from simlib.spec.errors import InputError

MAX_DISTINCT_CALLS = 2**17
MAX_KEPT_CALLS = 2**18
"""Over all distinct steps. Later ones are counted in full, but lose their order."""
_BATCH = 2**16


@dataclass
class _Step:
    gaps_s: Floats
    """Summed over the repeats, as ``tail_s`` is."""
    tail_s: float
    repeats: int = 1


class Recorder:
    """Call ``add`` for each call and ``end_step`` at each boundary, then ``finish``."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._numbers: dict[LoggedCall, int] = {}
        self._calls: list[LoggedCall] = []
        self._open, self._open_gaps_s, self._open_times_s = array("q"), array("d"), array("d")
        self._timed, self._times_s = array("q"), array("d")
        self._histograms: dict[int, Counter[float]] = defaultdict(Counter)
        self._totals_s: dict[int, float] = defaultdict(float)
        self._startup_totals_s: dict[int, float] = {}
        self._startup: list[Stretch] = []
        self._steps: dict[bytes, _Step] = {}
        self._kept = self._loose_steps = 0
        self._loose: dict[int, tuple[int, float]] = {}
        """The count and summed gaps of the calls whose order is not kept."""
        self._loose_tail_s = 0.0
        self._spilled = self._has_steps = False

    def number(self, call: LoggedCall) -> int:
        """Return the number by which ``extend`` knows a call."""
        if len(self._numbers) > MAX_DISTINCT_CALLS:
            limit = f"{MAX_DISTINCT_CALLS:,} different operations and sizes"
            raise InputError(f"{self._path} has over {limit}: keep fewer steps of it")
        if (number := self._numbers.setdefault(call, len(self._calls))) == len(self._calls):
            self._calls.append(call)
        return number

    def add(self, call: LoggedCall, time_s: float | None = None, gap_s: float = 0.0) -> None:
        """Record a call, its logged time if any, and the computation before it."""
        number = self.number(call)
        self._open.append(number)
        self._open_gaps_s.append(gap_s)
        self._open_times_s.append(time_s or 0.0)
        self._timed.append(number)
        self._times_s.append(nan if time_s is None else time_s)
        self._bound()

    def extend(self, numbers: Ints, times_s: Floats, gaps_s: Floats) -> None:
        """Record many calls at once."""
        self._open.frombytes(numbers.tobytes())
        self._open_gaps_s.frombytes(gaps_s.tobytes())
        self._open_times_s.frombytes(times_s.tobytes())
        self._timed.frombytes(numbers.tobytes())
        self._times_s.frombytes(times_s.tobytes())
        self._bound()

    def end_startup(self, tail_s: float = 0.0) -> None:
        """Declare the calls so far to be start-up. This comes before any ``end_step``."""
        self._tally_times()
        self._startup_totals_s = dict(self._totals_s)
        entries = self._loose_entries() + self._entries(self._open, np.array(self._open_gaps_s))
        if entries or tail_s:
            self._startup.append(Stretch(entries, steps=0, tail_s=tail_s))
        self._loose, self._spilled = {}, False
        del self._open[:], self._open_gaps_s[:], self._open_times_s[:]

    def end_step(self, tail_s: float = 0.0) -> None:
        """End a step, after ``tail_s`` more of computation. A step with nothing in it is none."""
        if not (self._open or self._spilled or tail_s):
            return
        self._has_steps, key = True, self._open.tobytes()
        if not self._spilled and (step := self._steps.get(key)):
            step.gaps_s += np.frombuffer(self._open_gaps_s)
            step.tail_s += tail_s
            step.repeats += 1
        elif not self._spilled and self._kept + len(self._open) <= MAX_KEPT_CALLS:
            self._steps[key] = _Step(np.array(self._open_gaps_s), tail_s)
            self._kept += len(self._open)
        else:
            self._spill()
            self._loose_steps += 1
            self._loose_tail_s += tail_s
        self._spilled = False
        del self._open[:], self._open_gaps_s[:], self._open_times_s[:]

    def finish(self, world_size: int | None = None, notes: tuple[str, ...] = ()) -> CommLog:
        """Return the log. Calls after the last boundary are one more step, unless they are too few."""
        has_steps = self._has_steps or bool(self._startup)
        rest, rest_logged_s = self._rest()
        if not rest:
            self.end_step()
        self._tally_times()
        stretches = list(self._startup)
        for key, step in self._steps.items():
            entries = self._entries(array("q", key), step.gaps_s / step.repeats)
            stretches.append(Stretch(entries, step.repeats, tail_s=step.tail_s / step.repeats))
        if self._loose_steps:
            stretches.append(Stretch(self._loose_entries(), 1, self._loose_steps, self._loose_tail_s))
            notes += (f"Past {MAX_KEPT_CALLS:,} calls that do not repeat, the order of calls is not kept.",)
        timings = {call: self._timing(at) for call, at in self._numbers.items() if at in self._histograms}
        return CommLog(
            stretches=(*stretches, *rest),
            timings=timings,
            world_size=world_size,
            has_steps=has_steps,
            rest_logged_s=rest_logged_s,
            notes=notes,
        )

    def _rest(self) -> tuple[tuple[Stretch, ...], float]:
        """Return the calls after the last boundary and their logged time, if they are no whole step."""
        usual = max(self._steps.values(), key=lambda step: step.repeats, default=None)
        is_short = usual is not None and 0 < len(self._open) < len(usual.gaps_s)
        if self._spilled or not is_short or self._open.tobytes() in self._steps:
            return (), 0.0
        entries = self._entries(self._open, np.array(self._open_gaps_s))
        return (Stretch(entries, is_rest=True),), float(np.nansum(self._open_times_s))

    def _bound(self) -> None:
        if len(self._timed) > _BATCH:
            self._tally_times()
        if len(self._open) > MAX_KEPT_CALLS:
            self._spill()

    def _spill(self) -> None:
        for number, gap_s in zip(self._open, self._open_gaps_s, strict=True):
            count, total_s = self._loose.get(number, (0, 0.0))
            self._loose[number] = count + 1, total_s + gap_s
        self._spilled = True
        del self._open[:], self._open_gaps_s[:], self._open_times_s[:]

    def _tally_times(self) -> None:
        """Count the times to 12 binary digits, or 0.01%, so that a median needs no list of them."""
        numbers, times_s = np.array(self._timed), np.array(self._times_s)
        del self._timed[:], self._times_s[:]
        for number, total_s in enumerate(np.bincount(numbers, np.nan_to_num(times_s)).tolist()):
            self._totals_s[number] += total_s
        bins = times_s.astype(np.float32).view(np.uint32) + np.uint32(2**10) >> 11
        keys, counts = np.unique(numbers << 21 | bins, return_counts=True)
        centres_s = ((keys & 2**21 - 1).astype(np.uint32) << np.uint32(11)).view(np.float32)
        for key, time_s, count in zip(keys.tolist(), centres_s.tolist(), counts.tolist(), strict=True):
            if not isnan(time_s):
                self._histograms[key >> 21][time_s] += count

    def _timing(self, number: int) -> Timing:
        times_s, counts = zip(*sorted(self._histograms[number].items()), strict=True)
        ends = np.cumsum(counts)
        low, high = np.searchsorted(ends, [(ends[-1] - 1) // 2, ends[-1] // 2], side="right")
        total_s, startup_s = self._totals_s[number], self._startup_totals_s.get(number, 0.0)
        if len(times_s) == 1:
            return Timing(total_s, total_s / counts[0], total_s / counts[0], startup_s=startup_s)
        return Timing(total_s, (times_s[low] + times_s[high]) / 2, times_s[-1], startup_s=startup_s)

    def _entries(self, numbers: "array[int]", gaps_s: Floats) -> tuple[Entry, ...]:
        calls = self._calls
        return tuple(Entry(calls[at], 1, gap_s) for at, gap_s in zip(numbers, gaps_s.tolist(), strict=True))

    def _loose_entries(self) -> tuple[Entry, ...]:
        calls = self._calls
        return tuple(Entry(calls[at], count, gaps_s / count) for at, (count, gaps_s) in self._loose.items())
