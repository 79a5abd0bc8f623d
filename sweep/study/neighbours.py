"""From a point that Optuna proposes to a layout worth trying.

Optuna's axes are fixed, one for each shape knob, and most points on them are no valid shape. So a
proposal stands for its neighbourhood of valid, untried shapes, and the floor picks the best of those.
"""

from collections.abc import Collection
from math import ceil, inf

import numpy as np

from simlib import Parallelism, Result
from simlib.spec.knobs import knob_names
from sweep.study.space import SHAPE_LEVELS, Shape, shape_of
from sweep.study.tuner import Tuner

COVERED_SHARE = 0.5
"""All the trials' neighbourhoods together hold this share of the shapes, if none overlap."""
CAP_STEP = 1.25
NEAR_BEST = 1.05


class Neighbours:
    def __init__(self, tuner: Tuner, trials: int) -> None:
        self._tuner, self._shapes = tuner, tuner.space.shapes
        self._size = ceil(COVERED_SHARE * len(self._shapes) / trials)
        self._index = {shape_of(shape): index for index, shape in enumerate(self._shapes)}
        self._best_s = inf
        self._hopeless = np.zeros(len(self._shapes), bool)
        ranks = {
            knob: np.unique([getattr(shape, knob) for shape in self._shapes], return_inverse=True)[1]
            for knob in knob_names(tuner.space.default, *SHAPE_LEVELS)
        }
        self.axes = {knob: int(rank.max()) for knob, rank in ranks.items() if rank.any()}
        """The last index on each axis. An index stands for one of the knob's values, in their order."""
        self._points = (
            np.array([ranks[knob] for knob in self.axes]).reshape(len(self.axes), len(self._shapes)).T
        )

    def point_of(self, layout: Parallelism) -> dict[str, int]:
        return dict(zip(self.axes, self._points[self._index[shape_of(layout)]].tolist(), strict=True))

    def untried(self, tried: Collection[Shape]) -> list[Parallelism]:
        return [self._shapes[index] for index in np.flatnonzero(self._is_open(tried))]

    def best_near(
        self, point: dict[str, int], tried: Collection[Shape], cap_share: float = 1.0
    ) -> Result | None:
        """Return the best layout near a point, within a share of the memory if any is; None at the end."""
        offsets = (self._points - [point[knob] for knob in self.axes]) / list(self.axes.values())
        nearest = np.argsort((offsets**2).sum(axis=1), kind="stable")
        nearest = nearest[self._is_open(tried)[nearest]]
        for first in range(0, len(nearest), self._size):
            near = nearest[first : first + self._size]
            if result := self._best_of([self._shapes[index] for index in near], cap_share):
                return result
            self._hopeless[near] = True
        return None

    def _best_of(self, shapes: list[Parallelism], cap_share: float) -> Result | None:
        """Return the best layout of these shapes if it is near the best so far, or else of the likeliest.

        Ranking a whole neighbourhood of slow shapes would be most of a search's work, and teach nothing.
        """
        tuner, below_s = self._tuner.capped(cap_share), NEAR_BEST * self._best_s if cap_share >= 1 else inf
        result = next(tuner.best_of_each(shapes, below_s), None)
        if result is None and below_s < inf:
            each_best = (
                next(tuner.best_of_each([shape]), None) for shape in sorted(shapes, key=tuner.floor_s)
            )
            result = next(filter(None, each_best), None)
        if result is None:
            return None if cap_share >= 1 else self._best_of(shapes, min(1.0, cap_share * CAP_STEP))
        self._best_s = min(self._best_s, result.step_time_s or inf)
        return result

    def _is_open(self, tried: Collection[Shape]) -> np.ndarray:
        is_open = ~self._hopeless
        is_open[[self._index[shape] for shape in tried if shape in self._index]] = False
        return is_open
