"""The one way in which hot loops are compiled. Only this module imports numba."""

import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast
from zlib import crc32

import numba
import numpy as np
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile a function with numba on its first call, and keep the machine code on disk.

    numba notices a change only in the function's own file. Constants and helpers come from others too,
    so the name under which the code is kept holds a digest of those.
    """
    function.__qualname__ += _digest(Path(function.__code__.co_filename).parent)
    try:
        return cast(Function, numba.njit(cache=True, no_cfunc_wrapper=True)(function))
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        warnings.warn("compiled code cannot be kept: set NUMBA_CACHE_DIR to a writable folder", stacklevel=1)
        return cast(Function, numba.njit(no_cfunc_wrapper=True)(function))


@cache
def _digest(package: Path) -> str:
    sources = {Path(__file__), *package.glob("*.py"), *(package.parent / "pipeline").glob("*.py")}
    return f"_{crc32(b''.join(path.read_bytes() for path in sorted(sources))):08x}"


def compilable(function: Function) -> Function:
    """Leave a function as plain Python, and let compiled functions call it too."""
    return cast(Function, register_jitable(no_cfunc_wrapper=True)(function))


def inlined(function: Function) -> Function:
    """Compile a function that makes no array into its callers, without counting references to arrays."""
    return cast(Function, register_jitable(_nrt=False, forceinline=True, no_cfunc_wrapper=True)(function))


@inlined
def draw(count: int) -> int:
    """Draw a whole number below the count, from numba's generator."""
    return int(np.random.random() * count)
