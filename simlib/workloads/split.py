"""How a layer is split over kp1 x kp2 devices, and the small pieces that layers are made of."""

from math import ceil
from typing import NamedTuple

from simlib.spec.context_parallel import ulysses_degree
from simlib.spec.fields import Dtype
from simlib.spec.framework import Framework
from simlib.spec.job import Job
from simlib.spec.operations import (
    Collective,
    CollectiveKind,
    Exchange,
    Group,
    Kernel,
    Operation,
    Overlap,
    Stream,
)
from simlib.workloads.layer import ACTIVATION_BYTES, Layer, Saved

ALONE = Group("tensor", 1)


class Split(NamedTuple):
    """All that a dense layer reads of a job, apart from the model."""

    framework: Framework
    dtype: Dtype
    seq_len: int
    micro_batch: int = 1
    kp1: int = 1
    kp2: int = 1
    two_d: bool = False
    """Whether the split is CR, which is 2-D tensor parallelism."""
    sequence_parallel: bool = False
    ulysses_degree: int = 1
    """The ranks in each Ulysses group: 1 under a plain ring, and kp1 under plain Ulysses."""
    document_len: int | None = None
    tp_overlap: bool = False

    @classmethod
    def of(cls, job: Job) -> "Split":
        layout = job.parallelism
        two_d = layout.split == "CR"
        return cls(
            job.framework,
            job.train.dtype,
            job.train.seq_len,
            layout.micro_batch,
            layout.kp1,
            layout.kp2,
            two_d,
            two_d or layout.sequence_parallel,
            ulysses_degree(job),
            job.train.document_len,
            job.tp_overlap,
        )

    @property
    def tensor(self) -> Group:
        return Group("tensor", self.kp2)

    @property
    def context(self) -> Group:
        return Group("context", self.kp1, self.kp2)

    @property
    def ulysses(self) -> Group:
        return Group("context", self.ulysses_degree, self.kp2)

    @property
    def ring(self) -> Group:
        return Group("context", self.kp1 // self.ulysses_degree, self.kp2 * self.ulysses_degree)

    @property
    def tokens(self) -> int:
        """Tokens on a device between a layer's two matrices, where kp2 splits the width."""
        return self.micro_batch * self.seq_len // self.kp1

    @property
    def residual_tokens(self) -> int:
        """Tokens' worth of the whole residual stream on a device."""
        return ceil(self.tokens / self.kp2) if self.sequence_parallel else self.tokens


def exchange(kind: CollectiveKind, elements: float, group: Group) -> tuple[Exchange, ...]:
    """Return a collective of activations, or nothing on a group of one."""
    return (Exchange(Collective(kind, elements * ACTIVATION_BYTES), group),) if group.size > 1 else ()


def beside(kernel: Kernel, exchanges: tuple[Exchange, ...], pipelined: bool = False) -> tuple[Operation, ...]:
    """Return a kernel with the collectives, if there are any, that overlap it."""
    return (Overlap((kernel,), exchanges, pipelined),) if exchanges else (kernel,)


def pointwise(moved_bytes: float, launches: float = 1, saves: Saved | None = None) -> Layer:
    """Return memory-bound work. Its backward pass also reads gradients, and so moves twice as much."""
    forward, backward = Stream(moved_bytes, launches), Stream(2 * moved_bytes, launches)
    return Layer((forward,), (backward,), saved=(saves,) if saves else ())
