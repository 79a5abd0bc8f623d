"""A job's blocks: lowered, changed by its techniques, and priced. Each kind of block is priced once.

A search asks for millions of layouts, most of which share their blocks with an earlier one, so all is kept.
"""

from collections.abc import Hashable
from functools import cached_property, lru_cache
from typing import NamedTuple, TypeVar

import numpy as np

from simlib.spec.arrays import Floats, Ints
from simlib.spec.fields import GIB
from simlib.spec.job import Job
from simlib.spec.knobs import layer_values, values_at
from simlib.step.pricer import Pricer, pricer_of
from simlib.step.prices import Prices, needs_of, prices_of
from simlib.techniques import with_techniques
from simlib.techniques.adapters import with_adapters
from simlib.techniques.block import Block
from simlib.workloads import lower
from simlib.workloads.layer import Layer, Layers, Lowered

MAX_KEPT = 32768
Value = TypeVar("Value")


class Pattern:
    """The order of a model's blocks. There is one object for each order, so it is a cheap key for a cache."""

    def __init__(self, body: tuple[int, ...]) -> None:
        self.kinds: Ints = np.array([-1, *body, max(body) + 1]) + 1
        """[block]: each block's index in ``Lowered.kinds``, from the first block to the last."""
        self.counts: list[int] = np.bincount(self.kinds).tolist()
        """[kind]: how many blocks there are of each."""

    def counts_before(self, blocks: Ints) -> Floats:
        """Return [index, kind]: how many blocks of each kind come before each of ``blocks``.

        Those ascend, and the last is the number of blocks.
        """
        after = np.searchsorted(blocks, np.arange(len(self.kinds)), side="right")
        counts = np.bincount(after * len(self.counts) + self.kinds, minlength=len(blocks) * len(self.counts))
        return counts.reshape(len(blocks), -1).cumsum(axis=0, dtype=float)

    def least_of_each_kind(self, by_block: Floats) -> Floats:
        least = np.full((len(self.counts), *by_block.shape[1:]), np.inf)
        np.minimum.at(least, self.kinds, by_block)
        return least


_pattern = lru_cache(maxsize=256)(Pattern)


@lru_cache(maxsize=MAX_KEPT)
def _token_of(_value: Hashable) -> object:
    return object()


