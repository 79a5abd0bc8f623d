"""Arrays that torch or numpy saved. Neither reader runs code from the file."""

from pathlib import Path
from typing import Any

import numpy as np

from simlib.spec.errors import InputError

MAX_BYTES = 2**32
MAX_CELLS = 2**29
TORCH_SUFFIXES = (".pt", ".pth")


def read_torch(path: Path) -> Any:
    """Return what ``torch.save`` wrote, with its tensors on the CPU."""
    _check_size(path)
    try:
        import torch
    except ImportError:
        raise InputError(
            f"{path} needs torch: pip install 'shardsweep[torch]', or save the loads as .npy or CSV"
        ) from None
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception:  # a damaged file fails in any of torch's layers, each with errors of its own
        raise InputError(
            f"{path} is damaged, or holds more than tensors, lists and dicts: "
            "save the counts alone with torch.save"
        ) from None


def as_array(value: Any, where: str) -> Any:
    """Return a tensor, or a list of one for each layer, as numpy or plain lists. The rest passes through."""
    if isinstance(value, list | tuple):
        return [as_array(item, where).tolist() if hasattr(item, "detach") else item for item in value]
    if not hasattr(value, "detach"):
        return value
    if value.numel() > MAX_CELLS or value.is_meta:
        raise InputError(f"{where}: a tensor must hold its values, and at most {MAX_CELLS} of them")
    tensor = value.detach().to_dense()
    return (tensor.double() if tensor.is_floating_point() else tensor).numpy()


def read_npy(path: Path) -> Any:
    _check_size(path)
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except ValueError:
        raise InputError(f"{path} is no .npy file of numbers: save one array with numpy.save") from None


def _check_size(path: Path) -> None:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: this file may hold at most {MAX_BYTES} bytes")
