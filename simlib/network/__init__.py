"""How long a collective takes on a group of ranks."""

from functools import lru_cache
from pkgutil import resolve_name

from simlib.network.backend import Backend
from simlib.network.topology import tier_sizes
from simlib.spec.backends import BACKENDS, check_backend
from simlib.spec.hardware import Hardware
from simlib.spec.job import BackendSpec

__all__ = ["Backend", "backend_for", "dimensions_of"]


@lru_cache(maxsize=64)
def backend_for(spec: BackendSpec, hardware: Hardware, devices: int) -> Backend:
    """Return the one backend of a cluster, so that every layout on it shares what was timed."""
    check_backend(spec.name)
    backend: Backend = resolve_name(BACKENDS[spec.name])(spec, hardware, devices)
    return backend


def dimensions_of(spec: BackendSpec, hardware: Hardware, devices: int) -> tuple[int, ...]:
    """Return the sizes of the network's dimensions, innermost first, by which a trace may name its groups."""
    sizes = [each.size for each in spec.network] if spec.network else tier_sizes(hardware, devices)
    return tuple(size for size in sizes if size > 1)
