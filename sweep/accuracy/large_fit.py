"""A fit to so many runs that measuring their slopes is most of the work.

Between measurements, each prediction is taken to be a sum of costs, each in proportion to one constant.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from sweep.accuracy.fit import Factors, Floats, Observation, Parameter, Problem, loss_of

LARGEST_STEP = 1.0
"""In a logarithm. Beyond that, the slopes say little."""
HELD_OUT_STEP = 6.0
"""Enough for any constant to go back to its first estimate."""
LEAST_RATIO = 0.05
NO_SLOPE = 2e-4


class LargeProblem(Problem):
    """An owner's factor multiplies the one that all share, and the bounds hold for their product."""

    def __init__(
        self, observations: Sequence[Observation], parameters: Iterable[Parameter], start: Factors
    ) -> None:
        super().__init__(observations, parameters)
        self._logs = np.log([start.get(parameter, 1.0) for parameter in self.parameters])
        self._residuals = self._residuals_at(self._logs)
        self._sensitive: dict[tuple[str, str], NDArray[np.bool_]] = {}

    def measure_slopes(self) -> None:
        """A row that a constant did not move the first time is not probed for it again."""
        self._slopes = self._measure_slopes(self._logs, self._residuals, self._sensitive)
        for parameter, slopes in zip(self.parameters, self._slopes.T, strict=True):
            if not parameter.owners:
                self._sensitive.setdefault((parameter.group, parameter.key), np.abs(slopes) > NO_SLOPE)

    def improve(self) -> Factors:
        """Take the step that the slopes recommend, or as large a part of it as really helps."""
        step = self._fit_on_slopes(np.ones(len(self._weights), bool), LARGEST_STEP) - self._logs
        cost = self._cost(self._logs, self._residuals, self._weights)[0]
        for logs in (self._logs + share * step for share in (1, 0.5, 0.25)):
            if self._cost(logs, residuals := self._residuals_at(logs), self._weights)[0] < cost:
                self._logs, self._residuals = logs, residuals
                break
        return self._factors(self._logs)

    def drop_unidentified(self, least_share: float) -> None:
        """Drop each owner's parameter of whose prior variance the observations remove less than a share."""
        scaled = self._slopes * self._spreads
        weights = loss_of(self._residuals**2, self._weights)[1]
        posterior = np.linalg.inv(np.eye(len(self._logs)) + scaled.T @ (weights[:, np.newaxis] * scaled))
        shares = 1 - np.diag(posterior)
        kept = [at for at, each in enumerate(self.parameters) if not each.owners or shares[at] >= least_share]
        self.parameters, self._logs = [self.parameters[at] for at in kept], self._logs[kept]
        self._slopes, self._bounds = self._slopes[:, kept], self._bounds[:, kept]
        self._residuals = self._residuals_at(self._logs)

    def without(self, held_out: NDArray[np.bool_]) -> Factors:
        """Return the fit without some observations. What only they depend on goes back to its preset."""
        logs = self._fit_on_slopes(~held_out, HELD_OUT_STEP)
        return self._factors(np.where(self._slopes[~held_out].any(axis=0), logs, 0.0))

    def _cost(self, logs: Floats, residuals: Floats, weights: Floats) -> tuple[float, Floats]:
        """Return the cost, and its derivative by each residual."""
        costs, slopes, _ = loss_of(residuals**2, weights)
        return float(costs.sum() + ((logs / self._spreads) ** 2).sum()), 2 * slopes * residuals

    def _fit_on_slopes(self, rows: NDArray[np.bool_], largest_step: float) -> Floats:
        """Return the best logarithms for some rows. The unknowns are the moves of the bounded products."""
        from scipy.optimize import minimize  # only a fit should pay for this slow import

        shared = {(each.group, each.key): at for at, each in enumerate(self.parameters) if not each.owners}
        to_logs = np.eye(len(self._logs))
        for at, each in enumerate(self.parameters):
            if each.owners and (each.group, each.key) in shared:
                to_logs[at, shared[each.group, each.key]] = -1
        now = np.linalg.solve(to_logs, self._logs)
        slopes, residuals, weights = self._slopes[rows] @ to_logs, self._residuals[rows], self._weights[rows]
        # Each unknown is scaled to a curvature of 1, which the optimiser would otherwise have to learn.
        curvature = loss_of(residuals**2, weights)[1] @ slopes**2 + self._spreads**-2.0 @ to_logs**2
        scale = curvature**-0.5

        def cost_and_gradient(unknowns: Floats) -> tuple[float, Floats]:
            moves = unknowns * scale
            logs = self._logs + to_logs @ moves
            ratios = 1 + slopes @ np.expm1(moves)
            kept = ratios.clip(LEAST_RATIO)
            cost, by_residual = self._cost(logs, residuals + np.log(kept), weights)
            by_move = (by_residual * (ratios == kept) / kept) @ slopes * np.exp(moves)
            return cost, scale * (by_move + (2 * logs / self._spreads**2) @ to_logs)

        bounds = ((self._bounds - now).clip(-largest_step, largest_step) / scale).T
        found = minimize(cost_and_gradient, np.zeros(len(now)), jac=True, method="L-BFGS-B", bounds=bounds)
        return np.asarray(self._logs + to_logs @ (found.x * scale))
