"""Blocks added up into cells, and cells into stages. Times are for one micro-batch unless named otherwise."""

from math import sqrt

import numpy as np

from simlib.pipeline.timeline import FORWARD_TIME, INPUT_GRAD_TIME, LINK_TIME, TIME_ROWS, WEIGHT_GRAD_TIME
from simlib.spec.arrays import Floats, Ints
from simlib.spec.compiling import compilable, compiled
from simlib.step import price
from simlib.step.price import exposed_s
from simlib.step.stack import FIXED, KEPT, ROUTED, SAVED, SAVED_SELECTIVE, SCRATCH
from simlib.step.state import StateCost

RECOMPUTE_MODES = {"none": 0, "selective": 1, "full": 2}
SELECTIVE, FULL = RECOMPUTE_MODES["selective"], RECOMPUTE_MODES["full"]

# The columns of a table of cells or stages. The first are the parts of the three passes' time.
TIME_PARTS = (
    "compute",
    "tensor_comm",
    "context_comm",
    "embedding_comm",
    "expert_comm",
    "recompute",
    "zero_comm",
    "host",
    "pipeline_comm",
)
RECOMPUTE_S, ZERO_S, HOST_S, HANDOFF_S, FORWARD_S, INPUT_GRAD_S, WEIGHT_GRAD_S = range(price.ISSUE, 12)
# COVER is a pass's device time without recomputation: what the gradient sync can hide behind.
# WIRE is the time for which a cell's sends occupy its links.
FORWARD_COVER_S, BACKWARD_COVER_S, WIRE_S, SAVED_BYTES = range(12, 16)
STEP_REDUCE_S, STEP_GATHER_S, OPTIMIZER_S, WEIGHT_BYTES, GRADIENT_BYTES, OPTIMIZER_BYTES = range(16, 22)
WORKSPACE_BYTES, COLUMNS = 22, 23  # the only column that is a maximum, not a sum
MEMORY_PARTS = ("weights", "gradients", "optimizer", "activations", "workspace")

PASS_GATHER, PASS_REDUCE, STEP_REDUCE, UNSHARDED = map(
    StateCost._fields.index, ("pass_gather_s", "pass_reduce_s", "step_reduce_s", "unsharded_bytes")
)


@compilable
def _host_wait_s(device_s: float, issue_s: float) -> float:
    """Return how long the device waits for the host: the slower one sets the pace, with a rounded corner."""
    return sqrt(sqrt(device_s**4 + issue_s**4)) - device_s


@compilable
def _fill_block(row: Floats, prices_s: Floats, sizes: Floats, state: Floats, mode: int, share: float) -> None:
    """Write one block's row. ZeRO traffic runs beside the passes, and ``share`` of the overlap shows."""
    redone = price.FORWARD if mode == FULL else price.SELECTIVE
    forward_s = input_s = weight_s = redo_s = 0.0
    for part in range(price.ISSUE):
        forward_s += prices_s[price.FORWARD, part]
        input_s += prices_s[price.INPUT_GRAD, part]
        weight_s += prices_s[price.WEIGHT_GRAD, part]
        redo_s += prices_s[redone, part] if mode else 0.0
        row[part] = (
            prices_s[price.FORWARD, part]
            + prices_s[price.INPUT_GRAD, part]
            + prices_s[price.WEIGHT_GRAD, part]
        )
    backward_s = redo_s + input_s + weight_s
    backward_issue_s = prices_s[price.INPUT_GRAD, price.ISSUE] + prices_s[price.WEIGHT_GRAD, price.ISSUE]
    backward_issue_s += prices_s[redone, price.ISSUE] if mode else 0.0
    forward_zero_s = exposed_s(state[PASS_GATHER], forward_s, share)
    backward_zero_s = exposed_s(state[PASS_GATHER] + state[PASS_REDUCE], backward_s, share)
    forward_host_s = _host_wait_s(forward_s + forward_zero_s, prices_s[price.FORWARD, price.ISSUE])
    backward_host_s = _host_wait_s(backward_s + backward_zero_s, backward_issue_s)

    row[RECOMPUTE_S] = redo_s
    row[ZERO_S] = forward_zero_s + backward_zero_s
    row[HOST_S] = forward_host_s + backward_host_s
    row[FORWARD_S] = forward_s + forward_zero_s + forward_host_s
    # Putting off the weight gradient of a redone block would keep all that redoing it was meant to free.
    row[WEIGHT_GRAD_S] = 0.0 if mode == FULL else weight_s
    row[INPUT_GRAD_S] = backward_s + backward_zero_s + backward_host_s - row[WEIGHT_GRAD_S]
    row[FORWARD_COVER_S], row[BACKWARD_COVER_S] = forward_s, input_s + weight_s
    row[SAVED_BYTES] = _saved_bytes(sizes, mode)
    for column in range(STEP_REDUCE_S, WORKSPACE_BYTES):
        row[column] = state[STEP_REDUCE + column - STEP_REDUCE_S]
    row[WORKSPACE_BYTES] = sizes[SCRATCH] + state[UNSHARDED]


