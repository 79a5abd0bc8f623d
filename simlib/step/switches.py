"""What ``tp_overlap``, ``deepep`` and ``ep_overlap`` hide and hold, beyond their layers' own operations."""

from simlib.spec.arrays import Floats
from simlib.spec.job import Job
from simlib.spec.slots import expert_nodes
from simlib.spec.transformer import Transformer
from simlib.step.cost import COLUMN
from simlib.workloads.layer import ACTIVATION_BYTES


def all_to_all_share(job: Job) -> float:
    """Return how much still shows of the experts' all-to-alls that kernels could cover.

    ``ep_overlap`` pairs one micro-batch's forward pass with another's backward pass. The passes that fill and
    drain the pipeline, those of pp micro-batches, have no partner. DeepEP's kernels also hold their SMs for
    as long as they run, and the kernels beside them lose at least that share of the device.
    """
    if not job.ep_overlap:
        return 1.0
    framework = job.framework
    held = min(1.0, job.deepep * framework.switches.deepep_sms / job.hardware.compute_units)
    paired = max(0.0, 1 - job.parallelism.pp / job.microbatches)
    return 1 - paired * (1 - max(held, framework.time.expert_overlap_exposed_share))


def add_switch_workspace(job: Job, virtual_stages: Floats) -> None:
    """Add what the switches hold to the workspace in ``virtual_stages`` [virtual stage, COLUMN].

    Under ``ep_overlap`` a stage warms up with one more forward pass of a virtual stage. Without a pipeline
    the backward pass frees layers as fast as the forward pass fills them, so only one layer more is held.
    """
    layout, model = job.parallelism, job.model
    if not isinstance(model, Transformer):
        return
    if buffer_bytes := _buffer_bytes(job, model):
        virtual_stages[:, COLUMN.workspace_bytes] += buffer_bytes
        virtual_stages[:, COLUMN.closing_bytes] += buffer_bytes / layout.vpp  # a stage adds up its chunks'
    if job.ep_overlap and model.experts and job.microbatches > layout.pp:
        share = 1 if layout.pp > 1 else 1 / model.layers
        virtual_stages[:, COLUMN.workspace_bytes] += share * virtual_stages[:, COLUMN.saved_bytes]


def _buffer_bytes(job: Job, model: Transformer) -> float:
    """Return the buffers that other ranks write into, which last for the whole run.

    Each of ``tp_overlap``'s holds a gathered activation. DeepEP has a channel for every two SMs, and each
    channel has a queue for every rank of the node, and one each way for every node.
    """
    layout, costs, elements = job.parallelism, job.framework.switches, 0.0
    if job.tp_overlap and layout.sequence_parallel:
        tokens = layout.micro_batch * job.train.seq_len // layout.kp1
        elements += costs.tp_overlap_buffers * tokens * model.hidden
    if job.deepep and layout.ep > 1:
        nodes = expert_nodes(job)
        queued = layout.ep // nodes * costs.deepep_node_queue_tokens
        queued += (nodes > 1) * 2 * nodes * costs.deepep_network_queue_tokens
        elements += costs.deepep_sms / 2 * queued * model.routed_dim
    return elements * ACTIVATION_BYTES
