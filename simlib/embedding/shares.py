"""Each trainer's share of the rows of a run of batches, and the overlap between trainers."""

import numpy as np

from simlib.embedding.batches import Batch
from simlib.embedding.routing_batch import distinct_pairs
from simlib.spec.arrays import Ints

MAX_PAIRED_TRAINERS = 64


class Shares:
    """Sums over the batches added so far. A row is sync now if any trainer uses it in the next batch."""

    def __init__(self, trainers: int) -> None:
        self.trainers = trainers
        self.rows = np.zeros(trainers, np.int64)
        self.sync_now = np.zeros(trainers, np.int64)
        self.shared = np.zeros(trainers, np.int64)
        """Of each trainer's rows, those that another uses in the same batch."""
        self.shared_sync_now = 0
        """Rows that several trainers use and that are sync now, each counted once."""
        self._pairs = np.zeros((trainers, trainers), np.int64) if trainers <= MAX_PAIRED_TRAINERS else None
        self._last: tuple[Ints, Ints, Ints] | None = None

    def add(self, batch: Batch, assignment: Ints) -> tuple[int, int]:
        """Count a batch. Return the most rows that one trainer uses, and the rows that several use."""
        distinct, numbers = np.unique(batch.rows, return_inverse=True)
        row, trainer = distinct_pairs(numbers, np.repeat(assignment, np.diff(batch.offsets)), self.trainers)
        is_shared = np.bincount(row) > 1
        rows, common = self._by_trainer(trainer), is_shared[row]
        self.rows += rows
        self.shared += self._by_trainer(trainer[common])
        if self._pairs is not None:
            users = np.zeros((int(is_shared.sum()), self.trainers))
            users[is_shared.cumsum()[row[common]] - 1, trainer[common]] = 1
            self._pairs += (users.T @ users).astype(np.int64)
        if self._last:
            last_distinct, last_row, last_trainer = self._last
            recurs = np.isin(last_distinct, distinct, assume_unique=True)
            self.sync_now += self._by_trainer(last_trainer[recurs[last_row]])
            self.shared_sync_now += int((recurs & (np.bincount(last_row) > 1)).sum())
        self._last = distinct, row, trainer
        return int(rows.max()), int(is_shared.sum())

    def overlap(self) -> Ints | None:
        """Return the rows that each two trainers both use, or None for too many trainers to list."""
        return None if self._pairs is None else self._pairs + np.diag(self.rows - self.shared)

    def _by_trainer(self, trainers: Ints) -> Ints:
        return np.bincount(trainers, minlength=self.trainers)
