"""Arrays that torch or numpy saved. Neither reader runs code from the file."""

from pathlib import Path
from tokenize import TokenError
from typing import Any
from zipfile import BadZipFile, ZipFile, is_zipfile

import numpy as np

from simlib.formats.files import check_file, check_size
from simlib.formats.limits import ARRAY_BYTES, MAX_DEPTH, TABLE_BYTES
from simlib.spec.errors import InputError

"""Of all that is no tensor's content. torch unpickles that in Python."""
MAX_VALUES = 2**23
MAX_TENSORS = 2**17
MAX_CELLS = 2**30
TORCH_SUFFIXES = (".pt", ".pth")


def read_torch(path: Path) -> Any:
    """Return what ``torch.save`` wrote, as dicts, lists and numpy's arrays."""
    _check_archive(path)
    try:
        import torch
    except ImportError:
        raise InputError(
            f"{path} needs torch: pip install 'shardsweep[torch]', or save the loads as .npy or CSV"
        ) from None
    try:
        tree = torch.load(path, map_location="cpu", weights_only=True)
    except Exception:  # a damaged file fails in any of torch's layers, each with errors of its own
        raise InputError(
            f"{path} is damaged, or holds more than tensors, lists and dicts: "
            "save the counts alone with torch.save"
        ) from None
    return _Unfolding(path).plain(tree)


def _check_archive(path: Path) -> None:
    """torch stores its zip's members as they are, but would unpack any. Its old form is one pickle."""
    check_file(path)
    size_bytes = pickle_bytes = path.stat().st_size
    check_size(path, size_bytes, ARRAY_BYTES)
    try:
        if is_zipfile(path):
            with ZipFile(path) as archive:
                members = archive.infolist()
            if sum(member.file_size for member in members) > size_bytes:
                raise InputError(f"{path} is a compressed archive: give the file as torch.save wrote it")
            pickle_bytes = sum(member.file_size for member in members if "/data/" not in member.filename)
    except (BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is a damaged archive ({error!s:.80}): copy it again") from None
    if pickle_bytes > TABLE_BYTES:
        raise InputError(f"{path} may hold {TABLE_BYTES >> 20} MiB besides tensors: save tensors")


class _Unfolding:
    """A pickle may name one list or tensor over and over, so each is counted wherever it stands."""

    def __init__(self, path: Path) -> None:
        self._path, self._values, self._tensors, self._cells = path, 0, 0, 0

    def plain(self, value: Any, depth: int = 0) -> Any:
        if hasattr(value, "detach"):
            return self._array(value)
        if not isinstance(value, dict | list | tuple):
            return value
        self._values += len(value)
        self._check(depth)
        if isinstance(value, dict):
            return {key: self.plain(item, depth + 1) for key, item in value.items()}
        return [item if type(item) in (int, float) else self.plain(item, depth + 1) for item in value]

    def _array(self, tensor: Any) -> Any:
        self._tensors, self._cells = self._tensors + 1, self._cells + tensor.numel()
        self._check()
        try:
            if tensor.nbytes <= tensor.untyped_storage().nbytes():
                is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
                return (tensor.float() if is_narrow else tensor).detach().numpy()
        except (RuntimeError, TypeError, ValueError):  # torch's words for a kind that numpy lacks
            pass
        raise InputError(
            f"{self._path} has a sparse, expanded, quantized or meta tensor: save one that holds its values"
        )

    def _check(self, depth: int = 0) -> None:
        if depth > MAX_DEPTH or self._values > MAX_VALUES:
            raise InputError(
                f"{self._path}: its lists and dicts may have {MAX_DEPTH} levels and {MAX_VALUES:,} values; "
                "save the counts as one tensor"
            )
        if self._tensors > MAX_TENSORS or self._cells > MAX_CELLS:
            raise InputError(
                f"{self._path} may have {MAX_TENSORS:,} tensors of {MAX_CELLS:,} values in all: "
                "record fewer steps"
            )


def read_npy(path: Path) -> Any:
    check_file(path)
    check_size(path, path.stat().st_size, ARRAY_BYTES)
    try:
        with np.errstate(over="raise"):  # of the shape that the header declares
            return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, TypeError, ArithmeticError, SyntaxError, TokenError):  # the header is Python source
        raise InputError(f"{path} is no .npy file of numbers: save one array with numpy.save") from None
