"""Models that are read from somewhere: their ``model.`` keys, and how each becomes a ``Model``."""

import os
import re
import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import or_
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

from annotated_types import Ge, Le
from pydantic import Discriminator

from simlib.formats.models.deepflow import Order, read_gemms
from simlib.formats.models.hugging_face import read_config
from simlib.spec.errors import InputError
from simlib.spec.model import MAX_LAYERS, MAX_MTP_LAYERS, Model
from simlib.workloads import WORKLOADS, workload_named
from simlib.workloads.gemms import GemmList
from simlib.workloads.traced import TRACED_BATCHES, TracedModel

LONGEST_DEFAULT_SEQUENCE = 8192
"""A config gives the longest context that a model was extended to, and pre-training rarely exceeds this."""


class Loaded(NamedTuple):
    model: Model
    context_len: int | None = None
    files: tuple[Path, ...] = ()


@dataclass(frozen=True, kw_only=True)
class HfKeys:
    kind: Literal["hf"]
    path: str
    """A config.json, its folder, or a name on the Hub."""
    layers: Annotated[int, Ge(1), Le(MAX_LAYERS)] | None = None
    mtp_layers: Annotated[int, Ge(0), Le(MAX_MTP_LAYERS)] = 0

    def load(self, seq_len: int | None) -> Loaded:
        path = Path(self.path) if Path(self.path).is_absolute() else _from_hub(self.path)
        name = Path(self.path).parent.name if Path(self.path).name == "config.json" else Path(self.path).name
        path = path / "config.json" if path.is_dir() else path
        model, context_len = read_config(path, name.removesuffix(".json"))
        model = replace(model, layers=self.layers or model.layers, mtp_layers=self.mtp_layers)
        return Loaded(model, min(context_len or LONGEST_DEFAULT_SEQUENCE, LONGEST_DEFAULT_SEQUENCE), (path,))


def _from_hub(name: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, "config.json"))
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0][:200]
        raise InputError(
            f"model.path={name} is no file here, and the Hub gave no config.json: {cause}"
        ) from None


@dataclass(frozen=True, kw_only=True)
class TorchKeys:
    kind: Literal["torch"]
    factory: str
    """``FILE.py:FUNCTION`` or ``MODULE:FUNCTION``. From (micro_batch, seq_len) to (module, inputs)."""

    def load(self, seq_len: int | None) -> Loaded:
        try:
            from simlib.formats.models.torch_trace import trace_step
        except ImportError:
            raise InputError("model=torch needs torch: pip install 'shardsweep[torch]'") from None
        place, _, name = self.factory.rpartition(":")
        if not place:
            raise InputError(f"model.factory={self.factory}: write FILE.py:FUNCTION or MODULE:FUNCTION")
        is_file = place.endswith(".py")
        try:
            with redirect_stdout(sys.stderr), _importable(Path(place).parent if is_file else Path.cwd()):
                factory = runpy.run_path(place)[name] if is_file else resolve_name(self.factory)
                small, large = map(partial(trace_step, factory, seq_len=seq_len or 1), TRACED_BATCHES)
        except InputError:
            raise
        except Exception as error:  # the user's code may raise anything
            cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:300]}"
            if type(error).__name__ == "CheckpointError":
                cause = "turn its checkpointing off, and use parallelism.recompute"
            raise InputError(
                f"model.factory={self.factory} could not be traced on the meta device: {cause}"
            ) from None
        if [[list(map(type, way)) for way in block[:3]] for block in small] != [
            [list(map(type, way)) for way in block[:3]] for block in large
        ]:
            raise InputError(
                f"model.factory={self.factory} runs other operators when the micro-batch changes"
            )
        model = TracedModel(name=name, blocks=tuple(zip(small, large, strict=True)))
        return Loaded(model, files=(Path(place),) if is_file else ())


@contextmanager
def _importable(folder: Path) -> Iterator[None]:
    """Let the user's code import what lies beside it, as it could when run by itself."""
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))


@dataclass(frozen=True, kw_only=True)
class GemmKeys:
    kind: Literal["gemms"]
    path: str
    order: Order | None = None

    def load(self, seq_len: int | None) -> Loaded:
        """The first product's rows stand for the tokens of a step."""
        path = Path(self.path)
        shapes = read_gemms(path, self.order)
        return Loaded(GemmList(name=path.stem, shapes=shapes), shapes[0][0], (path,))


READERS: dict[str, type] = {"hf": HfKeys, "torch": TorchKeys, "gemms": GemmKeys}
KINDS: dict[str, type] = {kind: workload_named(kind).MODEL for kind in WORKLOADS} | READERS
"""The keys of each ``model.kind``: a workload's own fields, unless it is read from somewhere."""
if TYPE_CHECKING:
    ModelKeys = Model | HfKeys | TorchKeys | GemmKeys
else:
    ModelKeys = Annotated[reduce(or_, KINDS.values()), Discriminator("kind")]


def with_absolute_paths(section: dict[str, Any]) -> dict[str, Any]:
    """Return the ``model.`` keys with each local file by its whole path. A Hub name is no file."""
    path, factory = section.get("path"), section.get("factory")
    if isinstance(path, str):
        is_hub_name = re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", path) and not path.endswith(".json")
        if section["kind"] != "hf" or not is_hub_name or Path(path).exists():
            section = section | {"path": str(Path(path).expanduser().absolute())}
    if isinstance(factory, str) and ".py:" in factory:
        section = section | {"factory": str(Path(factory).expanduser().absolute())}
    return section
