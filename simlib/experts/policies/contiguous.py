"""The layout that frameworks start from: the experts in order, in equal blocks."""

import numpy as np

from simlib.spec.arrays import Floats, Ints
from simlib.spec.slots import Slots


def assign(windows: Floats, slots: Slots, seed: int, quick: bool) -> Ints:
    _, layers, experts = windows.shape
    return np.tile(np.arange(experts), (layers, 1))
