"""A torch module that is known only by the operators of one traced step, at any micro-batch size."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from simlib.compute import kernel_flops
from simlib.spec.fields import Dtype, HashOnce
from simlib.spec.framework import Framework
from simlib.spec.job import Job, Train
from simlib.spec.model import Model
from simlib.spec.operations import Attention, Gemm, Kernel
from simlib.workloads.layer import Layer, Lowered, ParameterGroup, Saved, Totals

TRACED_BATCHES = (2, 3)
"""Sizes are linear in the micro-batch, so two traces give them all. A batch of 1 takes short cuts."""


class TracedBlock(NamedTuple):
    forward: tuple[Kernel, ...]
    input_grad: tuple[Kernel, ...]
    weight_grad: tuple[Kernel, ...]
    params: int
    tied_params: int
    """Those that it reads from an earlier block."""
    largest_weight: int
    saved_bytes: int
    output_bytes: int


@dataclass(frozen=True, kw_only=True)
class TracedModel(Model):
    kind: Literal["torch"] = "torch"
    name: str
    blocks: tuple[tuple[TracedBlock, TracedBlock], ...] = field(repr=False)
    """The first block, each of the body's, and the last, each at both of TRACED_BATCHES."""

    __hash__ = HashOnce.__hash__

    @property
    def layers(self) -> int:
        return len(self.blocks) - 2


MODEL = TracedModel


def lower(model: TracedModel, job: Job, ends_together: bool) -> Lowered:
    return _lower(model, job.parallelism.micro_batch, job.train.dtype, ends_together)


def totals(model: TracedModel, train: Train, framework: Framework) -> Totals:
    """As for a transformer, the scores that attention's backward pass redoes are no useful work."""
    blocks = [_at_batch(*pair, 1) for pair in model.blocks]
    kernels = (kernel for block in blocks for kernel in block.forward + block.input_grad + block.weight_grad)
    flops = sum(
        2 * kernel_flops(kernel._replace(backward=False))
        if isinstance(kernel, Attention) and kernel.backward
        else kernel_flops(kernel)
        for kernel in kernels
    )
    params = sum(block.params for block in blocks)
    return Totals(params, params, flops)


@lru_cache(maxsize=256)
def _lower(model: TracedModel, micro_batch: int, dtype: Dtype, ends_together: bool) -> Lowered:
    first, *body, last = (_at_batch(*pair, micro_batch) for pair in model.blocks)
    copied = 0 if ends_together else last.tied_params
    index = {block: place for place, block in enumerate(dict.fromkeys(body))}
    return Lowered(
        first=(_layer(first, "bf16"),),
        body=tuple((_layer(block, dtype),) for block in index),
        pattern=tuple(index[block] for block in body),
        last=(_layer(last._replace(params=last.params + copied), "bf16"),),
        boundary_bytes=max(block.output_bytes for block in body),
        tied_params=copied,
    )


def _layer(block: TracedBlock, dtype: Dtype) -> Layer:
    def typed(kernels: tuple[Kernel, ...]) -> tuple[Kernel, ...]:
        return tuple(k._replace(dtype=dtype) if isinstance(k, Gemm) and k.batch == 1 else k for k in kernels)

    passes = block.forward, block.input_grad, block.weight_grad
    # An operator holds its inputs and its outputs at once, and saved ones are counted already: take half.
    moved_bytes = (
        k.moved_bytes for kernels in passes for k in kernels if not isinstance(k, Gemm | Attention)
    )
    return Layer(
        typed(block.forward),
        typed(block.input_grad),
        typed(block.weight_grad),
        saved=(Saved("traced tensors", block.saved_bytes),),
        parameters=(ParameterGroup(block.params, block.largest_weight),),
        scratch_bytes=max(moved_bytes, default=0) / 2,
    )


def _at_batch(small: Any, large: Any, micro_batch: int) -> Any:
    """Extend every number of two traces in a straight line."""
    if small == large:
        return small
    if isinstance(small, tuple):
        parts = [_at_batch(one, other, micro_batch) for one, other in zip(small, large, strict=True)]
        return small._make(parts) if hasattr(small, "_make") else tuple(parts)
    return max(1, small + (large - small) * (micro_batch - TRACED_BATCHES[0]))
