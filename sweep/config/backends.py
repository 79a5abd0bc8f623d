"""The ``backend.`` keys, and how they become a ``BackendSpec``."""

from dataclasses import dataclass
from pathlib import Path

from simlib.formats.astra_cluster import read_network, read_system
from simlib.spec.errors import InputError
from simlib.spec.fields import Positive
from simlib.spec.job import BackendSpec

_ASTRA_ONLY = ("system", "network", "congestion", "binary", "ns3_config")


@dataclass(frozen=True, kw_only=True)
class BackendKeys:
    name: str = "analytical"
    system: Path | None = None
    """ASTRA-sim's system.json; by default it is derived from the hardware."""
    network: Path | None = None
    """Its network.yml, in GiB/s and ns, for as many devices as the job has."""
    congestion: bool = False
    """Time as ASTRA-sim's congestion-aware program does: one dimension only, and no Ring of 2."""
    binary: Path | None = None
    """Your own build of ASTRA-sim."""
    ns3_config: Path | None = None
    """The network configuration of ``binary``, if that is the ns-3 build."""
    timeout_s: Positive = BackendSpec.timeout_s
    """For one run of ``binary`` or of ns-3."""

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(filter(None, (self.system, self.network, self.binary, self.ns3_config)))

    def load(self) -> BackendSpec:
        """Return the spec, which holds what the files say, so that a job does not depend on them."""
        for key in _ASTRA_ONLY:
            if getattr(self, key) and self.name != "astra":
                raise InputError(
                    f"backend.{key} is ASTRA-sim's, and backend is {self.name}: add backend=astra"
                )
        if self.ns3_config and not self.binary:
            raise InputError("backend.ns3_config is for ASTRA-sim's ns-3 build: name it with backend.binary")
        return BackendSpec(
            name=self.name,
            system=read_system(self.system) if self.system else None,
            network=read_network(self.network) if self.network else None,
            congestion=self.congestion,
            binary=self.binary,
            ns3_config=self.ns3_config,
            timeout_s=self.timeout_s,
        )
