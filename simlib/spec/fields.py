"""Field types that carry their own range, and a base for specs that serve as cache keys."""

from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, Le

MAX_COUNT = 2**40
MAX_QUANTITY = 1e15
MIN_RATE = 1e-6

Count = Annotated[int, Ge(1), Le(MAX_COUNT)]
CountOrZero = Annotated[int, Ge(0), Le(MAX_COUNT)]
Positive = Annotated[float, Gt(0), Le(MAX_QUANTITY)]
Divisor = Annotated[float, Ge(MIN_RATE), Le(MAX_QUANTITY)]
"""A quantity that some formula divides by."""
NonNegative = Annotated[float, Ge(0), Le(MAX_QUANTITY)]
Share = Annotated[float, Ge(0), Le(1)]
Dtype = Literal["bf16", "fp16", "fp8"]

GIB = 2**30
DTYPE_BYTES = {"fp32": 4, "bf16": 2, "fp16": 2, "fp8": 1, "nf4": 4.127 / 8}
"""nf4 has its scales too, which are quantised in turn (arXiv 2305.14314)."""


class HashOnce:
    """Lets a frozen dataclass remember its hash: caches look the same specs up millions of times.

    A subclass sets ``__hash__ = HashOnce.__hash__``, since ``dataclass`` would replace it.
    """

    __slots__ = ("_hash",)
    _hash: int

    def __hash__(self) -> int:
        try:
            return self._hash
        except AttributeError:
            object.__setattr__(self, "_hash", hash(tuple(vars(self).values())))
            return self._hash

    def __getstate__(self) -> dict[str, Any]:
        """Leave the hash behind, since strings hash differently in another process."""
        return vars(self)
