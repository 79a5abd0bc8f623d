"""DeepSeek's expert parallelism load balancer, as github.com/deepseek-ai/EPLB behaves at commit d52c72d.

Like the original it works in float32 and may put two copies of an expert on one device. The original leaves
the order of equal items open. Here the first goes first, so the slots can differ while the loads agree.
"""

import numpy as np

from simlib.experts.copies import greedy_copies
from simlib.experts.score import mean_shares
from simlib.experts.splits import experts_of, group_loads
from simlib.spec.arrays import Floats, Ints
from simlib.spec.slots import Slots


def assign(windows: Floats, slots: Slots, seed: int, quick: bool) -> Ints:
    """Pack the groups into nodes, copy each node's hottest experts, and pack the copies into its devices."""
    loads = windows[0] if len(windows) == 1 else mean_shares(windows)
    layers, experts = loads.shape
    # A power of two keeps any load within float32's range, and changes no digit.
    loads = np.ldexp(loads, -np.frexp(loads.max(axis=1, keepdims=True))[1]).astype(np.float32)
    groups, node = slots.groups if slots.nodes > 1 else 1, slots.of_node()
    members = experts_of(_pack(group_loads(loads, groups), slots.nodes), experts // groups)
    rows = np.take_along_axis(loads, members, axis=1).reshape(layers * slots.nodes, -1)
    counts, copied = greedy_copies(rows, node.redundant)
    items = np.hstack([np.indices(rows.shape)[1], copied])
    packed = _pack(np.take_along_axis(rows / counts.astype(rows.dtype), items, axis=1), node.devices)
    held = np.take_along_axis(items, packed, axis=1)
    return np.take_along_axis(members.reshape(rows.shape), held, axis=1).reshape(layers, -1)


def _pack(weights: Floats, bins: int) -> Ints:
    """List each row's items bin by bin. They go heaviest first, each to the lightest bin that has room."""
    rows, items = weights.shape
    size = items // bins
    packed = np.tile(np.arange(items), (rows, 1))
    if size == 1:
        return packed
    order = np.argsort(-weights, axis=1, kind="stable")
    totals, filled = np.zeros((rows, bins), weights.dtype), np.zeros(rows * bins, np.int64)
    starts = bins * np.arange(rows)
    for item, weight in zip(order.T, np.take_along_axis(weights, order, axis=1).T, strict=True):
        cells = starts + totals.argmin(axis=1)
        count = filled[cells]
        packed.put(cells * size + count, item)
        filled[cells] = count + 1
        totals.put(cells, np.where(count == size - 1, np.inf, totals.take(cells) + weight))
    return packed
