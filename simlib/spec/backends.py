"""The network backends by name."""

from simlib.spec.errors import InputError, nearest_name

BACKENDS = {
    "analytical": "simlib.network.analytical:AnalyticalBackend",
    "astra": "simlib.network.astra:AstraBackend",
    "ns3": "simlib.network.ns3.backend:Ns3Backend",
}
"""Each is imported when a job first uses it."""


def check_backend(name: str) -> None:
    if name == "garnet":
        raise InputError(
            "backend=garnet is not supported: ASTRA-sim no longer has a Garnet front end. "
            "For packet-level simulation, use backend=ns3"
        )
    if name not in BACKENDS:
        raise InputError(f"backend.name={name} is unknown; {nearest_name(name, BACKENDS)}")
