"""numba's compiler, with a cache that notices our changes and whose failure is only a warning."""

import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast
from zlib import crc32

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

_NOT_KEPT = "compiled code cannot be kept, so each run compiles: set NUMBA_CACHE_DIR to a writable folder"


class _Cache(FunctionCache):  # type: ignore[misc]
    on_miss: list[Callable[[], None]]

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            found = super().load_overload(signature, context)
        except OSError:
            found = None
        for callback in self.on_miss if found is None else ():
            callback()
        return found

    def save_overload(self, signature: Any, result: Any) -> None:
        try:
            super().save_overload(signature, result)
        except OSError:  # the disk is full, or read-only
            warnings.warn(_NOT_KEPT, stacklevel=1)


def dispatcher_of(function: Function, on_compile: list[Callable[[], None]]) -> Function:
    """Return a function that is compiled on its first call.

    numba notices a change only in the function's own file. Constants and helpers come from others too, so the
    name under which the code is kept holds a digest of those.
    """
    function.__qualname__ += _digest(Path(function.__code__.co_filename).parent)
    dispatcher = numba.njit(no_cfunc_wrapper=True)(function)
    try:
        dispatcher._cache = _Cache(function)  # as cache=True does, which has no way to name another class
        dispatcher._cache.on_miss = on_compile
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        warnings.warn(_NOT_KEPT, stacklevel=1)
    return cast(Function, dispatcher)


@cache
def _digest(package: Path) -> str:
    shared = (*(package.parent / "pipeline").glob("*.py"), package.parent / "step" / "cost.py")
    sources = {Path(__file__).with_name("draws.py"), *package.glob("*.py"), *filter(Path.is_file, shared)}
    return f"_{crc32(b''.join(path.read_bytes() for path in sorted(sources))):08x}"
