"""A belief about a cluster's memory: the largest predicted peak with which a layout still runs."""

from collections.abc import Sequence
from math import log

import numpy as np
from scipy.special import ndtr

from simlib import Job
from simlib.floor import usable_gib
from simlib.formats.measured.training_log import Measured
from simlib.spec.arrays import Floats
from sweep.real_runs.priors import priors

STEPS = 600
MOST_SHARE = 1.3


class MemoryBelief:
    """A distribution over that limit. Each run that fits lies below it, and each that does not, above."""

    def __init__(self, job: Job, runs: Sequence[tuple[float, Measured]]) -> None:
        """``runs`` has each run's predicted peak in GiB, and what it measured."""
        prior = priors().memory
        ratios = [
            log(measured.peak_memory_gib / predicted_gib)
            for predicted_gib, measured in runs
            if measured.peak_memory_gib and measured.memory_kind == "allocated" and not measured.out_of_memory
        ]
        spread = (
            prior.measured_spread
            if ratios
            else max(prior.measured_spread, job.framework.accuracy.memory_error)
        )
        offsets = np.linspace(log(prior.least_share), log(MOST_SHARE), STEPS)
        self._log_limits = log(usable_gib(job)) - (float(np.median(ratios)) if ratios else 0.0) + offsets
        usual, faulty = np.exp(-((offsets / spread) ** 2) / 2), offsets < 0
        weights = (1 - prior.faulty_share) * usual / usual.sum() + prior.faulty_share * faulty / faulty.sum()
        for predicted_gib, measured in runs:
            if measured.out_of_memory or measured.step_time_s:
                (fits,) = self._fits([predicted_gib])
                weights = weights * np.maximum(1 - fits if measured.out_of_memory else fits, 1e-6)
        self._weights = weights / weights.sum()

    def chance_to_fit(self, predicted_gib: Sequence[float]) -> Floats:
        return np.asarray(self._fits(predicted_gib) @ self._weights)

    def limit_gib(self, chance: float) -> float:
        """Return the predicted peak that has this chance of lying below the limit."""
        return float(
            np.exp(np.quantile(self._log_limits, 1 - chance, weights=self._weights, method="inverted_cdf"))
        )

    def _fits(self, predicted_gib: Sequence[float]) -> Floats:
        """Return [peak, limit]: the chance that a layout runs."""
        return np.asarray(
            ndtr((self._log_limits - np.log(predicted_gib)[:, None]) / priors().memory.by_layout)
        )
