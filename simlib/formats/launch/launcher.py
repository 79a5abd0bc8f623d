"""What every export target is made of, and the shell script that starts a trainer."""

import shlex
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import MISSING, dataclass, fields, replace
from math import gcd
from typing import Any

from simlib.spec.errors import InputError
from simlib.spec.framework import Module
from simlib.spec.job import Job
from simlib.spec.offload import parts_of
from simlib.spec.racks import racks_of
from simlib.spec.switches import install_note, switches_in_effect
from simlib.spec.transformer import NUMERICS, Transformer

SCRIPT = "launch.sh"
CLASSIC_SETTINGS = (
    *("dtype", "split", "kp1", "kp2", "pp", "vpp", "schedule", "stages", "micro_batch", "sequence_parallel"),
    *("cp_algo", "zero", "recompute", "recompute_layers", "ep", "etp", "placement"),
)
"""The fields of ``Train`` and knobs that every trainer writes, or rules out in its launch rules."""


@dataclass(frozen=True)
class Export:
    files: Mapping[str, str | bytes]
    """Each file's content by its name."""
    args: tuple[str, ...] | None = None
    """The trainer's flags, where it takes the job as flags."""
    unshown: Collection[str] = ()
    """The files that say nothing of the layout, and so are written but not printed."""

    @property
    def text(self) -> str:
        return "\n".join(str(text) for name, text in self.files.items() if name not in self.unshown)


@dataclass(frozen=True, kw_only=True)
class Target:
    """How ``export`` writes a job for one program."""

    version: str
    """The release or commit whose source the files follow."""
    write: Callable[[Job], Export]
    """Takes a valid job whose ``stages`` is a list. Raises ``InputError`` for what it cannot express."""
    framework: str | None = None
    """The preset whose launch rules hold, if the target is a trainer."""
    switches: Collection[str] = ()
    """The fields of ``Framework`` that ``write`` sets. The others must be as in that preset."""
    files: Collection[str] = ()
    """The files that a trainer's ``write`` may return beside its script. A search checks for them first."""


def transformer_of(job: Job, expressible: Collection[str]) -> Transformer:
    """Return the job's model, unless it leaves the default of a field that is not listed."""
    model = job.model
    if not isinstance(model, Transformer):
        raise InputError(f"model={model.kind}: only a transformer has launch flags")
    if model.attention_bias == model.linear_bias:  # a Hugging Face config spells out what None means
        model = replace(model, attention_bias=None)
    _check_defaults("model", model, ("name", "balancing", *NUMERICS, *expressible), {})  # no weight changes
    if 0 < model.learned_positions < job.train.seq_len:
        raise InputError(f"train.seq_len exceeds model.learned_positions={model.learned_positions}")
    return model


def check_settings(job: Job, expressible: Collection[str], mends: Mapping[str, str]) -> None:
    """Refuse a job that leaves the default of a field of ``Train``, or of a knob, that is not listed.

    So a new field is refused until a writer takes it up. ``mends`` says what to do instead, by field.
    """
    _check_defaults("train", job.train, expressible, mends)
    _check_defaults("parallelism", job.parallelism, expressible, mends)


def _check_defaults(group: str, values: Any, expressible: Collection[str], mends: Mapping[str, str]) -> None:
    for field in fields(values):
        value = getattr(values, field.name)
        if field.default not in (MISSING, value) and field.name not in expressible:
            mend = f"; {mends[field.name]}" if field.name in mends else ""
            raise InputError(f"it has no setting for {group}.{field.name}={str(value).lower()}{mend}")


def shard_copies(job: Job) -> int:
    """Return how many groups of replicas each hold a copy of the sharded state."""
    layout = job.parallelism
    replicas = job.dp * (layout.kp1 if layout.split == "RC" else 1)
    return replicas // (layout.shard_group or replicas)


def recomputed_modules(job: Job, model: Transformer) -> list[Module]:
    """Return the modules of this model that are recomputed, if the job's recomputation is selective."""
    if job.parallelism.recompute != "selective":
        return []
    is_absent = {
        "attention": job.framework.flash_attention,
        "activation": model.moe_layers == model.layers and not model.shared_experts,
        "expert_activation": not model.experts,
        "experts": not model.experts,
        "latent": not model.latent_kv_rank,
        "gated_norm": "gated_delta_net" not in model.mixer_names,
    }
    return [module for module in job.framework.selective if not is_absent.get(module)]


def virtual_stage_layers(job: Job) -> tuple[int, ...]:
    """Return the number of layers in each of the pp·vpp virtual stages, in the model's order."""
    stages = job.parallelism.stages
    assert not isinstance(stages, str), "a target takes the layout of a Result"
    return stages


def heading(job: Job, version: str) -> str:
    """Return the comment that opens a file. A name cannot end it."""
    title = f"{job.model.name} on {job.devices} x {job.hardware.name}"
    return f"# For {version}: {''.join(char if char.isprintable() else ' ' for char in title)}."


def script(
    job: Job,
    version: str,
    setup: Iterable[str],
    trainer: Iterable[Sequence[str]],
    rest: str,
    beside: Collection[str] = (),
) -> str:
    """Return a script that starts ``trainer``, a list of lines of words. ``rest`` is left to the user.

    A word in ``beside`` names a file next to the script. A trainer that is among those needs no checkout.
    """

    def quoted(words: Sequence[str]) -> str:
        return " ".join(f'"$here/{word}"' if word in beside else shlex.quote(word) for word in words)

    place = "" if beside else ", in the trainer's checkout,"
    per_node = gcd(job.devices, job.hardware.devices_per_node)
    torchrun = f"exec torchrun --nnodes {job.devices // per_node} --nproc-per-node {per_node}"
    install = install_note(job.framework.launch.trainer, switches_in_effect(job))
    lines = [
        "#!/usr/bin/env bash",
        heading(job, version),
        f"# Run it on each node{place} with PET_NODE_RANK and PET_MASTER_ADDR set.",
        f"# Its arguments go to the trainer: add {rest}.",
        *[f"# {install}"] * bool(install),
        *_segment_note(job, job.devices // per_node),
        *['here=$(dirname "$0")'] * bool(beside),
        *_host_threads(job, per_node),
        *setup,
        " \\\n  ".join([torchrun, *map(quoted, trainer), '"$@"']),
    ]
    return "\n".join(lines) + "\n"


def _segment_note(job: Job, nodes: int) -> list[str]:
    """Return the comment that says which nodes the scheduler must keep in one rack."""
    segment = racks.segment_nodes if (racks := racks_of(job)) else nodes
    if job.hardware.nodes_per_supernode == 1 or segment == 1:
        return []
    return [f"# The prediction has each run of {segment} nodes in one rack: give Slurm --segment={segment}."]


def _host_threads(job: Job, per_node: int) -> list[str]:
    """Return the lines that give each rank its share of the cores, if the optimizer runs on them."""
    if "optimizer" not in parts_of(job.parallelism.offload):
        return []
    return [
        "# The optimizer runs on the host, where torchrun would leave each rank one thread.",
        f"export OMP_NUM_THREADS=${{OMP_NUM_THREADS:-$((($(nproc) + {per_node - 1}) / {per_node}))}}",
    ]
