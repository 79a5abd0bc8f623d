"""Optuna as the chooser of shapes.

Its axes are fixed, one for each shape knob, and most points on them are no valid shape. So a proposal
is snapped to the nearest shape that is valid and untried, and no trial is wasted.
"""

from collections.abc import Callable
from importlib.util import find_spec
from math import log

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, IntDistribution
from optuna.samplers import BaseSampler, GPSampler, NSGAIISampler, RandomSampler, TPESampler

from simlib import InputError, Parallelism, Result
from sweep.study.settings import SearchSettings
from sweep.study.space import SHAPE_KNOBS

SAMPLERS: dict[str, Callable[[int], BaseSampler]] = {
    "tpe": lambda seed: TPESampler(seed=seed),
    "gp": lambda seed: GPSampler(seed=seed),
    "nsga2": lambda seed: NSGAIISampler(population_size=10, seed=seed),
    "random": lambda seed: RandomSampler(seed=seed),
}


class Proposer:
    def __init__(self, shapes: list[Parallelism], settings: SearchSettings) -> None:
        if settings.sampler == "gp" and not find_spec("torch"):
            raise InputError("search=gp needs torch: install the extra [torch], or use search=tpe")
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._study = optuna.create_study(sampler=SAMPLERS[settings.sampler](settings.seed % 2**32))
        self._shapes = shapes
        self._tried = np.zeros(len(shapes), bool)
        ranks = [
            np.unique([getattr(shape, knob) for shape in shapes], return_inverse=True)[1]
            for knob in SHAPE_KNOBS
        ]
        self._points = np.stack(ranks, axis=1)
        self._axes: dict[str, BaseDistribution] = {
            knob: IntDistribution(0, int(rank.max())) for knob, rank in zip(SHAPE_KNOBS, ranks, strict=True)
        }

    def untried(self) -> list[Parallelism]:
        return [shape for shape, tried in zip(self._shapes, self._tried, strict=True) if not tried]

    def run_trial(self, tune: Callable[[Parallelism], Result | None]) -> Result | None:
        """Tune the nearest untried shape of which a layout fits. Return None when there is no more."""
        trial = self._study.ask(self._axes)
        proposal = np.array([trial.params[knob] for knob in SHAPE_KNOBS])
        distances = (((self._points - proposal) / np.maximum(self._points.max(axis=0), 1)) ** 2).sum(axis=1)
        nearest = np.argsort(distances, kind="stable")
        for index in nearest[~self._tried[nearest]]:
            self._tried[index] = True
            result = tune(self._shapes[index])
            if result is not None and result.step_time_s is not None:
                self._study.tell(trial, log(result.step_time_s))
                return result
        return None