@compilable
def _saved_bytes(sizes: Floats, mode: int) -> float:
    return float(sizes[KEPT if mode == FULL else SAVED_SELECTIVE if mode == SELECTIVE else SAVED])


@compilable
def _add_row(total: Floats, row: Floats) -> None:
    for column in range(WORKSPACE_BYTES):
        total[column] += row[column]
    total[WORKSPACE_BYTES] = max(total[WORKSPACE_BYTES], row[WORKSPACE_BYTES])


@compilable
def _load_block(
    loaded_s: Floats,
    loaded_sizes: Floats,
    prices_s: Floats,
    sizes: Floats,
    imbalance: float,
    share: float,
    stall: float,
) -> None:
    """Write a block's prices and sizes on its busiest device.

    Its all-to-alls can run beside another micro-batch's kernels, and ``share`` of that overlap shows.
    """
    kernels_s = traffic_s = 0.0
    for way in range(len(loaded_s)):
        for part in range(price.ISSUE + 1):
            fixed_s, routed_s = prices_s[FIXED, way, part], prices_s[ROUTED, way, part]
            loaded_s[way, part] = (
                stall * (fixed_s + routed_s) if part == price.ISSUE else fixed_s + imbalance * routed_s
            )
        if way != price.SELECTIVE:
            kernels_s += loaded_s[way, price.KERNELS]
            traffic_s += loaded_s[way, price.EXPERT]
    if traffic_s:
        for way in range(len(loaded_s)):
            loaded_s[way, price.EXPERT] *= exposed_s(traffic_s, kernels_s, share) / traffic_s
    for column in range(len(loaded_sizes)):
        loaded_sizes[column] = sizes[FIXED, column] + imbalance * sizes[ROUTED, column]


@compiled
def sum_cells(
    kinds: Ints,
    imbalance: Floats,
    prices_s: Floats,
    sizes: Floats,
    state: Floats,
    counts: Ints,
    mode: int,
    recomputed: int,
    zero_share: float,
    expert_share: float,
    stall: float,
) -> Floats:
    """Return [cell, column], with ``counts`` body blocks in each cell and the first ``recomputed`` redone.

    The first and the last block are never redone. Redoing a block brings its activations back for a while,
    so any cell that recomputes has room for those of its largest block.
    """
    cells, row = np.zeros((len(counts), COLUMNS)), np.zeros(COLUMNS)
    loaded_s, loaded_sizes = np.empty(prices_s.shape[2:]), np.empty(sizes.shape[2])
    block, written = 0, (-1, 0, 0.0)
    for cell in range(len(counts)):
        for place in range(0 if cell else -1, counts[cell] + (cell == len(counts) - 1)):
            kind, in_body = kinds[block], 0 <= place < counts[cell]
            block_mode = mode if in_body and place < recomputed else 0
            if written != (kind, block_mode, imbalance[block]):
                written = kind, block_mode, imbalance[block]
                _load_block(
                    loaded_s, loaded_sizes, prices_s[kind], sizes[kind], imbalance[block], expert_share, stall
                )
                _fill_block(row, loaded_s, loaded_sizes, state[kind], block_mode, zero_share)
                if in_body:
                    row[WORKSPACE_BYTES] += loaded_sizes[SAVED] - _saved_bytes(loaded_sizes, mode)
            _add_row(cells[cell], row)
            block += 1
    return cells


