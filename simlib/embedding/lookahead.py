"""Bagpipe's lookahead cache (Agarwal et al., SOSP 2023), counted over a stream of batches.

With lookahead L the planner sees the current batch and L - 1 more. A row is a hit if its last use was fewer
than L batches ago, and is evicted if its next use is L or more away. So the gaps between uses settle every
counter, and one pass answers every lookahead up to the longest that is asked for.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from simlib.spec.arrays import Ints
from simlib.spec.compiling import compiled, inlined

_KEY, _STAMP = 0, 1
_PIECE = 2**12  # lookups between checks for room, so that the table grows with rows and not with repeats
_FIBONACCI = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio: Knuth's multiplicative hash


class Counters(NamedTuple):
    """One batch's counts. All but ``lookups`` are of distinct rows."""

    lookups: int
    distinct: int
    prefetch: int
    hits: int
    sync_now: int
    """Also in the next batch, so their gradients are combined before it starts."""
    sync_later: int
    evict_unique: int
    """Of ``sync_later``, those looked up once and not again in the window, which need no sync."""
    evict: int
    resident: int
    """Held during the step, before eviction."""


class LookaheadCache:
    """Counts one trace at ``lookahead``, and its hits and peak size at every lookahead up to ``longest``."""

    def __init__(self, lookahead: int, longest: int = 1) -> None:
        self.lookahead = lookahead
        self._window = max(lookahead, longest, 2)  # sync now looks one batch ahead even with no cache
        self.hits_by_lookahead = np.zeros(self._window, np.int64)
        self.peak_rows_by_lookahead = np.zeros(self._window, np.int64)
        """Entry L - 1 is for lookahead L, here and in ``hits_by_lookahead``."""
        self._kept = np.zeros(self._window, np.int64)
        # A hash table of rows. A stamp is 2 × the row's last batch, plus 1 if that looked it up only once.
        self._slots = np.full((2, 2), -1, np.int64)
        self._filled = 0
        # Rings over the window's batches: rows by the gap to their next use, and rows that need no sync.
        self._next_gaps = np.zeros((self._window, self._window), np.int32)
        self._singles = np.zeros(self._window, np.int64)

    def count(self, batches: Iterable[Ints]) -> Iterator[Counters]:
        """Yield each batch's counters as soon as its window has been read. The trace's end cuts it short."""
        waiting: deque[tuple[int, int, Ints]] = deque()
        reach = max(self.lookahead, 2)
        for step, rows in enumerate(batches):
            last_gaps = np.zeros(self._window, np.int64)
            for start in range(0, len(rows), _PIECE):
                piece = rows[start : start + _PIECE]
                if 2 * (self._filled + len(piece)) > len(self._slots):
                    self._forget(step - self._window, len(piece))
                self._filled += _use(
                    self._slots, piece, step, reach, last_gaps, self._next_gaps, self._singles
                )
            waiting.append((step, len(rows), last_gaps))
            if len(waiting) == self._window:
                yield self._settle(*waiting.popleft())
        while waiting:
            yield self._settle(*waiting.popleft())

    def longest_within(self, capacity_rows: int) -> int:
        """Return the longest lookahead counted whose peak fits, or 0. The peak never falls as L grows."""
        return int(np.searchsorted(self.peak_rows_by_lookahead, capacity_rows, side="right"))

    def _forget(self, step: int, room: int) -> None:
        """Drop the rows last used at ``step`` or before, and make room for more."""
        self._filled = _gather(self._slots, 2 * max(step + 1, 0))
        live = self._slots[: self._filled]
        self._slots = np.full((1 << (5 * (len(live) + room) // 2).bit_length(), 2), -1, np.int64)
        _insert(self._slots, live)

    def _settle(self, step: int, lookups: int, last_gaps: Ints) -> Counters:
        ring, own = step % self._window, self.lookahead - 1
        distinct = int(last_gaps.sum())
        last_gaps[0] = 0
        hits, staying = last_gaps.cumsum(), self._next_gaps[ring].cumsum()
        resident = self._kept + distinct - hits
        self._kept = resident - distinct + staying
        self.hits_by_lookahead += hits
        np.maximum(self.peak_rows_by_lookahead, resident, out=self.peak_rows_by_lookahead)
        counters = Counters(
            lookups=lookups,
            distinct=distinct,
            prefetch=distinct - int(hits[own]),
            hits=int(hits[own]),
            sync_now=int(staying[1]),
            sync_later=distinct - int(staying[1]),
            evict_unique=int(self._singles[ring]),
            evict=distinct - int(staying[own]),
            resident=int(resident[own]),
        )
        self._next_gaps[ring] = self._singles[ring] = 0
        return counters


@inlined
def _find(slots: Ints, key: int) -> int:
    """Return the key's slot, or the free one where it belongs."""
    mask = len(slots) - 1
    mixed = np.uint64(key ^ (key >> 29)) * _FIBONACCI
    slot = int(np.int64(mixed >> np.uint64(32))) & mask
    while slots[slot, _KEY] != key and slots[slot, _STAMP] >= 0:
        slot = (slot + 1) & mask
    return slot


@compiled
def _gather(slots: Ints, least_stamp: int) -> int:
    """Move the entries with such a stamp or a later one to the front, and return how many they are."""
    kept = 0
    for slot in range(len(slots)):
        slots[kept, _KEY], slots[kept, _STAMP] = slots[slot, _KEY], slots[slot, _STAMP]
        kept += slots[slot, _STAMP] >= least_stamp
    return kept


@compiled
def _insert(slots: Ints, entries: Ints) -> None:
    for entry in range(len(entries)):
        slot = _find(slots, entries[entry, _KEY])
        slots[slot, _KEY], slots[slot, _STAMP] = entries[entry, _KEY], entries[entry, _STAMP]


@compiled
def _use(
    slots: Ints, rows: Ints, step: int, reach: int, last_gaps: Ints, next_gaps: Ints, singles: Ints
) -> int:
    """Note a batch's lookups, and return how many slots they newly fill.

    ``last_gaps`` counts its rows by the gap since their last use, with 0 for none in the window. A single
    lookup stays in ``singles`` unless its row comes again in fewer than ``reach`` batches.
    """
    window, filled = len(last_gaps), 0
    ring = step % window
    for key in rows:
        slot = _find(slots, key)
        stamp = slots[slot, _STAMP]
        gap = step - (stamp >> 1)
        if gap == 0:
            singles[ring] -= stamp & 1
            slots[slot, _STAMP] = 2 * step
            continue
        if stamp < 0 or gap >= window:
            filled += stamp < 0
            last_gaps[0] += 1
        else:
            last_gaps[gap] += 1
            next_gaps[ring - gap, gap] += 1
            if gap < reach:
                singles[ring - gap] -= stamp & 1
        singles[ring] += 1
        slots[slot, _KEY], slots[slot, _STAMP] = key, 2 * step + 1
    return filled
