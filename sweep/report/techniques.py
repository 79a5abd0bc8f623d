"""What a result says beside its layout: how the model is trained, and how it uses hosts and racks."""

from simlib.spec.switches import install_note
from sweep.report.records import Entry


def notes_of(entry: Entry) -> list[str]:
    """Return a sentence for each technique in use. A plain job has none."""
    return [*training_notes(entry), *filter(None, [_host_note(entry), rack_note(entry), switch_note(entry)])]


def switch_note(entry: Entry) -> str | None:
    """Say what must be installed for the switches that a layout uses."""
    return install_note(entry.job.framework.launch.trainer, entry.result.switches) if entry.job else None


def training_notes(entry: Entry) -> list[str]:
    """Return a sentence each for adapters, an optimizer other than Adam, and packed documents."""
    if entry.job is None:
        return []
    train, result, notes = entry.job.train, entry.result, []
    if train.lora_rank and result.trainable_params and result.params:
        targets = "attention" if train.lora_targets == "attention" else "attention and the MLPs"
        notes.append(
            f"LoRA of rank {train.lora_rank} on {targets} trains {result.trainable_params:,} parameters "
            f"({result.trainable_params / result.params:.2%}). The frozen weights are in {train.base_dtype}."
        )
    if train.optimizer != "adam":
        notes.append(f"The optimizer is {train.optimizer}.")
    if train.document_len:
        notes.append(f"Attention stays within packed documents of about {train.document_len:,} tokens.")
    return notes


def _host_note(entry: Entry) -> str | None:
    result = entry.result
    if not result.host_memory_gib or entry.job is None:
        return None
    return (
        f"offload={result.parallelism.offload} takes {result.host_memory_gib:,.1f} GiB "
        f"of a node's {entry.job.hardware.host_memory_gib:,.0f} GiB of host memory."
    )


def rack_note(entry: Entry) -> str | None:
    """Say what a job on several racks must ask of the scheduler, and what that leaves idle."""
    nodes, idle = entry.result.segment_nodes, entry.result.idle_rack_devices
    if not nodes or nodes == 1 or entry.job is None:
        return None
    rack = entry.job.hardware.devices_per_supernode
    left = f", which leaves {idle} of a rack's {rack} devices idle" if idle else ""
    return f"The job lies on racks in segments of {nodes} nodes (Slurm's --segment={nodes}){left}."
