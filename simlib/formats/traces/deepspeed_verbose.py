"""DeepSpeed's verbose log, from 0.7.0 on: a line for each call that rank 0 has finished.

A block of lines is split by one pattern and worked on as arrays, since a log may have millions.
"""

import re
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from simlib.formats.traces import deepspeed
from simlib.formats.traces.deepspeed import NUMBER
from simlib.formats.traces.deepspeed_summary import STRAGGLER_HEADING, stragglers_s
from simlib.formats.traces.trace import Target, TraceFormat
from simlib.graph.boundaries import Batch, Stepper
from simlib.graph.log import CommLog
from simlib.graph.recorder import MAX_DISTINCT_CALLS, Recorder
from simlib.spec.arrays import Floats, Ints
from simlib.spec.errors import InputError

MARK = "comm op:"
MAX_NAMES = 2**12
"""Of an operation with its caller."""
RISING_CALLS = 20
"""So many times of one name that never fall are no chance."""
_CALL = re.compile(
    rf"{MARK} ([^|\n]{{1,200}}+(?:\| (?:\[Caller|comm group)[^|\n]{{1,200}}+|))\| time \(ms\): "
    r"(-?+[0-9]{1,12}+\.?+[0-9]{0,20}+) \| msg size: ([0-9]{1,12}+\.?+[0-9]{0,20}+ ?+[KMGTP]?+B)(.*+)\n?+"
)
_BANDWIDTHS = re.compile(rf"algbw \(Gbps\): ({NUMBER}) *\| busbw \(Gbps\): (\d{{1,12}}\.\d\d)")
_STEP_END = re.compile(r"time \(ms\) \| (?:forward|fwd): ")
_STATED_WORLD = re.compile(r"world_size \.{3,} ([1-9]\d{0,5})\b")
_DIGIT_S = np.array([36000, 3600, 0, 600, 60, 0, 10, 1, 0, 0.1, 0.01, 0.001])
"""What each character of ``14:37:35,318`` is worth."""
_NO_STAMP = "--:--:--,---"
_DAY_S, _HOUR_S = 86400, 3600


@dataclass
class _Series:
    """The times of one printed name."""

    last_s: float = 0.0
    rises: int = 0
    has_fallen: bool = False


class _Clock:
    """Turns the stamps at which calls end into the computation before each."""

    def __init__(self) -> None:
        self.last_s: float | None = None
        self._owed_s = 0.0

    def gaps_s(self, text: str, prefixes: list[str], times_s: Floats) -> Floats:
        """Stamps are whole ms, so a call may seem to outlast its interval: later gaps make up for that."""
        codes = np.frombuffer(f"{_NO_STAMP}{text}   ".encode("ascii", "replace"), np.uint8)
        commas = np.flatnonzero(codes == ord(","))
        ends = len(_NO_STAMP) + np.cumsum(np.fromiter(map(len, prefixes), np.int64, len(prefixes)))
        last_commas = commas[np.searchsorted(commas, ends) - 1]
        digits = codes[last_commas[:, None] + np.arange(-8, 4)] - np.uint8(ord("0"))
        stamped = np.flatnonzero((digits[:, _DIGIT_S > 0] < 10).all(axis=1) & (digits[:, 2] == 10))
        spare_s = np.zeros(len(times_s))
        if len(stamped):
            ends_s = digits[stamped] @ _DIGIT_S
            first_s = ends_s[0] - times_s[stamped[0]] if self.last_s is None else self.last_s
            spans_s = (np.diff(ends_s, prepend=first_s) + _HOUR_S) % _DAY_S - _HOUR_S  # across midnight
            spare_s[stamped] = np.maximum(spans_s, 0) - np.maximum(times_s[stamped], 0)
            self.last_s = float(ends_s[-1])
        computed_s = np.cumsum(spare_s) - self._owed_s
        rising_s = np.maximum.accumulate(np.maximum(computed_s, 0))
        self._owed_s = rising_s[-1] - computed_s[-1]
        return np.diff(rising_s, prepend=0).round(9)


