"""Random numbers for compiled loops."""

import numpy as np

from simlib.spec.compiling import inlined


@inlined
def draw(count: int) -> int:
    """Draw a whole number below the count, from numba's generator."""
    return int(np.random.random() * count)
