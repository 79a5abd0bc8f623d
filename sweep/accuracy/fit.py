"""Fitting constants to measurements: robust least squares on logarithms, with a pull towards the presets.

A parameter is a factor on one constant, for the presets that own it. Several may multiply one constant,
such as a factor that all frameworks share and one for each framework.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from math import exp, inf
from typing import Any, Literal, NamedTuple, TypeVar, get_args, get_type_hints

import numpy as np
from annotated_types import Le
from numpy.typing import NDArray

from simlib.spec.framework import Framework
from simlib.spec.hardware import Hardware

Spec = TypeVar("Spec", Hardware, Framework)
Floats = NDArray[np.float64]

NOISE = 0.03
"""A residual below this counts by its square, as repeats of one run differ; a larger one, by its size."""
OUTLIER = 0.3
"""A residual above this counts ever less, since some runs are slow for reasons of their own."""
PROBE = -0.02
"""The step in a logarithm by which slopes are measured. It goes down: some constants are at their limit."""
LONGEST_STEP = 0.7


class Parameter(NamedTuple):
    group: Literal["hardware", "framework"]
    key: str
    """Within the group, as in ``time.host_kernel_us``."""
    spread: float
    """How far the factor's logarithm is expected to lie from 0."""
    owners: frozenset[str] | None = None
    """The names of the presets that it applies to; None for all."""
    also: tuple[str, ...] = ()
    """More constants that take the same factor."""


Factors = dict[Parameter, float]


@dataclass(frozen=True)
class Observation:
    """One measurement, and the way to predict it."""

    hardware: Hardware
    framework: Framework
    residual: Callable[[Hardware, Framework], float]
    """The logarithm of predicted over measured, under these constants."""
    weight: float = 1.0
    """1 for an independent measurement; less for each of many that share their errors."""


def constant(spec: Hardware | Framework, key: str) -> float:
    return float(reduce(getattr, key.split("."), spec))  # type: ignore[arg-type]


def fitted(spec: Spec, factors: Factors) -> Spec:
    """Return a preset with every factor that it owns applied, each constant within its field's range."""
    group = "hardware" if isinstance(spec, Hardware) else "framework"
    by_key: dict[str, float] = {}
    parameter: Parameter
    for parameter, factor in factors.items():
        if parameter.group == group and (parameter.owners is None or spec.name in parameter.owners):
            for key in (parameter.key, *parameter.also):
                by_key[key] = by_key.get(key, 1.0) * factor
    return reduce(lambda each, item: _scaled(each, *item), by_key.items(), spec)


def _scaled(spec: Any, key: str, factor: float) -> Any:
    name, _, rest = key.partition(".")
    value = getattr(spec, name)
    changed = (
        _scaled(value, rest, factor) if rest else min(value * factor, _upper_limit(spec.__class__, name))
    )
    return replace(spec, **{name: changed})


@cache
def _upper_limit(section: type, name: str) -> float:
    marks = get_args(get_type_hints(section, include_extras=True)[name])
    return min((float(mark.le) for mark in marks if isinstance(mark, Le)), default=inf)  # type: ignore[arg-type]


class Problem:
    """Observations and the parameters that may move. It keeps its slopes, to refit a part quickly."""

    def __init__(self, observations: Sequence[Observation], parameters: Iterable[Parameter]) -> None:
        self.observations, self.parameters = observations, list(parameters)
        self._weights = np.array([observation.weight for observation in observations])
        self._pull = np.array([parameter.spread**-2 for parameter in self.parameters])
        self._logs = np.zeros(len(self.parameters))
        self._slopes = np.zeros((len(observations), len(self.parameters)))

    def solve(self, rounds: int = 6, on_round: Callable[[int, int], None] | None = None) -> Factors:
        """Fit to every observation, by Gauss-Newton steps on slopes that are measured anew each round."""
        everything = np.ones(len(self.observations), bool)
        for done in range(rounds):
            self._slopes = self._measure_slopes(self._logs)
            before, self._logs = self._logs, self._descend(self._logs, everything, steps=3)
            if on_round:
                on_round(done + 1, rounds)
            if np.abs(self._logs - before).max(initial=0) < 1e-3:
                break
        return self._factors(self._logs)

    def without(self, held_out: NDArray[np.bool_]) -> Factors:
        """After ``solve``, fit again as if some observations were not there, on the last slopes."""
        unseen = ~self._slopes[~held_out].any(axis=0)
        return self._factors(self._descend(np.where(unseen, 0.0, self._logs), ~held_out, steps=6))

    def _descend(self, logs: Floats, rows: NDArray[np.bool_], steps: int) -> Floats:
        chosen = [observation for observation, keep in zip(self.observations, rows, strict=True) if keep]
        slopes, weights = self._slopes[rows], self._weights[rows]

        def cost(logs: Floats, residuals: Floats) -> float:
            return float(
                weights @ np.log1p(np.hypot(residuals, NOISE) / OUTLIER) * OUTLIER / NOISE
                + self._pull @ logs**2 / 2
            )

        residuals = residuals_of(chosen, self._factors(logs))
        for _ in range(steps):
            step = self._linear_step(logs, residuals, slopes, weights)
            for share in (1, 0.4, 0.1):
                moved = logs + share * step
                trial = residuals_of(chosen, self._factors(moved))
                if cost(moved, trial) < cost(logs, residuals) - 1e-3:
                    logs, residuals = moved, trial
                    break
            else:
                break
        return logs

    def _linear_step(self, logs: Floats, residuals: Floats, slopes: Floats, weights: Floats) -> Floats:
        """Minimise the cost of the linearised residuals, by iteratively reweighted least squares."""
        step = np.zeros_like(logs)
        for _ in range(30):
            sizes = np.hypot(residuals + slopes @ step, NOISE)
            trust = weights / (NOISE * sizes * (1 + sizes / OUTLIER))
            normal = slopes.T @ (trust[:, np.newaxis] * slopes) + np.diag(self._pull)
            step = np.linalg.solve(normal, -slopes.T @ (trust * residuals) - self._pull * logs)
        return step * min(1.0, LONGEST_STEP / np.abs(step).max(initial=1e-12))

    def _measure_slopes(self, logs: Floats) -> Floats:
        """Probe each constant once: all parameters on it have the same slope, for the rows that they own."""
        factors, slopes = self._factors(logs), np.zeros_like(self._slopes)
        base, probed = residuals_of(self.observations, factors), {}
        for column, (group, key, _, owners, also) in enumerate(self.parameters):
            if (group, key, also) not in probed:
                probe = {Parameter(group, key, spread=0.0, also=also): exp(PROBE)}
                probed[group, key, also] = (residuals_of(self.observations, factors, probe) - base) / PROBE
            owned = [
                owners is None or getattr(observation, group).name in owners
                for observation in self.observations
            ]
            slopes[:, column] = probed[group, key, also] * owned
        return slopes

    def _factors(self, logs: Floats) -> Factors:
        return dict(zip(self.parameters, np.exp(logs).tolist(), strict=True))


def residuals_of(observations: Iterable[Observation], *layers: Mapping[Parameter, float]) -> Floats:
    """Return each observation's residual, with these sets of factors applied in turn."""

    @cache
    def refitted(spec: Spec) -> Spec:
        return reduce(lambda each, factors: fitted(each, dict(factors)), layers, spec)

    return np.array(
        [each.residual(refitted(each.hardware), refitted(each.framework)) for each in observations]
    )
