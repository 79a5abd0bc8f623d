"""The training software: its switches, its costs, and what it can launch."""

from dataclasses import dataclass

from simlib.spec.fields import HashOnce


@dataclass(frozen=True, kw_only=True)
class Framework(HashOnce):
    name: str
    flash_attention: bool
    fused_norm: bool
    compiled: bool
    tp_overlap: bool
    dp_overlap: bool

    __hash__ = HashOnce.__hash__
