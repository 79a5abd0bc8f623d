"""A layout laid on its stages: all of a prediction but the timeline."""

from functools import lru_cache

import numpy as np

from simlib.pipeline.stages import even_counts
from simlib.pipeline.timeline import pipeline_named
from simlib.spec.arrays import Floats, Ints
from simlib.spec.fields import GIB
from simlib.spec.framework import Framework
from simlib.spec.job import Job
from simlib.spec.operations import Collective, Exchange
from simlib.step.cells import (
    RECOMPUTE_MODES,
    SAVED_BYTES,
    closing_s,
    link_cells,
    stage_memory_bytes,
    sum_cells,
    sum_stages,
)
from simlib.step.links import link_times_s, stage_pairs
from simlib.step.stack import Stack, stack_of, state_of


class Plan:
    """The cells, stages and memory of a valid layout."""

    def __init__(self, job: Job) -> None:
        layout, framework = job.parallelism, job.framework
        self.job = job
        self.pipeline = pipeline = pipeline_named(layout.schedule, layout.pp, layout.vpp, job.microbatches)
        self.stack = stack = stack_of(job, ends_together=pipeline.path[0] == pipeline.path[-1])
        self.counts = layer_counts(job)
        self.cells = cell_table(job, stack, self.counts)
        links_s = link_times_s(
            stack.pricer, pipeline.path, job.devices // layout.pp, stack.lowered.boundary_bytes
        )
        costs = framework.time
        self.times_s = link_cells(self.cells, links_s, costs.handoff_us * 1e-6, costs.overlap_exposed_share)
        # A chunk's gradients are final while each earlier chunk still has a round of backward passes to run.
        window = (1 + (layout.vpp - 1) * min(pipeline.runs, layout.pp)) / layout.vpp
        self.stages = sum_stages(
            self.cells, pipeline.position, layout.pp, window, data_exposed_share(framework)
        )
        activation_bytes = pipeline.peak_activations(self.cells[:, SAVED_BYTES].copy())
        self.memory_bytes, self.fullest, peak_bytes = stage_memory_bytes(self.stages, activation_bytes)
        self.peak_memory_gib = peak_bytes / GIB

    def closing_s(self, finish_s: Floats) -> tuple[float, float, float]:
        """Return the pipeline's, the gradient sync's and the optimizer's shares of the step."""
        pipeline_s, sync_s, optimizer_s = closing_s(self.stages, finish_s)
        return pipeline_s, sync_s + self._tied_sync_s(), optimizer_s + self.job.framework.time.step_ms * 1e-3

    def _tied_sync_s(self) -> float:
        """A tied embedding and head on different stages all-reduce their gradients."""
        tied_params, job = self.stack.lowered.tied_params, self.job
        if not tied_params:
            return 0.0
        ends = stage_pairs(0, self.pipeline.path[-1], job.devices // job.parallelism.pp)
        return self.stack.pricer.exchange_s(
            Exchange(Collective("all_reduce", tied_params * job.framework.reduce_bytes), ends)
        )


def cell_table(job: Job, stack: Stack, counts: tuple[int, ...]) -> Floats:
    layout = job.parallelism
    return sum_cells(
        stack.kinds,
        stack.prices_s,
        stack.sizes,
        state_of(job, stack),
        _as_array(counts),
        RECOMPUTE_MODES[layout.recompute],
        layout.recompute_layers or len(stack.kinds),
        data_exposed_share(job.framework),
    )


def data_exposed_share(framework: Framework) -> float:
    return framework.time.overlap_exposed_share if framework.dp_overlap else 1.0


def usable_gib(job: Job) -> float:
    """Return the most that a device can allocate, after the runtime's own memory and fragmentation."""
    costs = job.framework.memory
    return (job.hardware.hbm_gib - costs.runtime_gib) / (1 + costs.fragmentation_share)


def layer_counts(job: Job) -> tuple[int, ...]:
    """Return the layers in each cell."""
    layout = job.parallelism
    return even_counts(job.model.layers, layout.pp * layout.vpp) if layout.stages == "even" else layout.stages


@lru_cache(maxsize=4096)
def _as_array(counts: tuple[int, ...]) -> Ints:
    return np.array(counts)
