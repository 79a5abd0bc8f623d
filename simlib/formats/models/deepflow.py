"""DeepFlow's files: a list of GEMM sizes, and a hardware description."""

import re
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal

from simlib.formats.table import MAX_BYTES, Row, is_number, read_table
from simlib.formats.text import read_text, read_yaml
from simlib.spec.errors import InputError
from simlib.spec.fields import GIB, MAX_COUNT, MAX_QUANTITY
from simlib.spec.hardware import TrainingConstants
from simlib.spec.model import MAX_LAYERS

Order = Literal["mnk", "mkn"]


def read_gemms(path: Path, order: Order | None) -> tuple[tuple[int, int, int], ...]:
    """Return (m, n, k) from rows of three sizes, in the order of a header, or else ``order``, or else mnk."""
    table = read_table(path, comment="#")
    rows = table.rows
    first = next((index for index, row in enumerate(rows) if _has_sizes(row)), len(rows))
    columns = _header_order(path, rows[first].line if first < len(rows) else 0) or order or "mnk"
    if order and columns != order:
        raise InputError(f"{path}: its header says {columns}, not model.order={order}")
    if not 0 < len(rows) - first <= MAX_LAYERS:
        raise InputError(f"{path} should list 1 to {MAX_LAYERS} GEMMs, each as three sizes on a line")
    shapes = []
    for line, cells in rows[first:]:
        if len(cells) != 3:
            raise InputError(
                f"{path}, line {line}: {len(cells)} fields; give the three sizes {' '.join(columns)}"
            )
        sizes = {name: table.number(cell, line, name) for name, cell in zip(columns, cells, strict=True)}
        for name, size in sizes.items():
            if not 1 <= size <= MAX_COUNT or not size.is_integer():
                raise InputError(
                    f"{path}, line {line}: {name}={size:g} should be a whole number from 1 to {MAX_COUNT}"
                )
        shapes.append((int(sizes["m"]), int(sizes["n"]), int(sizes["k"])))
    return tuple(shapes)


def _has_sizes(row: Row) -> bool:
    """Tell a GEMM, even a mistyped one, from a title."""
    return is_number(row.cells[0]) or sum(map(is_number, " ".join(row.cells).split())) >= 2


def _header_order(path: Path, first_line: int) -> str | None:
    """Return the order in the last line above the GEMMs that names m, n and k, be it a comment."""
    for line in reversed(read_text(path, MAX_BYTES).splitlines()[: max(0, first_line - 1)]):
        letters = "".join(re.findall(r"(?<![a-z0-9])[mnk](?![a-z0-9])", line.lower()))
        if sorted(letters) == ["k", "m", "n"]:
            return letters
    return None


def read_hardware(path: Path) -> dict[str, Any]:
    """Return the ``hardware.`` keys that the file sets. It has no link rates."""
    tree = read_yaml(path)

    def value(key: str, default: float | None = None, least: float = 0) -> float:
        found: Any = tree
        for part in key.split("."):
            found = found.get(part) if isinstance(found, dict) else None
        if found is None and default is None:
            raise InputError(f"{path} has no {key}: state it, since we do not derive it from area and power")
        number = _amount(str(default if found is None else found))
        if not least < number <= MAX_QUANTITY:
            raise InputError(
                f"{path}: {key} is {str(found)[:40]}; give a positive number, or a size such as 80 GB"
            )
        return number

    if value("sw_param.precision", 2) != 2:
        raise InputError(f"{path}: sw_param.precision should be 2, since elements have 16 bits here")
    units = value("tech_param.core.num_bundles")
    flops_per_clock = value("tech_param.core.num_mcu_per_bundle") * value(
        "tech_param.core.nominal_flop_rate_per_mcu"
    )
    return {
        "name": path.stem,
        "chip": "unknown",
        **{f"training.{field.name}": 1.0 for field in fields(TrainingConstants)},
        "peak_tflops": units * flops_per_clock * value("tech_param.core.operating_frequency") / 1e12,
        "compute_units": int(units),
        "gemm.efficiency": value("tech_param.core.util", 1),
        "gemm.launch_us": max(value("sw_param.kernel_launch_overhead", least=-1e-12) * 1e6, 1e-6),
        "hbm_gib": value("tech_param.DRAM.size", least=2**20) / GIB,
        "hbm_gb_per_s": value("tech_param.DRAM.bandwidth", least=2**20)
        * value("tech_param.DRAM.util", 1)
        / 1e9,
        "devices_per_node": int(value("system_hierarchy.num_devices_per_node", 8)),
    }


def _amount(text: str) -> float:
    """Return a number, or a size in bytes; -1 if it is neither. DeepFlow's prefixes are powers of 1024.

    >>> _amount("9e-6"), _amount("2 KB"), _amount("16 Kb")
    (9e-06, 2048.0, 2048.0)
    """
    match = re.fullmatch(r"(\d+\.?\d*(?:[eE][+-]?\d+)?) *(?:([KMGT])i?([Bb]))?", text.strip())
    if not match:
        return -1.0
    scale = 1024 ** ("KMGT".index(match[2]) + 1) / (8 if match[3] == "b" else 1) if match[2] else 1
    return float(float(match[1]) * scale)
