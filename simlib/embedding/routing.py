"""Send each example of a batch to a trainer, in equal shares, so that the trainers fetch few rows.

A batch is two arrays: example i looks up rows[offsets[i]:offsets[i + 1]], each a key of (table, index).
"""

from typing import NamedTuple

import numpy as np

from simlib.embedding.routing_anneal import anneal
from simlib.embedding.routing_batch import contiguous, uses_of
from simlib.embedding.routing_exact import Exact, solve_exactly
from simlib.spec.arrays import Flags, Ints
from simlib.spec.errors import InputError, nearest_name

__all__ = ["POLICIES", "Exact", "Routed", "Router", "solve_exactly"]

POLICIES = ("contiguous", "optimized")


class Routed(NamedTuple):
    assignment: Ints
    """Each example's trainer."""
    fetched: int
    """The rows that a trainer needs and does not hold, summed over the trainers."""
    busiest: int
    """The most rows that one trainer fetches."""
    shared: int
    """The rows that two or more trainers use, whose gradients have to be combined."""


class WarmCaches:
    """A trainer holds a row if it took part in the row's last use, fewer than `lookahead` batches ago."""

    def __init__(self, trainers: int, lookahead: int) -> None:
        self._trainers, self._lookahead = trainers, lookahead
        self.keys: Ints = np.zeros(0, np.int64)
        self._ages = np.zeros(0, np.int64)
        self._holders = np.packbits(np.zeros((0, trainers), bool), axis=1)

    def _find(self, keys: Ints) -> tuple[Flags, Ints]:
        """Return which of these rows are held, and where."""
        at = np.searchsorted(self.keys, keys)
        is_held = at < np.searchsorted(self.keys, keys, side="right")
        return is_held, at[is_held]

    def missing(self, keys: Ints) -> Flags:
        """Return [row, trainer]: whether the trainer lacks the row."""
        is_held, at = self._find(keys)
        missing = np.ones((len(keys), self._trainers), bool)
        missing[is_held] = np.unpackbits(self._holders[at], axis=1, count=self._trainers) == 0
        return missing

    def step(self, keys: Ints, needed: Flags) -> None:
        """Hand a batch's sorted rows to the trainers that used them, and drop what leaves the window."""
        if self._lookahead == 1:
            return
        stays = self._ages + 1 < self._lookahead
        stays[self._find(keys)[1]] = False
        at = np.searchsorted(self.keys[stays], keys)
        self.keys = np.insert(self.keys[stays], at, keys)
        self._ages = np.insert(self._ages[stays] + 1, at, 1)
        self._holders = np.insert(self._holders[stays], at, np.packbits(needed, axis=1), axis=0)


class Router:
    """Routes consecutive batches. Caches are empty at each batch unless `warm`.

    `optimized` never fetches more for a batch than slices in order would from the same caches.
    """

    def __init__(
        self, trainers: int, policy: str = "contiguous", lookahead: int = 1, warm: bool = False, seed: int = 0
    ) -> None:
        if policy not in POLICIES:
            raise InputError(f"routing={policy} is not known; {nearest_name(policy, POLICIES)}")
        for key, value, least in (("trainers", trainers, 1), ("lookahead", lookahead, 1), ("seed", seed, 0)):
            if value < least:
                raise InputError(f"{key}={value} must be {least} or more")
        self.trainers, self.policy = trainers, policy
        self.caches = WarmCaches(trainers, lookahead if warm else 1)
        self._rng = np.random.default_rng(seed)

    def route(self, offsets: Ints, rows: Ints) -> Routed:
        """Route the next batch."""
        uses = uses_of(offsets, rows)
        assignment = contiguous(uses.examples, self.trainers)
        missing = self.caches.missing(uses.keys)
        if self.policy == "optimized":
            assignment = anneal(uses, missing, self._rng)
        needed = uses.needed(assignment, self.trainers)
        self.caches.step(uses.keys, needed)
        fetched = (needed & missing).sum(axis=0)
        return Routed(assignment, int(fetched.sum()), int(fetched.max()), int((needed.sum(axis=1) > 1).sum()))
