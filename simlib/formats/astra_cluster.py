"""ASTRA-sim's system.json and network.yml, read and written.

Of system.json we follow the four ``-implementation`` lists, ``preferred-dataset-splits``,
``active-chunks-per-dimension``, ``endpoint-delay``, ``collective-optimization``, ``local-mem-bw``,
``roofline-enabled``, ``peak-perf`` and ``replay-only``, and ignore other keys. These are refused: custom
algorithms; ``model-shared-bus``; ``oneRing`` and its like on several dimensions; any limit on messages in
flight but an all-to-all's ``direct1``; and ``halvingDoubling`` for an all-to-all, or on a dimension that is
no power of two.
"""

import json
import re
from contextlib import suppress
from math import prod
from pathlib import Path
from typing import Any, get_args

from simlib.formats.table import column_name
from simlib.formats.text import quantity, read_json, read_yaml, whole_number
from simlib.network.astra_phase import IN_TURN
from simlib.spec.astra import AstraNetwork, AstraSystem, Dimension, Topology
from simlib.spec.errors import InputError, nearest_name
from simlib.spec.fields import MIN_RATE
from simlib.spec.job import MAX_DEVICES

MAX_CHUNKS = 4096
MAX_DIMENSIONS = 16

_LISTS = {
    kind: f"{kind.replace('_', '-')}-implementation"
    for kind in ("all_reduce", "all_gather", "reduce_scatter", "all_to_all")
}
_ALGORITHMS = (
    *("ring", "direct", "halvingDoubling", "doubleBinaryTree"),
    *("oneRing", "oneDirect", "oneHalvingDoubling"),
)
_COLUMNS = ("topology", "npus_count", "bandwidth", "latency")


def read_system(path: Path) -> AstraSystem:
    """Return a system.json. As in ASTRA-sim, unknown keys are ignored."""
    written = read_json(path)
    if not isinstance(written, dict):
        raise InputError(f"{path} should hold one JSON object, as ASTRA-sim's system.json does")
    keys = _respelt(written, "-", path)

    def is_on(key: str) -> bool:
        value = keys.get(key, 0)
        return value is True or (value is not False and whole_number(_number(value), f"{path}: {key}") > 0)

    for key, value in keys.items():
        if is_on(key) if key == "model-shared-bus" else value and "custom" in key:
            raise InputError(f"{path}: {key:.60} is not modelled in process; remove it")

    def chunks(key: str, default: int | None = None) -> int:
        return whole_number(keys.get(key, default), f"{path}: {key}", 1, MAX_CHUNKS)

    def rate(key: str) -> float:
        return _rate(keys.get(key), f"{path}: {key}")

    lists: dict[str, Any] = {
        kind: _algorithms(keys.get(key, []), kind, f"{path}: {key}") for kind, key in _LISTS.items()
    }
    splits = chunks("preferred-dataset-splits")
    where = f"{path}: collective-optimization"
    optimization = _name(keys.get("collective-optimization"), ("baseline", "localBWAware"), where)
    return AstraSystem(
        **lists,
        splits=splits,
        active_chunks=chunks("active-chunks-per-dimension", 1),
        endpoint_delay_ns=whole_number(keys.get("endpoint-delay", 10), f"{path}: endpoint-delay"),
        hierarchical=optimization == "localBWAware",
        memory_gb_per_s=rate("local-mem-bw") if "local-mem-bw" in keys else None,
        roofline_tflops=rate("peak-perf") if is_on("roofline-enabled") else None,
        replay_only=is_on("replay-only"),
    )


def system_text(system: AstraSystem) -> str:
    keys: dict[str, Any] = {
        "scheduling-policy": "LIFO",  # it must be there, and has no effect: two collectives never overlap
        "endpoint-delay": system.endpoint_delay_ns,
        "active-chunks-per-dimension": system.active_chunks,
        "preferred-dataset-splits": system.splits,
        **{key: getattr(system, kind) for kind, key in _LISTS.items()},
        "collective-optimization": "localBWAware" if system.hierarchical else "baseline",
    }
    if system.memory_gb_per_s is not None:
        keys["local-mem-bw"] = system.memory_gb_per_s
    if system.roofline_tflops is not None:
        keys |= {"roofline-enabled": 1, "peak-perf": system.roofline_tflops}
    if system.replay_only:
        keys["replay-only"] = 1
    return json.dumps(keys, indent=2) + "\n"


