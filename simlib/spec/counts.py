"""Arithmetic on the counts that have to divide each other."""

from collections.abc import Iterable
from functools import lru_cache
from math import isqrt


@lru_cache(maxsize=1024)
def divisors(number: int) -> tuple[int, ...]:
    """Return a number's divisors in ascending order.

    >>> divisors(12)
    (1, 2, 3, 4, 6, 12)
    """
    small = [d for d in range(1, isqrt(number) + 1) if number % d == 0]
    return tuple(sorted({*small, *(number // d for d in small)}))


def either_side(value: int, valid: Iterable[int]) -> str:
    """Name the nearest valid count on each side of a value.

    >>> either_side(5, divisors(12))
    '4 or 6'
    """
    counts = sorted(valid)
    below, above = [count for count in counts if count < value], [count for count in counts if count > value]
    return " or ".join(map(str, below[-1:] + above[:1]))
