"""SAPP-PPB's two inputs: the layer JSON, and the ``pipeline_config`` YAML. Both are in ms and MB.

``layers_description`` lists the entries in the model's order. Each has a ``name``, a ``type`` (HEAD, BODY or
TAIL) and the forward ``time`` of one layer. A body is a group of ``nb_layer`` equal layers, with
``memory_parameter`` and the memory of each kind of recomputation that it allows. These are each kind's
memory, backward time and coefficient:

- none: ``memory_activation``, ``backward_time``, ``backward_coef`` (0)
- selective: ``memory_select_rec``, ``select_rec_time``, ``select_rec_coef`` (0.04)
- comm: ``memory_select_comm``, ``select_comm_time``, ``select_comm_coef`` (0.125)
- selective_comm: ``memory_both_comm_select``, ``both_comm_select_time``, ``both_comm_select_coef`` (0.165)
- full: ``memory_recompute``, ``recompute_time``, ``recompute_coef`` (0.5)

Without its time, a backward pass takes ``2·time·(1 + coefficient)``, plus whatever a measured
``backward_time`` exceeds its own estimate by, unless the config has ``use_backward_time: false``.

The config's ``pipeline_num``, ``num_of_interleave``, ``vpp_less_memory``, ``micro_batch_num``,
``memory_limit``, ``constant_memory`` and ``sim_comm_time`` stand for our ``stages``, ``chunks``,
``schedule``, ``microbatches``, ``memory_limit_mb``, ``constant_memory_mb`` and ``p2p_time_ms``.
"""

import warnings
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from simlib.balance.problem import Group, Layers, Option
from simlib.formats.text import fields_of, quantity, read_json, read_yaml, whole_number
from simlib.spec.errors import InputError, nearest_name

MAX_ENTRIES = 512
MAX_FIELDS = 64
BACKWARD_RATIO = 2
# For each kind: its memory, time and coefficient fields, and SAPP-PPB's default for the coefficient.
KIND_FIELDS = {
    "none": ("memory_activation", "backward_time", "backward_coef", 0.0),
    "selective": ("memory_select_rec", "select_rec_time", "select_rec_coef", 0.04),
    "comm": ("memory_select_comm", "select_comm_time", "select_comm_coef", 0.125),
    "selective_comm": ("memory_both_comm_select", "both_comm_select_time", "both_comm_select_coef", 0.165),
    "full": ("memory_recompute", "recompute_time", "recompute_coef", 0.5),
}
_LAYER_FIELDS = {"name", "type", "nb_layer", "time", "forward_time", "memory_parameter", "model_name"}
_LAYER_FIELDS |= {name for fields in KIND_FIELDS.values() for name in fields[:3]}
_COUNTS = {"pipeline_num": "stages", "micro_batch_num": "microbatches", "num_of_interleave": "chunks"}
_QUANTITIES = {
    "memory_limit": "memory_limit_mb",
    "constant_memory": "constant_memory_mb",
    "sim_comm_time": "p2p_time_ms",
}
_OTHER_KEYS = ("num_layer", "vpp_less_memory", "use_backward_time", "optimization_level", "enable_simulation")


class Profile(NamedTuple):
    layers: Layers
    constant_memory_mb: float


class Config(NamedTuple):
    settings: dict[str, Any]
    """What the file sets, under the names of the command's keys."""
    layers: int | None = None
    less_memory: bool = False
    use_backward_time: bool = True


def read_layers(path: Path, use_backward_time: bool = True) -> Profile:
    """Read a layer JSON. Without ``use_backward_time``, a plain backward is twice the forward."""
    top = _fields(read_json(path), str(path))
    entries = top.get("layers_description")
    if not isinstance(entries, list):
        raise InputError(f"{path} has no list layers_description: layers= takes SAPP-PPB's layer JSON")
    found: dict[str, list[Group]] = {"HEAD": [], "BODY": [], "TAIL": []}
    if len(entries) > MAX_ENTRIES:
        raise InputError(
            f"{path} has {len(entries)} entries, and the limit is {MAX_ENTRIES}: merge equal ones"
        )
    for number, written in enumerate(entries, 1):
        entry = _fields(written, f"{path}, entry {number}")
        name, role = entry.get("name"), str(entry.get("type")).strip().upper()
        if not isinstance(name, str):
            raise InputError(f"{path}, entry {number}: name is missing; give each entry one, in quotes")
        where = f"{path}, entry {number} ({name!r:.60})"
        if role not in found:
            raise InputError(f"{where}: type should be HEAD, BODY or TAIL")
        if role == "BODY" and any(group.name == name for group in found[role]):
            raise InputError(f"{where}: an earlier BODY entry has that name; rename one")
        for unknown in sorted(entry.keys() - _LAYER_FIELDS):
            for meant in get_close_matches(unknown, _LAYER_FIELDS, n=1, cutoff=0.7):
                warnings.warn(f"{where}: {unknown} is ignored; did you mean {meant}?", stacklevel=1)
        found[role].append(_group(entry, where, role == "BODY", use_backward_time))
    if not found["BODY"]:
        raise InputError(f"{path} has no entry of type BODY: there is nothing to place")
    layers = Layers(_merged("head", found["HEAD"]), tuple(found["BODY"]), _merged("tail", found["TAIL"]))
    return Profile(layers, quantity(top.get("stage_const_mem", 0), f"{path}: stage_const_mem"))