class _Reader:
    def __init__(self, path: Path, target: Target) -> None:
        self.path, self.target = path, target
        self.recorder, self.clock = Recorder(path), _Clock()
        self.stepper = Stepper(self.recorder, target.startup_calls, target.step_calls)
        self.places: dict[tuple[str, str], int] = {}
        self.table = np.zeros((0, 3), np.int64)
        """Of each printed name and size: its number, its name's, and its bytes if it is unrooted."""
        self.names: dict[str, int] = {}
        self.series: dict[int, _Series] = {}
        self.bandwidths_gbps = 0.0, 0.0
        self.stated_world: int | None = None
        self.lines = self.calls = self.unread = self.first_unread = 0
        self.has_stragglers = False

    def read(self, block: str) -> None:
        pieces = _CALL.split(block)
        others, heads, times, sizes, tails = (pieces[first::5] for first in range(5))
        marks = [at for at, text in enumerate(others) if "\n" in text and _STEP_END.search(text)]
        between = "".join(others)
        self._skim(block, between)
        places = self._places(heads, sizes)
        numbers, names, telling_bytes = self.table[places].T
        times_s = np.fromiter(map(float, times), float, len(times)) / 1e3
        gaps_s = times_s
        if heads:
            self._follow(names, times_s)
            self._note_bandwidths(telling_bytes / np.maximum(times_s, 1e-5), names, tails)
            gaps_s = self.clock.gaps_s(between, others[:-1], times_s)
        self.lines += len(heads) + between.count("\n")
        self.calls += len(heads)
        if heads or marks:
            self.stepper.add(Batch(numbers.copy(), times_s, gaps_s, marks))

    def _skim(self, block: str, text: str) -> None:
        """Look through the text that is no call."""
        if unread := text.count(MARK):
            if not self.unread:
                lines = enumerate(block.split("\n"), self.lines + 1)
                self.first_unread = next((at for at, line in lines if MARK in _CALL.sub("", line)), 1)
            self.unread += unread
        if not self.stated_world and "_size ." in text and (stated := _STATED_WORLD.search(text)):
            self.stated_world = int(stated[1])
        self.has_stragglers |= STRAGGLER_HEADING in text

    def _places(self, heads: list[str], sizes: list[str]) -> Ints:
        try:
            return np.fromiter(map(self.places.__getitem__, zip(heads, sizes, strict=True)), np.int64)
        except KeyError:
            printed = dict.fromkeys(zip(heads, sizes, strict=True))
            self.table = np.vstack(
                (self.table, [self._learn(*each) for each in printed if each not in self.places])
            )
            return self._places(heads, sizes)

    def _learn(self, head: str, size: str) -> tuple[int, int, int]:
        """AICB prints a like line, with a group and with whole buffers."""
        op = head.partition("|")[0].strip().removeprefix("CommType.")
        call = deepspeed.call_of(op, size, whole_buffers="comm group" in head)
        name = self.names.setdefault(head, len(self.names))
        self.places[head, size] = len(self.places)
        if len(self.names) > MAX_NAMES or len(self.places) > MAX_DISTINCT_CALLS:
            limits = f"{MAX_NAMES:,} operations and callers, in {MAX_DISTINCT_CALLS:,} different sizes"
            raise InputError(f"{self.path}: a log may have {limits}; keep fewer steps of it")
        telling_bytes = min(call.size_bytes, 2**62) * (call.kind in deepspeed.UNROOTED)
        return self.recorder.number(call), name, telling_bytes

    def _follow(self, names: Ints, times_s: Floats) -> None:
        """Watch for running totals, and turn them into times if so asked."""
        for name in np.unique(names).tolist():
            series = self.series.setdefault(name, _Series())
            if series.has_fallen and not self.target.running_totals:
                continue
            own = names == name
            changes_s = np.diff(times_s[own], prepend=series.last_s)
            series.rises += int((changes_s > 0).sum())
            series.has_fallen |= bool((changes_s < 0).any())
            series.last_s = float(times_s[own][-1])
            if self.target.running_totals:
                if series.has_fallen:
                    raise InputError(f"{self.path} has times that fall: leave out running_totals=true")
                times_s[own] = changes_s

    def _note_bandwidths(self, rates: Floats, names: Ints, tails: list[str]) -> None:
        """Keep the largest printed pair, whose rounding matters least."""
        for name in np.unique(names[rates > 0]):
            if found := _BANDWIDTHS.search(tails[np.argmax(rates * (names == name))]):
                self.bandwidths_gbps = max(self.bandwidths_gbps, (float(found[1]), float(found[2])))

    def finish(self) -> CommLog:
        if not self.places:
            if self.unread:
                wanted = f"`{MARK} NAME | time (ms): 0.25 | msg size: 1.5 KB`"
                raise InputError(f"{self.path}, line {self.first_unread}: a call should read {wanted}")
            raise InputError(f"{self.path} holds no communication: {deepspeed.HOW_TO_LOG}")
        self._check_boundaries()
        self._warn()
        world_size, notes = deepspeed.inferred_world_size(*self.bandwidths_gbps)
        if not world_size and self.stated_world:
            world_size = self.stated_world
            notes = (f"The world size, {world_size}, is inferred from the config; world_size= sets it.",)
        notes = (*(() if self.target.world_size else notes), *self.stepper.finish())
        notes += ("Every call is taken to span all ranks, and to overlap nothing.",)
        if self.clock.last_s is None:
            notes += ("The lines have no time stamps, so no computation lies between the calls.",)
        log = self.recorder.finish(world_size, notes)
        waits_s = stragglers_s(self.path) if self.has_stragglers else {}
        timings = {call: each._replace(straggler_s=waits_s.get(call)) for call, each in log.timings.items()}
        return replace(log, timings=timings)

    def _check_boundaries(self) -> None:
        given = {"startup_calls": self.target.startup_calls, "step_calls": self.target.step_calls}
        if sum(filter(None, given.values())) > self.calls:
            keys = " plus ".join(f"{key}={count}" for key, count in given.items() if count)
            raise InputError(f"{keys} is more than the {self.calls} calls of {self.path}: give fewer")

    def _warn(self) -> None:
        if self.unread:
            where = f"{self.path}, line {self.first_unread}" + f" and {self.unread - 1} more" * (
                self.unread > 1
            )
            warnings.warn(f"{where}: a call is cut off or garbled, and is left out", stacklevel=1)
        all_rise = not any(series.has_fallen for series in self.series.values())
        is_long = any(series.rises >= RISING_CALLS for series in self.series.values())
        if all_rise and is_long and not self.target.running_totals:
            cause = "the times never fall, so they may be running totals, as from DeepSpeed 0.18.3"
            warnings.warn(f"{self.path}: {cause}; running_totals=true takes their differences", stacklevel=1)


def read_log(path: Path, target: Target) -> CommLog:
    reader = _Reader(path, target)
    for block in deepspeed.plain_blocks(path):
        reader.read(block)
    return reader.finish()


def _recognises(head: bytes) -> bool:
    return MARK in deepspeed.without_colours(head.decode(errors="replace"))


FORMAT = TraceFormat(
    "DeepSpeed's verbose log",
    _recognises,
    read_log=read_log,
    keys=("startup_calls", "step_calls", "running_totals"),
    amid_output=True,
)
