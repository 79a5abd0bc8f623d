"""What a placement puts on each device, and how uneven that is."""

import numpy as np

from simlib.experts.dispatch import Server, slot_shares
from simlib.spec.arrays import Floats, Ints


def shares(loads: Floats) -> Floats:
    """Scale each layer's loads to a sum of 1. A layer without load stays at zero."""
    totals = loads.sum(axis=-1, keepdims=True)
    return np.asarray(loads / np.where(totals > 0, totals, 1))


def mean_shares(windows: Floats) -> Floats:
    """Merge [window, layer, expert] into one load, in which a long window counts no more than a short one."""
    return np.asarray(shares(windows).mean(axis=0))


def copy_counts(placement: Ints, experts: int) -> Ints:
    """Return the number of copies of each expert, as [layer, expert]."""
    layers = len(placement)
    cells = placement + experts * np.arange(layers)[:, None]
    return np.bincount(cells.ravel(), minlength=layers * experts).reshape(layers, experts)


def device_loads(loads: Floats, placement: Ints, devices: int, server: Server | None = None) -> Floats:
    """Return each device's load, as [layer, device]. Loads with windows in front give a result with them."""
    if server:
        return summed_by_device(
            slot_loads(loads, placement, slot_shares(placement, devices, server)), devices
        )
    per_copy = loads / np.maximum(copy_counts(placement, loads.shape[-1]), 1)
    return summed_by_device(slot_loads(per_copy, placement), devices)


def slot_loads(loads: Floats, placement: Ints, taken: Floats | float = 1.0) -> Floats:
    """Return each slot's load, given the share that it takes of its expert's."""
    return np.ascontiguousarray(loads[..., np.arange(len(placement))[:, None], placement] * taken)


def summed_by_device(in_slots: Floats, devices: int) -> Floats:
    return np.asarray(in_slots.reshape(*in_slots.shape[:-1], devices, -1).sum(axis=-1))


def contiguous_device_loads(loads: Floats, devices: int) -> Floats:
    """Return each device's load with expert e on device floor(e·devices/experts). Some may hold none."""
    layers, experts = loads.shape
    cells = np.arange(experts) * devices // experts + devices * np.arange(layers)[:, None]
    totals = np.bincount(cells.ravel(), loads.ravel(), layers * devices)
    return np.asarray(totals, np.float64).reshape(layers, devices)


def imbalance(device_loads: Floats) -> Floats:
    """Return each layer's busiest device over its mean device: at least 1, or NaN where there is no load."""
    mean = device_loads.mean(axis=-1)
    return np.asarray(device_loads.max(axis=-1) / np.where(mean > 0, mean, np.nan))


def layer_duplicates(placement: Ints, devices: int) -> Ints:
    """Count, for each layer, the slots whose expert is already on their device."""
    held = np.sort(placement.reshape(len(placement), devices, -1), axis=2)
    return np.asarray((held[..., 1:] == held[..., :-1]).sum(axis=(1, 2)))


def duplicates(placement: Ints, devices: int) -> int:
    """Count the slots whose expert is already on their device."""
    return int(layer_duplicates(placement, devices).sum())