def _fields(entry: Any, where: str) -> dict[str, Any]:
    """Return the fields that have a value. SAPP-PPB itself spells one with a space at its end."""
    fields = fields_of(entry)
    if len(fields) > MAX_FIELDS:
        raise InputError(f"{where} has {len(fields)} fields, and the limit is {MAX_FIELDS}: remove some")
    return {name[:80]: value for name, value in fields.items() if value is not None}


def _group(entry: dict[str, Any], where: str, is_body: bool, use_backward_time: bool) -> Group:
    def number(name: str, default: float | None = None) -> float:
        return quantity(entry.get(name, default), f"{where}: {name}")

    plain_ms, forward_ms = BACKWARD_RATIO * number("time"), number("forward_time", number("time"))
    static_mb = number("memory_parameter", None if is_body else 0)
    # SAPP-PPB's estimates ignore a measured backward_time, which could make recomputation look like a gain.
    slower_ms = max(0.0, number("backward_time", 0) - plain_ms * (1 + number("backward_coef", 0)))
    backward_ms = {
        kind: (number(time, 0) or plain_ms * (1 + number(coefficient, default)) + slower_ms)
        if is_body
        else plain_ms
        for kind, (_, time, coefficient, default) in KIND_FIELDS.items()
    }
    shift_ms = 0.0 if use_backward_time else BACKWARD_RATIO * forward_ms - backward_ms["none"]
    if not is_body:
        return Group(entry["name"], 1, forward_ms, static_mb, {"none": Option(plain_ms + shift_ms, 0.0)})
    options = {
        kind: Option(max(0.0, backward_ms[kind] + shift_ms), number(memory))
        for kind, (memory, *_) in KIND_FIELDS.items()
        if number(memory, 0) or (kind == "none" and memory in entry)
    }
    if not options:
        raise InputError(f"{where}: memory_activation is missing; give the MB that a micro-batch keeps")
    count = whole_number(entry.get("nb_layer"), f"{where}: nb_layer", 1)
    return Group(entry["name"], count, forward_ms, static_mb, options)


def _merged(name: str, parts: list[Group]) -> Group:
    plain = Option(sum(part.options["none"].backward_ms for part in parts), 0.0)
    return Group(name, 1, sum(p.forward_ms for p in parts), sum(p.static_mb for p in parts), {"none": plain})


def read_config(path: Path) -> Config:
    """Read a ``pipeline_config`` YAML. Its keys that only steer SAPP-PPB's solver have no effect."""
    given = _fields(fields_of(read_yaml(path)).get("pipeline_config"), f"{path}: pipeline_config")
    if not given:
        raise InputError(f"{path} has no pipeline_config section: config= takes SAPP-PPB's YAML")
    known = [*_COUNTS, *_QUANTITIES, *_OTHER_KEYS]
    for key in sorted(given.keys() - known):
        warnings.warn(f"{path}: {key} is ignored; {nearest_name(key, known)}", stacklevel=1)

    def switch(key: str, default: bool) -> bool:
        word = str(given.get(key, default)).lower()
        if word not in ("true", "yes", "1", "false", "no", "0"):
            raise InputError(f"{path}: {key} should be true or false")
        return word in ("true", "yes", "1")

    counts = {key: whole_number(given[key], f"{path}: {key}", 1) for key in given.keys() & _COUNTS}
    settings: dict[str, Any] = {_COUNTS[key]: count for key, count in counts.items()}
    settings |= {
        ours: quantity(given[key], f"{path}: {key}") for key, ours in _QUANTITIES.items() if key in given
    }
    if not settings.get("memory_limit_mb"):  # 0 is SAPP-PPB's way to leave it unset
        settings.pop("memory_limit_mb", None)
    layers = whole_number(given["num_layer"], f"{path}: num_layer", 1) if "num_layer" in given else None
    return Config(settings, layers, switch("vpp_less_memory", False), switch("use_backward_time", True))
