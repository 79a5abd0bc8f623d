"""Array types, and the one way in which hot loops are compiled."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast
from zlib import crc32

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile a function with numba on its first call, and keep the machine code on disk.

    numba notices a change only in the function's own file. Constants and helpers come from others too,
    so the name under which the code is kept holds a digest of those.
    """
    function.__qualname__ += _digest(Path(function.__code__.co_filename).parent)
    return cast(Function, numba.njit(cache=True)(function))


@cache
def _digest(package: Path) -> str:
    sources = {*package.glob("*.py"), *(package.parent / "pipeline").glob("*.py")}
    return f"_{crc32(b''.join(path.read_bytes() for path in sorted(sources))):08x}"


def compilable(function: Function) -> Function:
    """Leave a function as plain Python, and let compiled functions call it too."""
    return cast(Function, register_jitable(function))


def inlined(function: Function) -> Function:
    """Compile a function that makes no array into its callers, without counting references to arrays."""
    return cast(Function, numba.njit(_nrt=False, forceinline=True)(function))
