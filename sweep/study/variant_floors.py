"""The floors of all of a shape's variants at once.

A model with experts has tens of thousands of shapes, each with dozens of variants. But its dense layers do
not depend on how the experts lie, and its experts depend on little else. So the two are priced apart.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from simlib import Job, Parallelism
from simlib.floor import work_in_parts
from simlib.spec.arrays import Floats
from simlib.spec.knobs import Settings, knob_names, values_at
from simlib.spec.racks import spans_racks
from simlib.step.switches import all_to_all_share
from sweep.study.space import Knobs


class _Dense(NamedTuple):
    """The variants that may fit, under any layout of the experts. Each array is [variant]."""

    variants: list[Knobs]
    expert_layers: Sequence[Hashable]
    """Equal for variants whose experts do the same work."""
    passes: Floats
    """How many times a stage does the whole model's work on one micro-batch."""
    hidden_share: Floats
    """Of the all-to-alls."""
    work_s: Floats
    beside_experts_gib: Floats


class VariantFloors:
    def __init__(self, job: Job, default: Parallelism, limit_gib: float) -> None:
        self._job, self._limit_gib = job, limit_gib
        self._unsplit = {knob: getattr(default, knob) for knob in knob_names(default, "experts")}
        self._dense: dict[tuple[Parallelism, Settings], _Dense] = {}
        self._experts: dict[Hashable, dict[Hashable, tuple[float, float, float]]] = {}

    def of(self, shape: Parallelism, variants: Settings) -> tuple[list[Knobs], Floats]:
        """Return variants and their floors in seconds. One that cannot fit is left out, or gets inf."""
        # On racks, the experts' degrees also decide which links the dense layers use.
        is_apart = self._job.model.experts and not spans_racks(self._job.with_layout(shape))
        reference = shape.but(**self._unsplit) if is_apart else shape
        if (dense := self._dense.get((reference, variants))) is None:
            dense = self._dense[reference, variants] = self._dense_of(reference, variants)
        known = self._experts.setdefault(values_at(shape, "experts") if is_apart else shape, {})
        for knobs, layers in zip(dense.variants, dense.expert_layers, strict=True):
            if layers not in known:
                known[layers] = work_in_parts(self._job.with_layout(shape.but(**knobs))).of_experts
        work_s, all_to_all_s, running_gib = np.array([*map(known.get, dense.expert_layers)]).reshape(-1, 3).T
        floors_s = dense.passes * (dense.work_s + work_s - dense.hidden_share * all_to_all_s)
        floors_s[dense.beside_experts_gib + running_gib > self._limit_gib] = np.inf
        return dense.variants, floors_s

    def _dense_of(self, shape: Parallelism, variants: Settings) -> _Dense:
        """Once one block of a micro-batch overflows, larger micro-batches need not even be priced."""
        kept, layers, rows, overflowing = [], [], [], set()
        for knobs in variants:
            others = tuple(value for name, value in knobs.items() if name != "micro_batch")
            if others in overflowing:
                continue
            job = self._job.with_layout(shape.but(**knobs))
            parts = work_in_parts(job)
            if parts.dense_gib > self._limit_gib:
                overflowing.add(others)
                continue
            kept.append(knobs)
            layers.append(parts.expert_layers)
            rows.append(
                (
                    job.microbatches / shape.pp,
                    1 - all_to_all_share(job),
                    parts.dense_s,
                    parts.beside_experts_gib,
                )
            )
        return _Dense(kept, layers, *np.array(rows).reshape(-1, 4).T)
