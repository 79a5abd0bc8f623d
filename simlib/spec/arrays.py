"""Array types, and the one way in which hot loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile a function with numba on its first call, and keep the machine code on disk."""
    return cast(Function, numba.njit(cache=True)(function))


def compilable(function: Function) -> Function:
    """Leave a function as plain Python, and let compiled functions call it too."""
    return cast(Function, register_jitable(function))


def inlined(function: Function) -> Function:
    """Compile a function that makes no array into its callers, without counting references to arrays."""
    return cast(Function, numba.njit(_nrt=False, forceinline=True)(function))
