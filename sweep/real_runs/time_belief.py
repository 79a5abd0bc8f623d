"""A belief about step times on a real cluster, with the simulator as its prior.

The belief is a set of possible clusters, drawn from the priors. In each, every cause has some slowdown, and a
layout's time is the simulated one plus what each cause adds to it alone. What the causes leave unexplained is
a Gaussian process over the knobs. Measured runs give each cluster a weight, by Bayes' rule.
"""

from collections.abc import Mapping, Sequence
from dataclasses import astuple
from functools import cache
from math import log, log2
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, softmax

from simlib import Job
from simlib.spec.arrays import Floats
from simlib.step.plan import Plan
from sweep.real_runs.priors import Cause, priors

CLUSTERS = 20_000
KEPT_CLUSTERS = 500
"""Drawn again by their weights, to average over."""
LEAST_TIME_SHARE = 0.2
MOST_DOUBLINGS = 2.0


class Outlook(NamedTuple):
    """The logarithms of some layouts' real step times: normal within each of some equally likely clusters."""

    means: Floats
    """[cluster, layout]"""
    spreads: Floats
    """[cluster, layout]"""
    slowdowns: dict[str, float]
    """By cause, the geometric mean over the clusters."""

    def expected_gain(self, best_s: float) -> Floats:
        """Return each layout's expected improvement on a step time, as a logarithm."""
        lead = (log(best_s) - self.means) / self.spreads
        gains = self.spreads * (lead * ndtr(lead) + np.exp(-(lead**2) / 2) / np.sqrt(2 * np.pi))
        return np.asarray(gains.mean(axis=0))

    def chance_below(self, time_s: float) -> Floats:
        return np.asarray(ndtr((log(time_s) - self.means) / self.spreads).mean(axis=0))


class TimeBelief:
    """It takes whole jobs that differ in their layout, and simulates each under each cause only once."""

    def __init__(self, seed: int) -> None:
        self._seed, self._causes = seed, priors().causes
        rng = np.random.default_rng(seed)
        self._logs = {name: _drawn(cause, rng) for name, cause in self._causes.items()}
        self._shares = np.hstack([_shares(self._causes[name], logs) for name, logs in self._logs.items()])
        """[cluster, probe]"""
        self._log_times = cache(self._simulated)

    def outlook(self, jobs: Sequence[Job], measured_s: Mapping[Job, float]) -> Outlook:
        """Return what to expect of some jobs, given the step times that were measured for any others."""
        error, runs = priors().error, len(measured_s)
        every = [*measured_s, *jobs]
        log_times = np.array([self._log_times(job) for job in every]).T
        misses = np.log(list(measured_s.values())) - log_times[:, :runs]
        alike = (1 - error.own_share) * np.exp(-_distances(every, every[:runs]) / error.knobs_apart)
        alike[:runs] += error.own_share * np.eye(runs)

        likelihoods, corrections, spreads = [], [], []
        for size in error.by_layout:
            covariance = error.common**2 + size**2 * alike  # [job, run]
            among_runs = covariance[:runs] + error.repeat**2 * np.eye(runs)
            inverse = np.linalg.inv(among_runs)
            squares = ((misses @ inverse) * misses).sum(axis=1)
            likelihoods.append(-(squares + np.linalg.slogdet(among_runs)[1]) / 2)
            corrections.append(inverse @ covariance[runs:].T)
            explained = (covariance[runs:].T * corrections[-1]).sum(axis=0)
            spreads.append(np.sqrt(error.common**2 + size**2 + error.repeat**2 - explained))

        weights = softmax(np.ravel(likelihoods))
        drawn = np.random.default_rng(self._seed).choice(len(weights), KEPT_CLUSTERS, p=weights)
        sizes, clusters = np.divmod(drawn, CLUSTERS)
        corrected = np.einsum("cr,crj->cj", misses[clusters], np.array(corrections)[sizes])
        return Outlook(
            log_times[clusters, runs:] + corrected,
            np.array(spreads)[sizes],
            {name: float(np.exp(logs[clusters].mean())) for name, logs in self._logs.items()},
        )

    def _simulated(self, job: Job) -> Floats:
        """Return [cluster]: the logarithm of a job's step time."""
        time_s = Plan(job).step_time_s()
        probed = (cause.applied(job, probe) for cause in self._causes.values() for probe in cause.probes)
        added = np.array([Plan(each).step_time_s() / time_s - 1 for each in probed])
        return np.asarray(np.log(time_s * (1 + self._shares @ added).clip(LEAST_TIME_SHARE)))


def slowed(job: Job, slowdowns: Mapping[str, float]) -> Job:
    """Return a job on the cluster that these slowdowns describe."""
    for name, slowdown in slowdowns.items():
        job = priors().causes[name].applied(job, slowdown)
    return job


def _drawn(cause: Cause, rng: np.random.Generator) -> Floats:
    """Return [cluster]: the logarithm of a cause's slowdown."""
    is_faulty = rng.random(CLUSTERS) < cause.faulty_share
    return np.where(
        is_faulty, rng.uniform(0, log(cause.worst), CLUSTERS), rng.normal(0, cause.spread, CLUSTERS)
    )


def _shares(cause: Cause, logs: Floats) -> Floats:
    """Return [cluster, probe]: the weights that interpolate between a cause's probes, or extrapolate."""
    knots, slowdowns = np.array([1.0, *cause.probes]), np.exp(logs)
    upper = np.searchsorted(knots, slowdowns).clip(1, len(knots) - 1)
    along = (slowdowns - knots[upper - 1]) / (knots[upper] - knots[upper - 1])
    shares, clusters = np.zeros((len(logs), len(knots))), np.arange(len(logs))
    shares[clusters, upper], shares[clusters, upper - 1] = along, 1 - along
    return shares[:, 1:]


def _distances(jobs: Sequence[Job], others: Sequence[Job]) -> Floats:
    """Return [job, other]: the knobs in which two layouts differ. Each doubling of a degree counts as one."""

    def apart(one: object, other: object) -> float:
        if type(one) is type(other) is int and one and other:
            return min(MOST_DOUBLINGS, abs(log2(one / other)))
        return float(one != other)

    theirs = [_knobs(job) for job in others]
    return np.array([[sum(map(apart, _knobs(job), each)) for each in theirs] for job in jobs])


@cache
def _knobs(job: Job) -> tuple[object, ...]:
    """The split into stages follows from the other knobs, and a ZeRO stage is a kind and no amount."""
    layout = job.parallelism
    switches = {"tp_overlap": job.tp_overlap, "deepep": job.deepep, "ep_overlap": job.ep_overlap}
    return astuple(layout.but(stages="even", recompute_layers=None, zero=str(layout.zero), **switches))
