"""The values of ``parallelism.offload``: ``none``, or the parts that live on the host, joined by ``+``."""

from functools import cache
from itertools import product

from simlib.spec.errors import InputError, nearest_name

PARTS = ("optimizer", "optimizer_state", "weights", "activations")
OFFLOADS = tuple(
    "+".join(filter(None, parts[::-1])) or "none"
    for parts in product(("", "activations"), ("", "weights"), ("", "optimizer_state", "optimizer"))
)
"""Every value, with its parts in the order of ``PARTS``."""


@cache
def parts_of(offload: str) -> frozenset[str]:
    return frozenset(offload.split("+")) - {"none"}


def in_order(offload: str) -> str:
    """Return a value as ``OFFLOADS`` writes it, or refuse it.

    >>> in_order("weights+optimizer")
    'optimizer+weights'
    """
    parts = {part.strip() for part in offload.lower().split("+")} - {"none"}
    for part in sorted(parts.difference(PARTS)):
        raise InputError(f"parallelism.offload={offload:.80}: {nearest_name(part, ('none', *PARTS))}")
    if {"optimizer", "optimizer_state"} <= parts:
        raise InputError(
            f"parallelism.offload={offload}: choose optimizer, which runs on the host, "
            "or optimizer_state, which is only parked there"
        )
    return "+".join(part for part in PARTS if part in parts) or "none"
