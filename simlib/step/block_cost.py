"""A block's record on its busiest device: its prices, with the traffic that its passes cannot hide."""

from math import sqrt

import numpy as np

from simlib.spec.arrays import Floats
from simlib.spec.compiling import compilable, compiled
from simlib.spec.job import Job
from simlib.step.cost import COLUMN, COLUMNS
from simlib.step.pricer import PART, PARTS, Pricer, exposed_s
from simlib.step.prices import FIXED, PASS, PASSES, ROUTED
from simlib.step.routing import MEMORY, TIME
from simlib.step.switches import all_to_all_share

Overlaps = tuple[float, float, float, float]
"""The exposed shares of ZeRO's traffic, all-to-alls and host copies, and the factor on the host's time."""


def overlaps_of(job: Job, pricer: Pricer) -> Overlaps:
    """Only nanotron has a factor on the host's time, and its cause is not known."""
    layout, costs = job.parallelism, pricer.costs
    stalls = layout.pp > 1 and job.devices > job.hardware.devices_per_node
    return (
        pricer.zero_share,
        all_to_all_share(job),
        pricer.offload_share,
        1 + stalls * layout.kp2 * costs.stall_us / costs.host_kernel_us,
    )


@compiled
def block_costs(passes_s: Floats, records: Floats, imbalance: Floats, overlaps: Overlaps) -> Floats:
    """Return [block, COLUMN], given the two arrays of ``Prices`` and ``block_imbalance``."""
    table = np.empty((len(records), COLUMNS))
    for block in range(len(table)):
        loads = imbalance[block, TIME], imbalance[block, MEMORY]
        write_block_cost(table[block], passes_s[block], records[block], loads, overlaps)
    return table


@compilable
def write_block_cost(
    row: Floats, passes_s: Floats, record: Floats, loads: tuple[float, float], overlaps: Overlaps
) -> None:
    """Write one block's ``BlockCost`` into ``row``.

    ``passes_s`` is [load, PASS, PART] and ``record`` is [load, COLUMN]. ``loads`` multiply the routed load's
    time and its memory. The all-to-alls can run beside another micro-batch's kernels, and ZeRO's traffic and
    offload's copies beside the block's own passes. The device may also wait for the host to issue work.
    """
    zero_share, expert_share, offload_share, stall = overlaps
    imbalance, memory_imbalance = loads
    for column in range(COLUMNS):
        row[column] = record[FIXED, column] + memory_imbalance * record[ROUTED, column]
    for part in range(PART.issue_s):
        for which in (PASS.forward, PASS.input_grad, PASS.weight_grad):
            row[part] += passes_s[FIXED, which, part] + imbalance * passes_s[ROUTED, which, part]
    all_to_all_s = row[COLUMN.expert_comm_s]
    row[COLUMN.expert_comm_s] = exposed_s(all_to_all_s, row[COLUMN.compute_s], expert_share)
    shown = row[COLUMN.expert_comm_s] / all_to_all_s if all_to_all_s else 1.0

    forward_s = _device_s(passes_s, PASS.forward, imbalance, shown)
    input_grad_s = _device_s(passes_s, PASS.input_grad, imbalance, shown)
    weight_grad_s = _device_s(passes_s, PASS.weight_grad, imbalance, shown)
    recompute_s = _device_s(passes_s, PASS.recompute, imbalance, shown)
    backward_s = recompute_s + input_grad_s + weight_grad_s

    forward_kernels_s = _kernels_s(passes_s, PASS.forward, imbalance)
    backward_kernels_s = (
        row[COLUMN.compute_s] - forward_kernels_s + _kernels_s(passes_s, PASS.recompute, imbalance)
    )
    forward_zero_s = exposed_s(row[COLUMN.forward_gather_s], forward_kernels_s, zero_share)
    backward_zero_s = exposed_s(
        row[COLUMN.backward_gather_s] + row[COLUMN.pass_reduce_s], backward_kernels_s, zero_share
    )

    forward_offload_s = exposed_s(row[COLUMN.forward_copy_s], forward_s + forward_zero_s, offload_share)
    backward_offload_s = exposed_s(row[COLUMN.backward_copy_s], backward_s + backward_zero_s, offload_share)
    forward_traffic_s, backward_traffic_s = (
        forward_zero_s + forward_offload_s,
        backward_zero_s + backward_offload_s,
    )

    forward_issue_s = backward_issue_s = 0.0
    for which in range(PASSES):
        issue_s = stall * (passes_s[FIXED, which, PART.issue_s] + passes_s[ROUTED, which, PART.issue_s])
        if which == PASS.forward:
            forward_issue_s += issue_s
        else:
            backward_issue_s += issue_s
    forward_host_s = _host_wait_s(forward_s + forward_traffic_s, forward_issue_s)
    backward_host_s = _host_wait_s(backward_s + backward_traffic_s, backward_issue_s)

    row[COLUMN.recompute_s] = recompute_s
    row[COLUMN.zero_comm_s] = forward_zero_s + backward_zero_s
    row[COLUMN.host_s] = forward_host_s + backward_host_s
    row[COLUMN.offload_s] = forward_offload_s + backward_offload_s
    row[COLUMN.forward_wait_s] = forward_offload_s + forward_host_s
    row[COLUMN.forward_s] = forward_s + forward_traffic_s + forward_host_s
    row[COLUMN.input_grad_s] = recompute_s + input_grad_s + backward_traffic_s + backward_host_s
    row[COLUMN.weight_grad_s] = weight_grad_s
    row[COLUMN.forward_cover_s] = forward_s
    row[COLUMN.backward_cover_s] = input_grad_s + weight_grad_s


@compilable
def _kernels_s(passes_s: Floats, which: int, imbalance: float) -> float:
    """Return the part of a pass that can hide ZeRO's traffic: the layers' own collectives share its links."""
    return float(passes_s[FIXED, which, PART.compute_s] + imbalance * passes_s[ROUTED, which, PART.compute_s])


@compilable
def _device_s(passes_s: Floats, which: int, imbalance: float, all_to_all_share: float) -> float:
    """Return the device's time in one pass, of whose all-to-alls only a share shows."""
    time_s = 0.0
    for part in range(PARTS):
        if part != PART.issue_s:
            share = all_to_all_share if part == PART.expert_comm_s else 1.0
            time_s += share * (passes_s[FIXED, which, part] + imbalance * passes_s[ROUTED, which, part])
    return time_s


@compilable
def _host_wait_s(device_s: float, issue_s: float) -> float:
    """Return how long the device waits for the host: the slower one sets the pace, with a rounded corner."""
    device, issue = device_s * device_s, issue_s * issue_s  # a power is rounded otherwise when compiled
    return sqrt(sqrt(device * device + issue * issue)) - device_s
