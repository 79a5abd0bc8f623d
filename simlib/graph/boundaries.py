"""Where a stream of calls has its start-up and its steps, judged from the beginning of the stream."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simlib.graph.recorder import Recorder
from simlib.spec.arrays import Floats, Ints

JUDGED_CALLS = 2**16


class Batch(NamedTuple):
    numbers: Ints
    times_s: Floats
    gaps_s: Floats
    marks: list[int]
    """How many of these calls precede each line that ends a step."""


class Stepper:
    """Hands calls to a recorder, with the boundaries that were given, marked or found by repetition."""

    def __init__(self, recorder: Recorder, startup_calls: int | None, step_calls: int | None) -> None:
        self._recorder, self._startup_calls, self._step_calls = recorder, startup_calls, step_calls
        self._held: list[Batch] | None = []
        self._seen = self._startup_end = 0
        self._notes: list[str] = []

    def add(self, batch: Batch) -> None:
        if self._held is None:
            self._record(batch)
            return
        self._held.append(batch)
        if sum(len(each.numbers) for each in self._held) >= JUDGED_CALLS:
            self._judge(self._held)

    def finish(self) -> tuple[str, ...]:
        """Record what is still held, and return what was inferred."""
        if self._held is not None:
            self._judge(self._held)
        if self._seen < self._startup_end:
            self._recorder.end_startup()
        return tuple(self._notes)

    def _judge(self, held: list[Batch]) -> None:
        self._held = None
        calls: list[int] = []
        marks: list[int] = []
        for batch in held:
            marks += [len(calls) + mark for mark in batch.marks]
            calls += batch.numbers.tolist()
        first_end = self._step_calls or next(filter(None, marks), 0)
        in_steps = calls[: marks[-1]] if marks and marks[-1] > first_end else calls
        startup = _unrepeated_start(in_steps, first_end) if first_end and not self._step_calls else 0
        if not first_end:
            startup, self._step_calls = period_of(calls[self._startup_calls or 0 :])
            found = f"Steps are inferred from a pattern of {self._step_calls} calls that repeats"
            self._notes.append(
                f"{found if self._step_calls else 'No steps were found'}; step_calls= sets them."
            )
        elif self._step_calls:
            startup = _periodic_start(calls, self._step_calls)
        else:
            self._notes.append("Steps are inferred from the timer lines; step_calls= sets them.")
        self._startup_end = startup if self._startup_calls is None else self._startup_calls
        if self._startup_calls is None and startup:
            self._notes.append(
                f"Start-up is inferred to be the first {startup} calls; startup_calls= sets it."
            )
        for batch in held:
            self._record(batch)

    def _record(self, batch: Batch) -> None:
        numbers, times_s, gaps_s, marks = batch
        startup_end, start = self._startup_end - self._seen, 0
        if period := self._step_calls:
            marks = list(range(max(startup_end, startup_end % period), len(numbers) + 1, period))
        ends = [mark for mark in marks if mark > startup_end]
        for end in [startup_end] * (0 < startup_end <= len(numbers)) + ends:
            self._recorder.extend(numbers[start:end], times_s[start:end], gaps_s[start:end])
            (self._recorder.end_startup if end == startup_end else self._recorder.end_step)()
            start = end
        self._recorder.extend(numbers[start:], times_s[start:], gaps_s[start:])
        self._seen += len(numbers)


def _unrepeated_start(calls: list[int], first_end: int) -> int:
    """Start-up ends with the last call before the first boundary that no later step makes."""
    later = set(calls[first_end:])
    if later.isdisjoint(calls[:first_end]):
        return 0
    return max((at + 1 for at in range(first_end) if calls[at] not in later), default=0)


def _periodic_start(calls: list[int], period: int) -> int:
    """Return the first place at which a step of a known length is followed by its like."""
    array = np.array(calls)
    misses = np.concatenate(([0], np.cumsum(array[period:] != array[:-period])))
    return int(next(iter(np.flatnonzero(misses[period:] == misses[:-period])), 0))


def period_of(calls: Sequence[int]) -> tuple[int, int | None]:
    """Return the calls before the repetition, and its period. It must cover half of the calls.

    This is the Z algorithm (Gusfield 1997), run from the end, less any last calls that are made only once.

    >>> period_of([7, 8, 1, 1, 2, 1, 1, 2, 1, 9]), period_of([1, 2, 3])
    ((2, 3), (0, None))
    """
    counts = Counter(calls)
    end = next((at + 1 for at in reversed(range(len(calls))) if counts[calls[at]] > 1), 0)
    back, matched = list(reversed(calls[:end])), [0] * end
    left = right = covered = period = 0
    for shift in range(1, end // 2 + 1):
        length = min(right - shift, matched[shift - left]) if shift < right else 0
        while shift + length < end and back[length] == back[shift + length]:
            length += 1
        matched[shift] = length
        if shift + length > right:
            left, right = shift, shift + length
        if length >= shift and shift + length > covered:
            covered, period = shift + length, shift
    return (end - covered, period) if period > 1 and 2 * covered >= len(calls) else (0, None)
