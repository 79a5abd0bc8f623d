"""The framework's switches that a layout may override, and where a search tries each of them.

A search turns one on only where it has an effect, and where the trainer and the chip have it. The launch
rules then judge it like any other knob.
"""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from simlib.spec.trainers import trainer_module

if TYPE_CHECKING:
    from simlib.spec.job import Job

SWITCHES = ("tp_overlap", "deepep", "ep_overlap")
DEEPEP_NODE = 8
"""DeepEP's kernels take each eight consecutive ranks for one node."""
DEEPEP_RANKS = (2, 4, 8, 16, 32, 64, 128)
"""The group sizes for which all its releases have a configuration."""
_TO_INSTALL = {
    ("megatron", "tp_overlap"): "Transformer Engine 1.9 or later",
    ("megatron", "deepep"): "DeepEP (between nodes, with NVSHMEM over RDMA)",
    ("megatron", "ep_overlap"): "PyTorch 2.6 or later",
    ("torchtitan", "deepep"): "DeepEP 2.0 or later",
}


def chosen_switches(job: "Job") -> tuple[str, ...]:
    """Return the switches that a search chooses: those that nothing holds, and that the trainer can set."""
    trainer = job.framework.launch.trainer
    if not trainer or job.model.kind != "transformer":
        return ()
    return _settable(trainer_module(trainer), job.free_switches)


@cache
def _settable(module: str | None, free: frozenset[str]) -> tuple[str, ...]:
    target = import_module(module).TRAINER.target if module else None
    return tuple(name for name in SWITCHES if name in free and target and name in target.switches)


def _values(job: "Job", name: str, is_possible: bool) -> tuple[bool | None, ...]:
    if name not in chosen_switches(job):
        return (None,)
    return (False, True) if is_possible else (False,)


def tp_overlaps(job: "Job") -> tuple[bool | None, ...]:
    """The ranks write into each other's memory, so they must all reach each other without a NIC."""
    layout, hardware = job.parallelism, job.hardware
    is_possible = (
        layout.sequence_parallel
        and hardware.chip in job.framework.switches.tp_overlap_chips
        and hardware.intra_node_topology != "pcie"
        and hardware.devices_per_node % layout.kp2 == 0
    )
    return _values(job, "tp_overlap", is_possible)


def deepeps(job: "Job") -> tuple[bool | None, ...]:
    """DeepEP needs consecutive ranks on NVLink: within one node, or in whole nodes of eight."""
    layout, hardware = job.parallelism, job.hardware
    is_possible = (
        layout.ep in DEEPEP_RANKS
        and layout.etp == 1
        and hardware.chip in job.framework.switches.deepep_chips
        and hardware.intra_node_topology != "pcie"
        and (
            hardware.devices_per_supernode == DEEPEP_NODE
            or (layout.ep <= DEEPEP_NODE and hardware.devices_per_node % layout.ep == 0)
        )
    )
    return _values(job, "deepep", is_possible)


def ep_overlaps(job: "Job") -> tuple[bool | None, ...]:
    """Experts that are split by width also gather and scatter, which no trainer is known to overlap."""
    return _values(job, "ep_overlap", job.parallelism.ep > 1 and job.parallelism.etp == 1)


def placement_changes_layers(job: "Job") -> bool:
    """Say whether DeepEP may run. Only then does it matter that a group of experts stays on its nodes."""
    may_run = job.deepep or (job.parallelism.etp == 1 and "deepep" in job.free_switches)
    return may_run and job.model.experts > 0 and job.model.expert_groups > 1


def switches_in_effect(job: "Job") -> tuple[str, ...]:
    """Return the switches that are on, and that have traffic to act on under the job's layout."""
    layout = job.parallelism
    acts = {
        "tp_overlap": job.tp_overlap and (layout.sequence_parallel or layout.split == "CR"),
        "deepep": job.deepep and layout.ep > 1,
        "ep_overlap": job.ep_overlap and layout.ep * layout.etp > 1,
    }
    return tuple(name for name in SWITCHES if acts[name])


def install_note(trainer: str | None, switches: tuple[str, ...]) -> str | None:
    """Say what must be installed beside a trainer for some switches, if anything."""
    needs = [
        f"{_TO_INSTALL[key]} for {name}" for name in switches if (key := (trainer or "", name)) in _TO_INSTALL
    ]
    return f"Install {'; '.join(needs)}." if needs else None
