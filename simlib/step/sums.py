"""Blocks' records added up into virtual stages, and those into stages. A table's columns are ``COLUMN``."""

import numpy as np

from simlib.pipeline.in_flight import peak_activations
from simlib.pipeline.timeline import FORWARD_TIME, INPUT_GRAD_TIME, LINK_TIME, TIME_ROWS, WEIGHT_GRAD_TIME
from simlib.spec.arrays import Floats, Ints
from simlib.spec.compiling import compilable, compiled, inlined
from simlib.step.block_cost import Overlaps, write_block_cost
from simlib.step.cost import COLUMN, COLUMNS, MEMORY_PARTS, TIME_PARTS
from simlib.step.pricer import exposed_s
from simlib.step.prices import FIXED, ROUTED, Prices
from simlib.step.routing import MEMORY, TIME


@inlined
def _add_row(totals: Floats, total: int, rows: Floats, row: int) -> None:
    """Add one table's row to another's."""
    workspace_bytes = max(totals[total, COLUMN.workspace_bytes], rows[row, COLUMN.workspace_bytes])
    for column in range(COLUMNS):
        totals[total, column] += rows[row, column]
    totals[total, COLUMN.workspace_bytes] = workspace_bytes


@compiled
def sum_virtual_stages(
    kinds: Ints,
    imbalance: Floats,
    layer_counts: Ints,
    recompute_layers: int,
    plain: Prices,
    recomputed: Prices,
    overlaps: Overlaps,
) -> Floats:
    """Return [virtual stage, COLUMN].

    ``kinds`` and ``imbalance`` have a row for each of the model's blocks, in order. Each virtual stage
    takes the next ``layer_counts`` blocks of the body, and the outer two also take the first and the last
    block. The first ``recompute_layers`` of a virtual stage have the ``recomputed`` prices, and the others
    the ``plain`` ones. There is room to recompute any of them, so a higher count never needs more memory.
    """
    table, rows = np.zeros((len(layer_counts), COLUMNS)), np.zeros((1, COLUMNS))
    block, in_row = 0, (-1, False, (0.0, 0.0))
    for index in range(len(table)):
        for place in range(0 if index else -1, layer_counts[index] + (index == len(table) - 1)):
            loads = imbalance[block, TIME], imbalance[block, MEMORY]
            kind, is_recomputed = kinds[block], place < recompute_layers
            if in_row != (kind, is_recomputed, loads):
                in_row = kind, is_recomputed, loads
                passes_s, records = recomputed if is_recomputed else plain
                row = rows[0]
                write_block_cost(row, passes_s[kind], records[kind], loads, overlaps)
                room = recomputed[1][kind, :, COLUMN.workspace_bytes]
                row[COLUMN.workspace_bytes] = max(
                    row[COLUMN.workspace_bytes], room[FIXED] + loads[MEMORY] * room[ROUTED]
                )
            _add_row(table, index, rows, 0)
            block += 1
    return table


@compiled
def sum_pipeline(
    virtual_stages: Floats,
    links_s: Floats,
    virtual_stage_of: Ints,
    moment_stages: Ints,
    in_flight: Floats,
    window: float,
    send_cost: tuple[float, float],
    sync_shares: tuple[float, float],
) -> tuple[Floats, Floats, Floats, int, float]:
    """Add the sends to ``virtual_stages``, and add those up. One compiled call is cheaper than four.

    ``moment_stages`` and ``in_flight`` are the arrays of the pipeline's ``InFlight``. Returns the timeline's
    ``times``, [stage, COLUMN], [stage, part of MEMORY_PARTS], the fullest stage, and its bytes.
    """
    times = _add_sends(virtual_stages, links_s, *send_cost)
    saved_bytes = virtual_stages[:, COLUMN.saved_bytes].copy()
    activation_bytes = peak_activations(moment_stages, in_flight, virtual_stage_of, saved_bytes)
    stages = sum_stages(virtual_stages, virtual_stage_of, len(activation_bytes), window, sync_shares)
    memory_bytes, fullest, peak_bytes = _stage_memory_bytes(stages, activation_bytes)
    return times, stages, memory_bytes, fullest, peak_bytes


