"""Nested dictionaries of plain values, addressed by dotted keys."""

from typing import Any

Tree = dict[str, Any]


def flatten(tree: Tree, prefix: str = "") -> Tree:
    """Return a tree's leaves by dotted key.

    >>> flatten({"devices": 8, "train": {"seq_len": 4096}})
    {'devices': 8, 'train.seq_len': 4096}
    """
    flat = {}
    for name, value in tree.items():
        key = f"{prefix}{name}"
        flat.update(flatten(value, f"{key}.") if isinstance(value, dict) else {key: value})
    return flat


def assign(tree: Tree, key: str, value: Any) -> None:
    """Set a dotted key. A dictionary is merged into what is there."""
    *sections, name = key.split(".")
    for section in sections:
        if not isinstance(tree.get(section), dict):
            tree[section] = {}
        tree = tree[section]
    if isinstance(value, dict) and isinstance(tree.get(name), dict):
        for inner, inner_value in value.items():
            assign(tree[name], str(inner), inner_value)
    else:
        tree[name] = value
