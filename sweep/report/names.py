"""What jobs and layouts are called, and what each word of a layout's name means."""

from functools import lru_cache

from simlib.spec.job import Job
from simlib.spec.parallelism import KNOBS, Parallelism

DEGREES = "Under the usual split, kp1 is context parallelism and kp2 tensor parallelism."
_DEFAULT_LAYOUT = Parallelism()
_SHORT_PARTS = {"optimizer": "opt", "optimizer_state": "state", "activations": "act"}


def job_title(job: Job) -> str:
    return f"{job.model.name} on {job.devices} × {job.hardware.name}"


def job_details(job: Job) -> str:
    """Return what a job's title leaves out: its batch, its number format and its framework."""
    train = job.train
    batch = f"batch {train.global_batch:,}" + f" × {train.seq_len:,} {job.model.unit}" * (train.seq_len > 1)
    return ", ".join([*[batch] * (not job.model.has_own_batch), train.dtype, job.framework.name])


def layout_name(layout: Parallelism) -> str:
    """Return a short name, which leaves out most knobs that are at their default.

    >>> layout_name(Parallelism.filled(kp1=2, kp2=8, pp=4, vpp=5, zero=1, recompute="selective"))
    'tp8-cp2-pp4-vpp5-mb1-z1-selective'
    >>> layout_name(Parallelism.filled(split="CR", kp1=2, kp2=4))
    'kp1_2-kp2_4-pp1-mb1-z0'
    >>> layout_name(Parallelism.filled(zero=3, shard_group=8, offload="optimizer+weights"))
    'tp1-pp1-mb1-z3-shard8-offload_opt+weights'
    """
    return "-".join(word for word, _ in layout_words(layout).values())


@lru_cache(maxsize=1024)
def layout_words(layout: Parallelism) -> dict[str, tuple[str, str]]:
    """Return the words of a layout's name, each with its meaning, under the first knob that it stands for."""
    p, is_rc = layout, layout.split == "RC"
    offloaded = "+".join(_SHORT_PARTS.get(part, part) for part in p.offload.split("+"))
    first_layers = f" of each virtual stage's first {p.recompute_layers} layers" * bool(p.recompute_layers)
    words = {
        "kp2 split": (
            True,
            f"tp{p.kp2}" if is_rc else f"kp1_{p.kp1}-kp2_{p.kp2}",
            f"tensor parallel {p.kp2}" if is_rc else f"2-D tensor parallel {p.kp1} × {p.kp2}",
        ),
        "kp1": (is_rc and p.kp1 > 1, f"cp{p.kp1}", f"context parallel {p.kp1}"),
        "cp_algo ulysses_degree": (
            is_rc and p.kp1 > 1 and p.cp_algo != "ring",
            f"{p.cp_algo}{p.ulysses_degree or ''}",
            "Ulysses" + f" within groups of {p.ulysses_degree or 'a node'}" * (p.cp_algo == "hybrid"),
        ),
        "pp stages": (True, f"pp{p.pp}", f"pipeline parallel {p.pp}"),  # the stages are too long for a name
        "vpp": (p.vpp > 1, f"vpp{p.vpp}", f"{p.vpp} virtual stages on each device"),
        "schedule": (p.schedule not in ("1f1b", "interleaved"), p.schedule, f"the {p.schedule} schedule"),
        "ep": (p.ep > 1, f"ep{p.ep}", f"expert parallel {p.ep}"),
        "etp": (p.etp > 1, f"etp{p.etp}", f"expert tensor parallel {p.etp}"),
        "placement": (p.placement != "contiguous", p.placement, f"{p.placement} placement of experts"),
        "redundant_experts": (
            p.redundant_experts > 0,
            f"spare{p.redundant_experts}",
            f"{p.redundant_experts} redundant experts",
        ),
        "embedding lookahead": (
            p.embedding == "cache",
            f"cache{p.lookahead}",
            f"an embedding cache that looks {p.lookahead} batches ahead",
        ),
        "example_routing": (p.example_routing == "optimized", "routed", "examples routed to cached rows"),
        "micro_batch": (True, f"mb{p.micro_batch}", f"micro-batch {p.micro_batch}"),
        "zero": (True, f"z{p.zero}", f"ZeRO stage {p.zero}" if p.zero else "no ZeRO"),
        "shard_group": (
            p.shard_group is not None,
            f"shard{p.shard_group}",
            f"shard groups of {p.shard_group}",
        ),
        "sequence_parallel": (
            is_rc and p.kp2 > 1 and not p.sequence_parallel,
            "nosp",
            "no sequence parallelism",
        ),
        "recompute recompute_layers": (
            p.recompute != "none",
            f"{p.recompute}{p.recompute_layers or ''}",
            f"{p.recompute} recomputation{first_layers}",
        ),
        "offload": (p.offload != "none", f"offload_{offloaded}", f"offload of {p.offload}"),
        "tp_overlap": (bool(p.tp_overlap), "tp_overlap", "overlapped tensor-parallel traffic"),
        "deepep": (bool(p.deepep), "deepep", "DeepEP"),
        "ep_overlap": (bool(p.ep_overlap), "ep_overlap", "overlapped expert traffic"),
    }
    worded = " ".join(words).split()
    for knob in (knob for knob in KNOBS if knob not in worded):  # a new knob goes by its own name
        value = getattr(p, knob)
        words[knob] = value != getattr(_DEFAULT_LAYOUT, knob), f"{knob}_{value}", f"{knob}={value}"
    return {knobs.split()[0]: (word, meaning) for knobs, (shown, word, meaning) in words.items() if shown}


def knob_value(knob: str, value: object) -> object:
    """Return a knob's value, with a word for None. That stands for all layers, or all replicas."""
    if value is None:
        return "all" if knob in ("recompute_layers", "shard_group") else "none"
    return value
