"""A list of GEMMs under DeepFlow's two splits. dp divides the rows of each, before kp1 and kp2 do."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from math import lcm
from typing import Literal

from simlib.spec.fields import HashOnce
from simlib.spec.framework import Framework
from simlib.spec.job import Job, Train
from simlib.spec.model import Fault, Model
from simlib.spec.operations import Group, Stream
from simlib.workloads.layer import Layer, Lowered, ParameterGroup, Saved, Totals
from simlib.workloads.linear import gathered_linear, linear_gemms
from simlib.workloads.split import Split, exchange

NOTHING = (Layer(),)


@dataclass(frozen=True, kw_only=True)
class GemmList(Model):
    """Each ``Y[m,n] = X[m,k] W[k,n]`` runs once a step, forward and backward. Its m is the whole batch."""

    kind: Literal["gemms"] = "gemms"
    name: str
    shapes: tuple[tuple[int, int, int], ...] = field(repr=False)
    """(m, n, k)"""

    knobs = ("split", "kp1", "kp2", "zero")
    has_own_batch = True
    __hash__ = HashOnce.__hash__

    @property
    def layers(self) -> int:
        return len(self.shapes)

    def shape_fault(self, job: Job) -> Fault | None:
        layout = job.parallelism
        two_d = layout.split == "CR"
        row_parts = job.dp * (lcm(layout.kp1, layout.kp2) if two_d else layout.kp1)
        for number, (m, n, k) in enumerate(self.shapes, 1):
            for name, size, parts in (
                ("m", m, row_parts),
                ("n", n, layout.kp2),
                ("k", k, layout.kp1 if two_d else 1),
            ):
                if size % parts:
                    return Fault(
                        f"GEMM {number}: {name}={size} does not divide into {parts} parts", ("kp2", "kp1")
                    )
        return None


MODEL = GemmList


def lower(model: GemmList, job: Job, ends_together: bool) -> Lowered:
    split = Split.of(job)
    body = tuple((_layer(split, m // job.dp, n, k),) for m, n, k in model.shapes)
    return Lowered(NOTHING, body, tuple(range(len(body))), NOTHING, boundary_bytes=0.0)


def totals(model: GemmList, train: Train, framework: Framework) -> Totals:
    params = sum(n * k for _, n, k in model.shapes)
    return Totals(params, params, sum(6.0 * m * n * k for m, n, k in model.shapes))


@lru_cache(maxsize=16384)
def _layer(split: Split, m: int, n: int, k: int) -> Layer:
    """RC gathers each output's columns and sums each input gradient, over kp2. CR is the 2-D linear layer.

    Under both, the weight gradient is summed in the step's gradient sync.
    """
    columns = n // split.kp2
    if split.two_d:
        layer = gathered_linear(
            split, m, k // split.kp1, columns, split.tensor, Group("tensor", split.kp1, split.kp2)
        )
        return replace(layer, weight_grad=tuple(op for op in layer.weight_grad if not isinstance(op, Stream)))
    rows = m // split.kp1
    forward, input_grad, weight_grad = linear_gemms(split, rows, k, columns)
    return Layer(
        (forward, *exchange("all_gather", rows * n, split.tensor)),
        (input_grad, *exchange("all_reduce", rows * k, split.tensor)),
        (weight_grad,),
        saved=(Saved("linear input", 2.0 * rows * k),),
        parameters=(ParameterGroup(k * columns, largest=k * columns),),
        scratch_bytes=2.0 * rows * n,
    )
