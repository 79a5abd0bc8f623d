"""How long a collective takes on a group of ranks."""

from functools import lru_cache

from simlib.network.analytical import AnalyticalBackend
from simlib.network.backend import Backend
from simlib.spec.hardware import Hardware
from simlib.spec.job import BackendSpec

__all__ = ["BACKENDS", "Backend", "backend_for"]

BACKENDS: dict[str, type[Backend]] = {"analytical": AnalyticalBackend}


@lru_cache(maxsize=64)
def backend_for(spec: BackendSpec, hardware: Hardware, devices: int) -> Backend:
    """Return the one backend of a cluster, so that every layout on it shares what was timed."""
    return BACKENDS[spec.name](spec, hardware, devices)
