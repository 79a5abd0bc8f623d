"""Activation recomputation (arXiv 2205.05198): drop saved tensors, and make them again when needed."""

from dataclasses import replace
from functools import lru_cache

from simlib.spec.framework import Framework, Module
from simlib.spec.job import Job
from simlib.techniques.block import Block
from simlib.workloads.layer import Layer, Layers, Saved


def apply(block: Block, job: Job) -> Block:
    """Return the block under ``parallelism.recompute``. The embedding and the head stay as they are."""
    mode = job.parallelism.recompute
    if mode == "none" or not block.in_body:
        return block
    layers = _recomputed(block.layers, block.input_bytes, job.framework, mode == "full")
    return block._replace(layers=layers)


@lru_cache(maxsize=16384)
def _recomputed(layers: Layers, input_bytes: float, framework: Framework, is_full: bool) -> Layers:
    """Full recomputation keeps only the block's input, or what selective would keep if that is less."""
    selective = tuple(_selective(layer, framework.selective) for layer in layers)
    if not is_full:
        return selective
    lean_bytes = sum(layer.saved_bytes for layer in selective if not layer.routed)
    return (_checkpoint(min(input_bytes, lean_bytes)), *map(_full, layers))


@lru_cache(maxsize=16384)
def _selective(layer: Layer, modules: tuple[Module, ...]) -> Layer:
    """Repeat the forward pass of these modules, and drop the tensors that this makes unnecessary."""
    chosen = [each for each in layer.recomputable if each.module in modules and each.within not in modules]
    if not chosen:
        return layer
    return replace(
        layer,
        recompute=tuple(operation for each in chosen for operation in each.forward),
        saved=tuple(tensor for tensor in layer.saved if not any(map(modules.__contains__, tensor.freed_by))),
    )


@lru_cache(maxsize=16384)
def _full(layer: Layer) -> Layer:
    """The weight gradient runs at once: to put it off would keep all that recomputing was meant to free."""
    backward = layer.input_grad + layer.weight_grad
    return replace(layer, recompute=layer.forward, input_grad=backward, weight_grad=(), saved=())


@lru_cache(maxsize=1024)
def _checkpoint(size_bytes: float) -> Layer:
    return Layer(saved=(Saved("block input", size_bytes),))
