"""The expert map that vLLM-Ascend 0.23 takes as ``expert_map_path``. It lists only the MoE layers."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from simlib.spec.errors import InputError

MAP_KEY = "layer_list"


def map_text(layers: Sequence[Sequence[Sequence[int]]]) -> str:
    """Return the file for experts given as ``[layer][device][slot]``."""
    entries = [
        {
            "layer_id": layer,
            "device_count": len(devices),
            "device_list": [{"device_id": at, "device_expert": held} for at, held in enumerate(devices)],
        }
        for layer, devices in enumerate(layers)
    ]
    lines = ",\n".join(f"  {json.dumps(entry)}" for entry in entries)
    return f'{{"moe_layer_count": {len(layers)}, "{MAP_KEY}": [\n{lines}\n]}}\n'


def map_layers(tree: dict[Any, Any], path: Path) -> list[list[list[Any]]]:
    """Return ``[layer][device][slot]``. As in the server, position decides, whatever the ids say."""
    return [
        [
            _list(device, "device_expert", f"{path}, layer {layer}, device {at}")
            for at, device in enumerate(_list(entry, "device_list", f"{path}, layer {layer}"))
        ]
        for layer, entry in enumerate(_list(tree, MAP_KEY, str(path)))
    ]


def wrong_labels(tree: dict[Any, Any]) -> Iterator[tuple[int | None, int | None, str]]:
    """Yield the layer, the device and the fault of each id or count that belies its list."""
    labels: list[tuple[int | None, int | None, dict[Any, Any], str, int]]
    labels = [(None, None, tree, "moe_layer_count", len(tree[MAP_KEY]))]
    for layer, entry in enumerate(tree[MAP_KEY]):
        devices = entry["device_list"]
        labels += [
            (layer, None, entry, "layer_id", layer),
            (layer, None, entry, "device_count", len(devices)),
        ]
        labels += [(layer, at, device, "device_id", at) for at, device in enumerate(devices)]
    for layer_at, device_at, holder, key, right in labels:
        if holder.get(key) != right:
            found = f"{holder[key]!r:.40}" if key in holder else "missing"
            yield layer_at, device_at, f"{key} is {found}, and by its list it should be {right}"


def _list(holder: Any, key: str, where: str) -> list[Any]:
    value = holder.get(key) if isinstance(holder, dict) else None
    if not isinstance(value, list) or not value:
        raise InputError(f"{where}: {key} should be a list that is not empty")
    return value
