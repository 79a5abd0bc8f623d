"""Fitting constants to measurements: robust least squares on logarithms, with a pull towards the presets.

A parameter is a factor on one constant, for the presets that own it. Several may multiply one constant,
such as a factor that all frameworks share and one for each framework.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from itertools import compress, count
from math import exp, inf, log, prod
from typing import Any, Literal, NamedTuple, TypeVar, get_args, get_type_hints

import numpy as np
from annotated_types import Ge, Le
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
TOLERANCE = 1e-3
"""A fit ends when a step lowers the cost, or adds to the move so far, by less than this share."""
MAX_STEPS = 20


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
    bounds: tuple[float, float] = (0.0, inf)
    """The least and the greatest value that the fit may give these constants, in their own unit."""

    def applies_to(self, spec: Hardware | Framework) -> bool:
        group = "hardware" if isinstance(spec, Hardware) else "framework"
        return self.group == group and (self.owners is None or spec.name in self.owners)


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
    """Return a preset with every factor that it owns applied.

    Each constant stays within its field's range and its parameters' bounds, even where several factors
    multiply it. A constant of 0 stays 0.
    """
    by_key: dict[str, list[Parameter]] = {}
    parameter: Parameter
    for parameter in factors:
        if parameter.applies_to(spec):
            for key in (parameter.key, *parameter.also):
                by_key.setdefault(key, []).append(parameter)
    for key, parameters in by_key.items():
        if value := constant(spec, key) * prod(factors[each] for each in parameters):
            lows, highs = zip(*(each.bounds for each in parameters), strict=True)
            spec = with_constant(spec, key, min(max(value, *lows), *highs))
    return spec


def with_constant(spec: Any, key: str, value: float) -> Any:
    name, _, rest = key.partition(".")
    if rest:
        return replace(spec, **{name: with_constant(getattr(spec, name), rest, value)})
    low, high = _limits(spec.__class__, name)
    return replace(spec, **{name: min(max(value, low), high)})


@cache
def _limits(section: type, name: str) -> tuple[float, float]:
    marks = get_args(get_type_hints(section, include_extras=True)[name])
    lows, highs = (
        [getattr(m, end) for m in marks if isinstance(m, kind)] for kind, end in ((Ge, "ge"), (Le, "le"))
    )
    return float(max(lows, default=0.0)), float(min(highs, default=inf))


class Problem:
    """Observations, and the parameters that may move to explain them.

    The unknowns are the logarithms of the factors. SciPy's ``least_squares`` sees one row for each
    observation, under a robust loss, and one for each parameter, which pulls its factor towards 1.
    """

    def __init__(self, observations: Sequence[Observation], parameters: Iterable[Parameter]) -> None:
        self.observations, self.parameters = observations, list(parameters)
        self._logs = np.zeros(len(self.parameters))
        self._weights = np.array([each.weight for each in observations])
        self._bounds = np.array([self._log_bounds(parameter) for parameter in self.parameters]).T

    def solve(self, on_step: Callable[[int, int], None] | None = None) -> Factors:
        """Fit to every observation. ``on_step`` is told the steps taken and the most that there can be."""
        from scipy.optimize import least_squares  # only a fit should pay for this slow import

        if not self.parameters:
            return {}
        steps, pull, (low, high) = count(1), np.diag(1 / self._spreads), self._bounds
        start = self._logs.clip(low, high)

        def slopes(move: Floats) -> Floats:
            measured = self._measure_slopes(start + move, self._residuals_at(start + move), {})
            if on_step:
                on_step(next(steps), MAX_STEPS)
            return np.vstack([measured, pull])

        # SciPy sizes its first step by the starting point, so it is given the moves from the start.
        moves: Floats = least_squares(
            lambda move: np.concatenate([self._residuals_at(start + move), pull @ (start + move)]),
            np.zeros_like(start),
            jac=slopes,
            bounds=(low - start, high - start),
            method="dogbox",
            loss=partial(loss_of, weights=self._weights),
            ftol=TOLERANCE,
            xtol=TOLERANCE,
            max_nfev=MAX_STEPS,
        ).x
        return self._factors(start + moves)

    @property
    def _spreads(self) -> Floats:
        return np.array([parameter.spread for parameter in self.parameters])

    def _residuals_at(self, logs: Floats) -> Floats:
        return residuals_of(self.observations, self._factors(logs))

    def _log_bounds(self, parameter: Parameter) -> tuple[float, float]:
        """Return the logarithms of the factors beyond which all of a parameter's constants are at a bound."""
        presets = {getattr(observation, parameter.group) for observation in self.observations}
        keys, (low, high) = (parameter.key, *parameter.also), parameter.bounds
        values = {constant(spec, key) for spec in presets if parameter.applies_to(spec) for key in keys} - {0}
        if not values:
            return -inf, inf
        return log(low / max(values)) if low else -inf, log(high / min(values))

    def _measure_slopes(
        self, logs: Floats, base: Floats, sensitive: Mapping[tuple[str, str], NDArray[np.bool_]]
    ) -> Floats:
        """Return [observation, parameter], given the residuals at ``logs``.

        Each constant is probed once, on its ``sensitive`` rows if those are known: all parameters on it have
        the same slope, for the rows that they own.
        """
        factors, slopes, probed = self._factors(logs), np.zeros((len(base), len(logs))), {}
        for column, parameter in enumerate(self.parameters):
            group, key, also = constants = parameter.group, parameter.key, parameter.also
            if constants not in probed:
                rows = sensitive.get((group, key), np.ones(len(base), bool))
                probe = {Parameter(group, key, spread=0.0, also=also): exp(PROBE)}
                moved = residuals_of(compress(self.observations, rows), factors, probe)
                probed[constants] = np.zeros(len(base))
                probed[constants][rows] = (moved - base[rows]) / PROBE
            owned = [parameter.applies_to(getattr(each, group)) for each in self.observations]
            slopes[:, column] = probed[group, key, also] * owned
        return slopes

    def _factors(self, logs: Floats) -> Factors:
        return dict(zip(self.parameters, np.exp(logs).tolist(), strict=True))


def loss_of(squares: Floats, weights: Floats) -> Floats:
    """Return [3, row]: each squared residual's cost and its two derivatives, as ``least_squares`` takes them.

    The observations come first, and count by their square below ``NOISE``, by their size up to ``OUTLIER``
    and by its logarithm beyond. The pulls follow, and count by their square. The second derivative is given
    as 0: the true one leaves the larger residuals without curvature, and steps then overshoot.
    """
    rows = len(weights)
    sizes = np.sqrt(squares[:rows] + NOISE**2)
    loss = np.stack([squares, np.ones_like(squares), np.zeros_like(squares)])
    loss[0, :rows] = 2 * weights * OUTLIER / NOISE * np.log((OUTLIER + sizes) / (OUTLIER + NOISE))
    loss[1, :rows] = weights / (NOISE * sizes * (1 + sizes / OUTLIER))
    return loss


def residuals_of(observations: Iterable[Observation], *layers: Mapping[Parameter, float]) -> Floats:
    """Return each observation's residual, with these sets of factors applied in turn."""

    @cache
    def refitted(spec: Spec) -> Spec:
        return reduce(lambda each, factors: fitted(each, dict(factors)), layers, spec)

    return np.array(
        [each.residual(refitted(each.hardware), refitted(each.framework)) for each in observations]
    )
