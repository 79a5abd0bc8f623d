"""The kinds of mixer by name. A mixer is the part of a layer that lets tokens see each other."""

from abc import ABC, abstractmethod
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from simlib.spec.errors import InputError, nearest_name
from simlib.spec.job import Job
from simlib.spec.model import Fault

if TYPE_CHECKING:
    from simlib.spec.transformer import Transformer

MIXERS = {
    "attention": "simlib.workloads.mixers.attention:FullAttention",
    "sliding_attention": "simlib.workloads.mixers.attention:SlidingAttention",
    "chunked_attention": "simlib.workloads.mixers.chunked_attention:ChunkedAttention",
    "sparse_attention": "simlib.workloads.mixers.sparse_attention:SparseAttention",
    "gated_delta_net": "simlib.workloads.mixers.gated_delta_net:GatedDeltaNet",
    "mamba2": "simlib.workloads.mixers.mamba2:Mamba2",
}
"""Each is imported when a model first uses it. A layer whose mixer is ``none`` has only its feed-forward."""
MEASURED_MIXERS = ("attention", "sliding_attention")
"""Those whose kernels the measured runs cover."""


class Mixer(ABC):
    """One kind of mixer, which checks and lowers itself."""

    has_kv_heads = True
    """Whether it reads ``model.kv_heads``, so that the launch rules about those apply to it."""

    def check(self, model: "Transformer") -> None:  # noqa: B027 (a mixer may have nothing to check)
        """Raise ``InputError`` if the model's sizes make no such mixer."""

    def shape_fault(self, model: "Transformer", job: Job) -> Fault | None:
        """Check that kp1 and kp2 divide what they split."""
        return None

    def batch_fault(self, model: "Transformer", job: Job) -> Fault | None:
        """Check the knobs of the batch level, such as ``cp_algo``."""
        return None

    @abstractmethod
    def layer(self, model: "Transformer", split: Any) -> Any:
        """Return one device's ``Layer`` under a ``Split``, without the norm and the residual add."""

    def overcounted_flops(self, model: "Transformer", split: Any) -> float:
        """Return by how much three times its unsplit forward pass overstates the FLOPs of training it."""
        return 0.0


@cache
def mixer_named(name: str) -> Mixer:
    if name not in MIXERS:
        raise InputError(f"model.mixers: {name:.80} is unknown; {nearest_name(name, [*MIXERS, 'none'])}")
    mixer: Mixer = resolve_name(MIXERS[name])()
    return mixer
