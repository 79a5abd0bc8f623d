"""Attention proper, between a mixer's projections, over a sequence that kp1 ranks share."""

from dataclasses import replace
from math import ceil
from typing import NamedTuple

from simlib.spec.context_parallel import ulysses_degree
from simlib.spec.job import Job
from simlib.spec.model import Fault
from simlib.spec.operations import Attention, Gemm, Kernel, Overlap, Stream
from simlib.workloads.layer import ACTIVATION_BYTES, Layer, Saved
from simlib.workloads.split import Split, exchange


class Heads(NamedTuple):
    """The attention heads on one device: how many there are for queries and for keys, and their sizes."""

    query: int
    kv: int
    qk_dim: int
    v_dim: int
    window: int | None = None
    """How many earlier keys a query sees; None for all."""
    dropout: bool = False

    @property
    def kv_width(self) -> int:
        """The elements of one token's keys and values."""
        return self.kv * (self.qk_dim + self.v_dim)


def context_fault(job: Job, heads: int) -> Fault | None:
    """Check that a ring can split the sequence, and that Ulysses can split the model's heads."""
    layout, seq_len, degree = job.parallelism, job.train.seq_len, ulysses_degree(job)
    kp1, kp2 = layout.kp1, layout.kp2
    if kp1 > degree and seq_len % (2 * kp1):
        return Fault(f"2·kp1 = {2 * kp1} does not divide seq_len={seq_len}, as a ring needs", ("kp1",))
    if heads % (degree * kp2):
        knob = "ulysses_degree" if layout.ulysses_degree else "kp1"
        return Fault(
            f"{knob}·kp2 = {degree}·{kp2} does not divide the {heads} heads, as ulysses needs", (knob, "kp2")
        )
    return None


def attention_core(split: Split, heads: Heads) -> Layer:
    """Return attention over one tensor-parallel rank's heads, with the traffic of context parallelism.

    Ulysses (arXiv 2309.14509) trades the split of the sequence for one of the heads, by an all-to-all on each
    side. It does so within each group of adjacent ranks, and a ring runs across the groups (LoongTrain, arXiv
    2406.18485). Where a group has more ranks than kv heads, those are copied.
    """
    group = split.ulysses
    own = heads._replace(query=heads.query // group.size, kv=ceil(heads.kv / group.size))
    ring, score_bytes = _ring(split, own)
    output = split.tokens * heads.query * heads.v_dim
    qkv = split.tokens * (heads.query * heads.qk_dim + group.size * own.kv_width)
    before, after = exchange("all_to_all", qkv, group), exchange("all_to_all", output, group)
    regrouped = (Saved("attention output", output * ACTIVATION_BYTES),) if group.size > 1 else ()
    core = replace(
        ring,
        forward=before + ring.forward + after,
        input_grad=after + ring.input_grad + before,
        saved=regrouped,
    )
    if not score_bytes:  # flash attention keeps no scores, so recomputing it would free nothing
        return core
    return core.as_module("attention") + Layer(
        saved=(Saved("attention scores", score_bytes, ("attention",)),)
    )


def _ring(split: Split, heads: Heads) -> tuple[Layer, float]:
    """Return the steps of a ring (arXiv 2310.01889), and the bytes of scores that they save.

    Each step but one passes keys and values on beside its kernels: all of them, whatever the mask hides.
    """
    group, steps = split.ring, split.ring.size
    forward, backward, score_bytes = _step(split, heads, steps)
    if steps == 1:
        return Layer(forward, backward), score_bytes
    tokens = split.tokens * split.ulysses_degree
    kv = tokens * heads.kv_width
    merge = Stream(3 * tokens * heads.query * heads.v_dim * ACTIVATION_BYTES)
    # Under the causal mask, half of a rank's steps have only half of its queries.
    step_bytes = (kv + 0.75 * tokens * heads.query * heads.v_dim) * ACTIVATION_BYTES
    ring = Layer(
        (*forward, Overlap((*forward, merge), exchange("send_recv", kv, group), repeats=steps - 1)),
        (*backward, Overlap((*backward, merge), exchange("send_recv", 2 * kv, group), repeats=steps - 1)),
        scratch_bytes=step_bytes * (steps if "ring_steps" in split.framework.memory.keeps else 2),
    )
    return ring, steps * score_bytes


def _step(split: Split, heads: Heads, steps: int) -> tuple[tuple[Kernel, ...], tuple[Kernel, ...], float]:
    """Return the forward kernels, the backward kernels and the saved bytes of one of a ring's equal steps.

    The steps are equal because each packed document is dealt out over all ranks, as in Transformer Engine.
    Without flash attention the whole square of scores is computed and kept, whatever the mask: 2 bytes each
    for the softmax, and 3 more for dropout's mask and output (arXiv 2205.05198, section 4.1).
    """
    seq_len = split.seq_len // steps
    if split.framework.flash_attention:
        fused = Attention(
            split.micro_batch,
            seq_len,
            heads.query,
            heads.kv,
            heads.qk_dim,
            heads.v_dim,
            window=heads.window and ceil(heads.window / steps),
            document_len=split.document_len and ceil(split.document_len / steps),
        )
        return (fused,), (fused._replace(backward=True),), 0.0
    batch = split.micro_batch * heads.query
    scores = batch * seq_len**2
    to_scores = Gemm(seq_len, seq_len, heads.qk_dim, batch=batch)
    from_scores = Gemm(seq_len, heads.v_dim, seq_len, batch=batch)
    softmax = Stream(scores * split.framework.time.score_bytes, launches=2)
    forward = (to_scores, softmax, from_scores)
    backward = (to_scores, from_scores, Stream(1.5 * softmax.moved_bytes, 2), from_scores, from_scores)
    return forward, backward, scores * (5 if heads.dropout else 2)