@compilable
def _add_sends(virtual_stages: Floats, links_s: Floats, handoff_s: float, exposed_share: float) -> Floats:
    """Charge each virtual stage for the sends that it posts, and return the timeline's ``times``.

    ``links_s`` is [virtual stage]: the time of a send to the next. Gradients come back over that link.
    """
    times = np.zeros((TIME_ROWS, len(virtual_stages)))
    for index, row in enumerate(virtual_stages):
        if links_s[index]:
            cost_s = handoff_s + exposed_share * links_s[index]
            row[COLUMN.forward_s] += cost_s
            virtual_stages[index + 1, COLUMN.input_grad_s] += cost_s
            for sender in (index, index + 1):
                virtual_stages[sender, COLUMN.pipeline_comm_s] += cost_s
                virtual_stages[sender, COLUMN.link_busy_s] += links_s[index]
        times[FORWARD_TIME, index] = row[COLUMN.forward_s]
        times[INPUT_GRAD_TIME, index] = row[COLUMN.input_grad_s]
        times[WEIGHT_GRAD_TIME, index] = row[COLUMN.weight_grad_s]
        times[LINK_TIME, index] = links_s[index]
    return times


@compiled
def sum_stages(
    virtual_stages: Floats, virtual_stage_of: Ints, stages: int, window: float, shares: tuple[float, float]
) -> Floats:
    """Return [stage, COLUMN], with only the exposed part left of the step's reduce and gather.

    ``virtual_stage_of`` is the pipeline's. The reduce hides behind ``window`` micro-batches' backward passes,
    and the gather behind their forward passes. ``shares`` says how much of each of the two overlaps shows.
    """
    table = np.zeros((stages, COLUMNS))
    for stage_chunk in range(len(virtual_stage_of)):
        _add_row(table, stage_chunk % stages, virtual_stages, virtual_stage_of[stage_chunk])
    for row in table:
        backward_s, forward_s = window * row[COLUMN.backward_cover_s], window * row[COLUMN.forward_cover_s]
        row[COLUMN.step_reduce_s] = exposed_s(row[COLUMN.step_reduce_s], backward_s, shares[0])
        row[COLUMN.step_gather_s] = exposed_s(row[COLUMN.step_gather_s], forward_s, shares[1])
    return table


@compilable
def _stage_memory_bytes(stages: Floats, activation_bytes: Floats) -> tuple[Floats, int, float]:
    """Return [stage, part of MEMORY_PARTS], the fullest stage, and its total.

    A stage is fullest either when it has the most activations, or when its last backward pass ends.
    """
    memory = np.empty((len(stages), len(MEMORY_PARTS)))
    fullest, peak = 0, 0.0
    for stage, row in enumerate(stages):
        late_bytes, closing_bytes = row[COLUMN.late_gradient_bytes], row[COLUMN.closing_bytes]
        is_at_end = late_bytes + closing_bytes > activation_bytes[stage] + row[COLUMN.workspace_bytes]
        parts = (
            row[COLUMN.weight_bytes],
            row[COLUMN.gradient_bytes] + (late_bytes if is_at_end else 0.0),
            row[COLUMN.optimizer_bytes],
            0.0 if is_at_end else activation_bytes[stage],
            closing_bytes if is_at_end else row[COLUMN.workspace_bytes],
        )
        total = 0.0
        for part in range(len(parts)):
            memory[stage, part] = parts[part]
            total += parts[part]
        if total > peak:
            fullest, peak = stage, total
    return memory, fullest, peak


@compiled
def closing_s(stages: Floats, finish_s: Floats, microbatches: int) -> tuple[float, float, float]:
    """Return the time of the pipeline, then of the exposed gradient sync, then of the optimizer.

    ``finish_s`` is [stage], and ``microbatches`` pass through each chunk. The timeline does not queue a
    stage's sends, so here no stage finishes before its link has carried them. Each stage reduces as soon as
    it finishes. The gradient norm is then a barrier before every update.
    """
    pipeline_s = reduced_s = optimizer_s = updated_s = 0.0
    for stage, row in enumerate(stages):
        end_s = max(finish_s[stage], microbatches * row[COLUMN.link_busy_s])
        pipeline_s = max(pipeline_s, end_s)
        reduced_s = max(reduced_s, end_s + row[COLUMN.step_reduce_s])
        optimizer_s = max(optimizer_s, row[COLUMN.optimizer_s])
        updated_s = max(updated_s, row[COLUMN.optimizer_s] + row[COLUMN.step_gather_s])
    return pipeline_s, (reduced_s - pipeline_s) + (updated_s - optimizer_s), optimizer_s


@compiled
def mean_work_s(stages: Floats, microbatches: int) -> tuple[Floats, float]:
    """Return a stage's mean time over a step in each of TIME_PARTS, and what offload adds to its update."""
    work_s = np.zeros(len(TIME_PARTS))
    for row in stages:
        for part in range(len(work_s)):
            work_s[part] += row[part] * microbatches / len(stages)
    return work_s, stages[:, COLUMN.update_offload_s].mean()
