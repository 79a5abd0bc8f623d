"""Floors that pair the layers of one layout with the model state of another, so that neither is priced again.

The knobs of the level ``batch`` change a block's layers and seldom its parameters, and those of the level
``state`` change only what is kept of the parameters. A shape has thousands of pairs of the two, but only
dozens of each.
"""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from simlib.floor.pipelines import PipelineFloors, floors_of_prices
from simlib.spec.arrays import Floats
from simlib.spec.fields import GIB
from simlib.spec.job import Job
from simlib.spec.knobs import Settings
from simlib.step.blocks import blocks_of
from simlib.step.cost import COLUMN, BlockCost
from simlib.step.pricer import exposed_s, pricer_of
from simlib.step.prices import FIXED, Prices, layer_prices, state_records
from simlib.techniques import with_techniques


class StateCosts(NamedTuple):
    """What a layout's model state costs, whatever its micro-batch. The sums are those of the mean stage."""

    records: Floats
    """[kind of block, load, COLUMN], with no workspace."""
    zero_traffic_s: float
    """The gathers and reduces for one micro-batch."""
    lasting_gib: float
    """The weights and the optimizer state."""


def state_key(job: Job) -> Hashable:
    """Return what ``state_costs`` reads of the level ``batch``.

    An embedding cache grows with its lookahead, and some stacks keep fewer gradients for one micro-batch.
    """
    return blocks_of(job, ends_together=True).parameters_key, job.microbatches == 1


def state_costs(job: Job) -> StateCosts:
    blocks = blocks_of(job, ends_together=True)
    states = tuple(block.states for block in with_techniques(blocks.lowered, job))
    records = _without_workspace(state_records(blocks.pricer, states))
    stage = BlockCost._make((blocks.pattern.counts @ records[:, FIXED] / job.parallelism.pp).tolist())
    return StateCosts(
        records,
        stage.forward_gather_s + stage.backward_gather_s + stage.pass_reduce_s,
        (stage.weight_bytes + stage.optimizer_bytes) / GIB,
    )


def changes_layers(job: Job, other: Job) -> bool:
    """Say whether two settings of the techniques leave a variant with different layers."""
    lowered = blocks_of(job, ends_together=True).lowered
    pairs = zip(with_techniques(lowered, job), with_techniques(lowered, other), strict=True)
    return any(one.layers != two.layers for one, two in pairs)


def layer_options(job: Job, modes: Iterable[str]) -> list[Prices]:
    """Return the prices of the layers alone: without recomputation, and then under each other mode."""
    blocks, options = blocks_of(job, ends_together=True), []
    for mode in dict.fromkeys(["none", *modes]):
        changed = with_techniques(blocks.lowered, job.with_layout(job.parallelism.but(recompute=mode)))
        layers = tuple(block.layers for block in changed)
        passes_s, records = layer_prices(blocks.pricer, layers, blocks.lowered.kinds)
        options.append((passes_s, _without_workspace(records)))
    return options


def paired_floors_s(
    job: Job, pipelines: Settings, options: list[Prices], state: StateCosts | None, limit_gib: float
) -> PipelineFloors:
    """Bound a variant's pipelines, given its ``layer_options``. With no ``state`` they hold for every one."""
    if state:
        options = [(passes_s, records + state.records) for passes_s, records in options]
    return floors_of_prices(job, pipelines, options, limit_gib)


def traffic_floor_s(job: Job, work_s: float, state: StateCosts) -> float:
    """Bound a layout by ZeRO's traffic, beside a floor of the mean stage's work."""
    return work_s + exposed_s(job.microbatches * state.zero_traffic_s, work_s, pricer_of(job).zero_share)


def _without_workspace(records: Floats) -> Floats:
    """The workspace is no sum of the two parts, so these floors leave it out."""
    return np.where(np.arange(records.shape[-1]) == COLUMN.workspace_bytes, 0.0, records)
