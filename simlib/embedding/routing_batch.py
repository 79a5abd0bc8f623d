"""A batch as routing sees it: which examples use which rows, and what an assignment of them costs."""

from typing import NamedTuple

import numpy as np

from simlib.spec.arrays import Flags, Ints
from simlib.spec.counts import divisors, either_side
from simlib.spec.errors import InputError


class Uses(NamedTuple):
    """Every distinct pair of an example and a row that it looks up, sorted by example."""

    examples: int
    keys: Ints
    """The batch's distinct rows, sorted. `row` counts along these."""
    example: Ints
    row: Ints

    def users(self) -> Ints:
        """Return how many examples use each row."""
        return np.bincount(self.row, minlength=len(self.keys))

    def needed(self, assignment: Ints, trainers: int) -> Flags:
        """Return [row, trainer]: whether one of the trainer's examples uses the row."""
        needed = np.zeros((len(self.keys), trainers), bool)
        needed[self.row, assignment[self.example]] = True
        return needed


def distinct_pairs(major: Ints, minor: Ints, width: int) -> tuple[Ints, Ints]:
    """Return each pair of the two columns once, sorted. Every ``minor`` is below ``width``."""
    pairs = np.sort(major * width + minor)
    return np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], width)


def uses_of(offsets: Ints, rows: Ints) -> Uses:
    """Index a batch in which example i looks up rows[offsets[i]:offsets[i + 1]]."""
    lengths = np.diff(offsets).astype(np.int64)
    if len(lengths) == 0:
        raise InputError("a batch to route has no examples; set batch_size to 1 or more")
    if offsets[0] != 0 or offsets[-1] != len(rows) or lengths.min() < 0:
        raise InputError(f"a batch's offsets must rise from 0 to its number of lookups, {len(rows)}")
    keys, numbers = np.unique(np.asarray(rows, np.int64), return_inverse=True)
    example, row = distinct_pairs(np.repeat(np.arange(len(lengths)), lengths), numbers, max(len(keys), 1))
    return Uses(len(lengths), keys, example, row)


def equal_share(examples: int, trainers: int) -> int:
    """Return each trainer's number of examples, or refuse a batch that the trainers do not divide."""
    if trainers < 1:
        raise InputError(f"trainers={trainers} must be 1 or more")
    share, left = divmod(examples, trainers)
    if left:
        sizes = either_side(examples, filter(None, (share * trainers, (share + 1) * trainers)))
        raise InputError(
            f"trainers={trainers} does not divide batch_size={examples}; set batch_size to {sizes}, "
            f"or trainers to {either_side(trainers, divisors(examples))}"
        )
    return share


def contiguous(examples: int, trainers: int) -> Ints:
    """Give the trainers equal slices of the batch, in order."""
    return np.arange(examples) // equal_share(examples, trainers)


def least_trainers(users: Ints, share: int) -> Ints:
    """Return how many trainers need a row at the least, when none takes more than `share` of its users."""
    return -(-users // share)
