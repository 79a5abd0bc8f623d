"""What a device does: kernels, and collectives on groups of ranks.

These are named tuples because they are made and hashed in the simulator's inner loop.
"""

from itertools import compress
from math import prod
from typing import Literal, NamedTuple

from simlib.spec.fields import Dtype

CollectiveKind = Literal["all_reduce", "all_gather", "reduce_scatter", "all_to_all", "send_recv"]


class Gemm(NamedTuple):
    """``batch`` products ``C[m,n] = A[m,k] B[k,n]`` in one launch (a batched or grouped GEMM)."""

    m: int
    n: int
    k: int
    dtype: Dtype = "bf16"
    batch: int = 1


class Attention(NamedTuple):
    """One fused (flash) attention kernel, in 16 bits, over as many keys as queries."""

    batch: int
    seq_len: int
    heads: int
    kv_heads: int
    qk_dim: int
    v_dim: int
    causal: bool = True
    backward: bool = False
    window: int | None = None
    """How many earlier keys a query sees; None for all of them."""
    document_len: int | None = None
    """The length of the packed documents, between which attention is masked; None for one a sequence."""


class Stream(NamedTuple):
    """Memory-bound kernels that together read and write ``moved_bytes`` of device memory."""

    moved_bytes: float
    launches: float = 1


class Group(NamedTuple):
    """Groups of ``size`` ranks, ``stride`` apart, that all communicate at once.

    The slowest of them sets the time. Ranks fill a node before the next one begins.
    """

    name: str
    size: int
    stride: int = 1
    starts: range | None = None
    """The first rank of each group. None tiles the cluster with them, from rank 0."""


class Dimensions(NamedTuple):
    """Groups of the ranks that differ only along some dimensions of a network. The first varies fastest."""

    sizes: tuple[int, ...]
    involved: tuple[bool, ...]

    @property
    def size(self) -> int:
        return prod(compress(self.sizes, self.involved))


class Collective(NamedTuple):
    """A collective, sized as nccl-tests sizes it.

    ``size_bytes`` is one rank's buffer for an all-reduce, the whole output of an all-gather, the
    whole input of a reduce-scatter, and one rank's whole send buffer for an all-to-all. In a
    ``send_recv`` each member sends that much to the next, so a plain send is a group of two.
    """

    kind: CollectiveKind
    size_bytes: float


class Exchange(NamedTuple):
    """A collective on a group."""

    collective: Collective
    group: Group


Kernel = Gemm | Attention | Stream


class Overlap(NamedTuple):
    """Kernels, and exchanges that run beside them on another stream."""

    kernels: tuple[Kernel, ...]
    exchanges: tuple[Exchange, ...]
    pipelined: bool = False
    """One side needs the other's result, so they overlap only piece by piece."""
    repeats: int = 1
    abreast: bool = False
    """The exchanges use different links, and so also run beside each other."""
    background_s: float = 0.0
    """Work on embedding servers, their links or the host, which runs beside both."""


Operation = Kernel | Exchange | Overlap