def read_network(path: Path) -> AstraNetwork:
    """Return a network.yml. Its bandwidth is in GiB/s, although ASTRA-sim's examples say GB/s."""
    keys = _respelt(read_yaml(path), "_", path)
    for key in _COLUMNS:
        if not isinstance(keys.get(key), list) or not 1 <= len(keys[key]) <= MAX_DIMENSIONS:
            raise InputError(
                f"{path}: {key} should be a list, with a value for each of 1 to {MAX_DIMENSIONS} dimensions"
            )
        if len(keys[key]) != len(keys["topology"]):
            counts = f"{key} has {len(keys[key])} values and topology {len(keys['topology'])}"
            raise InputError(f"{path}: {counts}; give one for each dimension, with decimal points")
    network = tuple(
        Dimension(
            _name(topology, get_args(Topology), f"{path}: topology"),
            whole_number(size, f"{path}: npus_count", least=2),
            _rate(bandwidth, f"{path}: bandwidth"),
            quantity(_number(latency), f"{path}: latency"),
        )
        for topology, size, bandwidth, latency in zip(*(keys[key] for key in _COLUMNS), strict=True)
    )
    if prod(dimension.size for dimension in network) > MAX_DEVICES:
        raise InputError(f"{path}: npus_count makes over {MAX_DEVICES:,} devices; give fewer")
    return network


def network_text(network: AstraNetwork) -> str:
    units = ("", "", "  # GiB/s for each link and direction", "  # ns for each hop")
    columns = zip(_COLUMNS, zip(*network, strict=True), units, strict=True)
    return "".join(f"{key}: [ {', '.join(map(str, values))} ]{unit}\n" for key, values, unit in columns)


def _respelt(keys: dict[Any, Any], joint: str, path: Path) -> dict[str, Any]:
    """Unknown keys are ignored, so one in another letter case would silently give way to its default."""
    respelt: dict[str, Any] = {}
    for key, value in keys.items():
        name = column_name(str(key)).replace("_", joint)
        is_read = name in _COLUMNS or "-" in name  # and not LogGP's g and G, or a comment
        if is_read and name in respelt:
            raise InputError(f"{path} has {name:.60} twice: keep one")
        respelt[name] = value
    return respelt


def _algorithms(names: Any, kind: str, where: str) -> tuple[str, ...]:
    if not isinstance(names, list) or len(names) > MAX_DIMENSIONS:
        raise InputError(f'{where} should be a list with a name for each dimension, such as ["ring"]')
    known = (*_ALGORITHMS, IN_TURN) if kind == "all_to_all" else _ALGORITHMS
    for name in names:
        if name not in known and re.fullmatch(r"(direct|oneDirect)\d+", str(name)):
            raise InputError(
                f"{where}: {name:.40} limits the messages in flight, which is not modelled: drop the number"
            )
    return tuple(_name(name, known, where) for name in names)


def _name(value: Any, known: tuple[str, ...], where: str) -> Any:
    """Return the known name that a value spells, in any letter case."""
    for name in known:
        if name.lower() == str(value).strip().lower():
            return name
    if value is None:
        raise InputError(f"{where} is missing: choose from {', '.join(known)}")
    raise InputError(f"{where} is {value!r:.40}: {nearest_name(str(value)[:40], known)}")


def _number(value: Any) -> Any:
    """YAML 1.1 leaves ``1e3`` a string."""
    with suppress(ValueError):
        return float(value) if isinstance(value, str) else value
    return value


def _rate(value: Any, where: str) -> float:
    rate = quantity(_number(value), where)
    if rate < MIN_RATE:
        raise InputError(f"{where} is {rate:g}: give a rate above 0")
    return rate