@compiled
def link_cells(cells: Floats, links_s: Floats, handoff_s: float, share: float) -> Floats:
    """Charge each cell for the sends that it posts, and return the timeline's ``times``."""
    times = np.zeros((TIME_ROWS, len(cells)))
    for cell in range(len(cells)):
        if links_s[cell]:
            cost_s = handoff_s + share * links_s[cell]
            cells[cell, FORWARD_S] += cost_s
            cells[cell + 1, INPUT_GRAD_S] += cost_s
            for sender in (cell, cell + 1):
                cells[sender, HANDOFF_S] += cost_s
                cells[sender, WIRE_S] += links_s[cell]
        times[FORWARD_TIME, cell] = cells[cell, FORWARD_S]
        times[INPUT_GRAD_TIME, cell] = cells[cell, INPUT_GRAD_S]
        times[WEIGHT_GRAD_TIME, cell] = cells[cell, WEIGHT_GRAD_S]
        times[LINK_TIME, cell] = links_s[cell]
    return times


@compiled
def sum_stages(
    cells: Floats, position: Ints, stages: int, window: float, reduce_share: float, gather_share: float
) -> Floats:
    """Return [stage, column], with only the exposed part left of the step's reduce and gather.

    The reduce hides behind ``window`` micro-batches' backward passes, and the gather behind their forward.
    """
    table = np.zeros((stages, COLUMNS))
    for seat in range(len(position)):
        _add_row(table[seat % stages], cells[position[seat]])
    for row in table:
        row[STEP_REDUCE_S] = exposed_s(row[STEP_REDUCE_S], window * row[BACKWARD_COVER_S], reduce_share)
        row[STEP_GATHER_S] = exposed_s(row[STEP_GATHER_S], window * row[FORWARD_COVER_S], gather_share)
    return table


@compiled
def stage_memory_bytes(table: Floats, activation_bytes: Floats) -> tuple[Floats, int, float]:
    """Return [stage, part of MEMORY_PARTS], the fullest stage, and its total."""
    memory = np.empty((len(table), len(MEMORY_PARTS)))
    fullest, peak = 0, 0.0
    for stage in range(len(table)):
        row, total = table[stage], 0.0
        parts = (
            row[WEIGHT_BYTES],
            row[GRADIENT_BYTES],
            row[OPTIMIZER_BYTES],
            activation_bytes[stage],
            row[WORKSPACE_BYTES],
        )
        for part in range(len(parts)):
            memory[stage, part] = parts[part]
            total += parts[part]
        if total > peak:
            fullest, peak = stage, total
    return memory, fullest, peak


@compiled
def closing_s(table: Floats, finish_s: Floats, runs: int) -> tuple[float, float, float]:
    """Return the time of the pipeline, then of the exposed gradient sync, then of the optimizer.

    The timeline does not queue a stage's sends, so here no stage finishes before its link has carried them.
    Each stage reduces as soon as it finishes. The gradient norm is then a barrier before every update.
    """
    pipeline_s = reduced_s = optimizer_s = updated_s = 0.0
    for stage in range(len(table)):
        row = table[stage]
        end_s = max(finish_s[stage], runs * row[WIRE_S])
        pipeline_s = max(pipeline_s, end_s)
        reduced_s = max(reduced_s, end_s + row[STEP_REDUCE_S])
        optimizer_s = max(optimizer_s, row[OPTIMIZER_S])
        updated_s = max(updated_s, row[OPTIMIZER_S] + row[STEP_GATHER_S])
    return pipeline_s, (reduced_s - pipeline_s) + (updated_s - optimizer_s), optimizer_s


@compiled
def mean_work_s(table: Floats, runs: int) -> Floats:
    """Return a stage's mean time over a step in each of TIME_PARTS."""
    work_s = np.zeros(len(TIME_PARTS))
    for row in table:
        for part in range(len(work_s)):
            work_s[part] += row[part] * runs / len(table)
    return work_s