class Blocks:
    """A lowered model on one cluster, and its prices under the techniques that have been asked for."""

    def __init__(self, pricer: Pricer, lowered: Lowered) -> None:
        self.pricer, self.lowered, self.pattern = pricer, lowered, _pattern(lowered.pattern)
        kinds_s, self.running_bytes = [], 0.0
        """The most that any one block needs while it runs."""
        for layers, count in zip(lowered.kinds, self.pattern.counts, strict=True):
            works_s, saved_bytes, scratch_bytes, *_ = zip(
                *[needs_of(pricer, layer) for layer in layers], strict=True
            )
            kinds_s.append(count * sum(works_s))
            self.running_bytes = max(self.running_bytes, sum(saved_bytes) + max(scratch_bytes))
        self.work_s = sum(kinds_s)
        """The least time of one micro-batch through the whole model, without ``ep_overlap``."""
        mean_s = sum(kinds_s[1:-1]) / len(lowered.pattern)
        self.weights = tuple(
            [
                round(4 * each_s / count / mean_s) / 4
                for each_s, count in zip(kinds_s, self.pattern.counts, strict=True)
            ]
        )
        """[kind]: a block's time in mean body blocks, to the nearest quarter, so that many layouts agree."""

    @cached_property
    def in_parts(self) -> "WorkParts":
        """``work_s`` and ``running_bytes``, divided between the experts' layers and the others."""
        expert_layers: list[Layer] = []
        dense_s = experts_s = all_to_all_s = dense_bytes = beside_bytes = experts_bytes = 0.0
        for layers, count in zip(self.lowered.kinds, self.pattern.counts, strict=True):
            saved_bytes, scratch_bytes = [0.0, 0.0], [0.0, 0.0]
            for layer in layers:
                needs, is_expert = needs_of(self.pricer, layer), _is_of_experts(layer)
                saved_bytes[is_expert] += needs.saved_bytes
                scratch_bytes[is_expert] = max(scratch_bytes[is_expert], needs.scratch_bytes)
                if is_expert:
                    expert_layers.append(layer)
                    experts_s += count * needs.work_s
                    all_to_all_s += count * needs.all_to_all_s
                else:
                    dense_s += count * needs.work_s
            dense_bytes = max(dense_bytes, saved_bytes[False] + scratch_bytes[False])
            if saved_bytes[True] and not experts_bytes:
                beside_bytes, experts_bytes = saved_bytes[False], saved_bytes[True] + scratch_bytes[True]
        of_experts = experts_s, all_to_all_s, experts_bytes / GIB
        return WorkParts(dense_s, dense_bytes / GIB, beside_bytes / GIB, tuple(expert_layers), of_experts)

    @cached_property
    def parameters_key(self) -> object:
        """One object for all blocks that hold the same parameters, as a cheap key for a cache."""
        groups = tuple(
            tuple(group for layer in layers for group in layer.parameters) for layers in self.lowered.kinds
        )
        return _token_of(groups)

    @cached_property
    def routed_s(self) -> Floats:
        """[block]: the part of its work that grows with the busiest device's load."""
        kinds_s = [
            sum(needs_of(self.pricer, layer).work_s for layer in layers if layer.routed)
            for layers in self.lowered.kinds
        ]
        return np.array(kinds_s, float)[self.pattern.kinds]

    @cached_property
    def covered_all_to_all_s(self) -> Floats:
        """[block]: the all-to-alls in its work, as far as its own kernels can cover them."""
        kinds_s = []
        for layers in self.lowered.kinds:
            needs = [needs_of(self.pricer, layer) for layer in layers]
            kinds_s.append(
                min(sum(each.all_to_all_s for each in needs), sum(each.compute_s for each in needs))
            )
        return np.array(kinds_s)[self.pattern.kinds]

    def priced(self, job: Job, recompute: str) -> "Priced":
        """Return each kind of block under a job's techniques, but with this mode of recomputation."""
        layout = job.parallelism
        if layout.recompute != recompute or layout.recompute_layers:
            layout = layout.but(recompute=recompute, recompute_layers=None)
        key = self, layout.pp, values_at(layout, "state", "memory")
        priced = _priced.get(key)
        if priced is None:
            blocks = with_techniques(self.lowered, job.with_layout(layout))
            prices = prices_of(self.pricer, blocks, self.lowered.kinds, alone=layout.pp == 1)
            priced = _priced.keep(key, Priced(blocks, prices))
        return priced


class WorkParts(NamedTuple):
    """One micro-batch through the whole model, at even load."""

    dense_s: float
    """The time of the layers that do not depend on how the experts lie."""
    dense_gib: float
    """The most that those layers of one block need while it runs."""
    beside_experts_gib: float
    """What they save in the first block that has experts."""
    expert_layers: Layers
    of_experts: tuple[float, float, float]
    """Those layers' seconds, the all-to-alls among these, and the GiB that they need in that block."""


@lru_cache(maxsize=MAX_KEPT)
def _is_of_experts(layer: Layer) -> bool:
    return layer.routed or any(group.replicas == "expert" for group in layer.parameters)


class Priced(NamedTuple):
    blocks: list[Block]
    prices: Prices


class _Kept(dict[Hashable, Value]):
    """A cache for what is made from a job, under a key that is cheaper to hash than the job."""

    def keep(self, key: Hashable, value: Value) -> Value:
        if len(self) == MAX_KEPT:
            self.clear()
        self[key] = value
        return value


_blocks: _Kept[Blocks] = _Kept()
_priced: _Kept[Priced] = _Kept()


def blocks_of(job: Job, ends_together: bool) -> Blocks:
    """Return a job's blocks. ``ends_together`` says that the first and the last are on one stage."""
    pricer = pricer_of(job)
    key = pricer, job.model, job.train, ends_together, layer_values(job)
    return _blocks.get(key) or _blocks.keep(
        key, Blocks(pricer, with_adapters(lower(job, ends_together), job.train))
    )
