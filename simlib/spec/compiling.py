"""The one way in which hot loops are compiled. Only this module and ``numba_compiler`` know of numba."""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

_is_interpreted = False
on_compile: list[Callable[[], None]] = []
"""Each is called before a function is compiled, which happens only where no machine code was kept."""


def interpret() -> None:
    """Leave as plain Python the loops of every module that is imported from now on.

    For a process that simulates one small layout, that is quicker than loading numba.
    """
    global _is_interpreted
    _is_interpreted = True


def compiled(function: Function) -> Function:
    """Compile a function with numba on its first call, and keep the machine code on disk."""
    if _is_interpreted:
        return function
    from simlib.spec.numba_compiler import dispatcher_of

    return dispatcher_of(function, on_compile)


def compilable(function: Function, **options: bool) -> Function:
    """Leave a function as plain Python, and let compiled functions call it too."""
    if not _is_interpreted:
        from numba.extending import register_jitable

        register_jitable(no_cfunc_wrapper=True, **options)(function)
    return function


def inlined(function: Function) -> Function:
    """Compile a function that makes no array into its callers, without counting references to arrays."""
    return compilable(function, _nrt=False, forceinline=True)
