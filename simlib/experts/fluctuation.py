"""The devices' load in single micro-batches, where each expert's load varies around its lasting value."""

from functools import lru_cache
from math import expm1
from typing import NamedTuple

import numpy as np

from simlib.experts.score import copy_counts, device_loads, shares
from simlib.spec.arrays import Floats, Ints

LEAST_SAMPLES, WANTED_DRAWS = 32, 2**15
"""A small model takes more than the least number of micro-batches, for as steady a mean."""


class Lasting(NamedTuple):
    """Both fields are [window, layer, device]."""

    loads: Floats
    concentration: Floats
    """A device's relative variance, over that of one expert with the mean load."""


def lasting_loads(windows: Floats, placements: list[Ints], devices: int, power: float) -> Lasting:
    """Return the devices' loads in each of ``windows`` [window, layer, expert], under its own placement.

    An expert's variance grows with this ``power`` of its load.
    """
    loads, variances = [], []
    for window, placement in zip(windows, placements, strict=True):
        copies = np.maximum(copy_counts(placement, window.shape[1]), 1)
        loads.append(device_loads(window, placement, devices))
        variances.append(
            device_loads(
                window**power * window.mean(axis=1, keepdims=True) ** (2 - power) / copies, placement, devices
            )
        )
    return Lasting(np.array(loads), np.array(variances) / np.maximum(np.square(loads), 1e-300))


def variation(windows: Floats) -> float:
    """Return the standard deviation of a layer's loads over their mean, averaged over all layers."""
    return float((shares(windows).std(axis=-1) * windows.shape[-1]).mean())


def micro_batches(lasting: Lasting, sigma: float, seed: int) -> Floats:
    """Return [micro-batch, layer, device]: seeded loads over their layer's mean, from each window in turn.

    Each expert's load is its lasting one times an independent lognormal factor, which has this ``sigma`` at
    the mean load. A device's sum of those is taken to be lognormal too, with the same mean and variance.
    """
    windows, layers, devices = lasting.loads.shape
    rounds = -(-max(LEAST_SAMPLES, WANTED_DRAWS // (layers * devices)) // windows)
    variance = np.log1p(expm1(sigma**2) * lasting.concentration)
    loads = np.exp(np.sqrt(variance) * _normal((rounds, windows, layers, devices), seed))
    loads *= lasting.loads * np.exp(-variance / 2)
    loads += 1e-300  # a layer without load is even
    loads /= loads.mean(axis=-1, keepdims=True)
    return np.asarray(loads.reshape(-1, layers, devices))


@lru_cache(maxsize=32)
def _normal(shape: tuple[int, ...], seed: int) -> Floats:
    return np.random.default_rng([seed, 1]).standard_normal(shape)
