"""One rank's training step under FSDP2, on fake tensors and a fake process group, beside our prediction."""

import weakref
from collections import Counter
from itertools import count
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import DTensor
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import CheckpointPolicy, create_selective_checkpoint_contexts

from benchmarks.fake_step.model import Adapted, Block, Embedding, Head, Llama
from simlib.spec.fields import GIB
from simlib.spec.operations import Exchange, Overlap
from simlib.step.plan import Plan
from simlib.techniques.block import Buckets

KINDS = {"allgather": "all_gather", "reducescatter": "reduce_scatter", "allreduce": "all_reduce"}
LOSS_SUMS = "all_reduce", "tensor"


class Step(NamedTuple):
    peak_gib: float
    collectives: Counter
    """How many there are of each (kind, bytes)."""


class Meter(TorchDispatchMode):
    """Finds the peak of all live storages' bytes, and counts the collectives."""

    def __init__(self):
        super().__init__()
        self.storages, self.peak_bytes, self.collectives = weakref.WeakValueDictionary(), 0, Counter()

    def hold(self, tensors):
        known = len(self.storages)
        self.storages.update({id(storage): storage for storage in (t.untyped_storage() for t in tensors)})
        if len(self.storages) > known:  # FSDP resizes storages, so each one's size is read afresh
            self.peak_bytes = max(self.peak_bytes, sum(each.nbytes() for each in self.storages.values()))

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if DTensor in types:
            return NotImplemented
        name = operator.__name__.replace("_", "")
        result = args[0] if name.startswith("waittensor") else operator(*args, **(kwargs or {}))
        self.hold(_tensors(result))
        for kind in (kind for word, kind in KINDS.items() if word in name and "c10d" in operator.namespace):
            self.collectives[kind, max(each.nbytes for each in _tensors((args, result)))] += 1
        return result


def _tensors(tree):
    return [each for each in tree_leaves(tree) if isinstance(each, torch.Tensor)]


def traced_step(job):
    """Run a dense job's step as its first rank. Adam is taken to be fused, so it needs only its moments."""
    dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=job.devices)
    try:
        shards = job.parallelism.shard_group or job.dp
        shape = job.dp // shards, shards, job.parallelism.kp2
        mesh = init_device_mesh("cpu", shape, mesh_dim_names=("copies", "shards", "tensor"))
        meshes = mesh["copies", "shards"] if shards < job.dp else mesh["shards"], mesh["tensor"]
        with FakeTensorMode(allow_non_fake_inputs=True):
            return _run(job, _sharded_model(job, *meshes))
    finally:
        dist.destroy_process_group()


def _run(job, model):
    shards = [(each.to_local(), each.requires_grad) for each in model.parameters()]
    moments = [torch.empty_like(shard) for shard, is_trained in shards for _ in range(2 * is_trained)]
    with Meter() as meter:
        meter.hold([*(shard for shard, _ in shards), *moments])
        for index in range(job.microbatches):
            model.set_requires_all_reduce(index == job.microbatches - 1)
            model(torch.zeros(job.parallelism.micro_batch * job.train.seq_len, dtype=torch.long)).backward()
    return Step(meter.peak_bytes / GIB, meter.collectives)


def _sharded_model(job, data_mesh, tensor_mesh):
    rank, policy = job.train.lora_rank, MixedPrecisionPolicy(torch.bfloat16, torch.float32)

    def sharded(module, is_frozen=bool(rank), reshards=True):
        module = module.bfloat16().requires_grad_(False) if is_frozen else module
        return fully_shard(module, mesh=data_mesh, mp_policy=policy, reshard_after_forward=reshards)

    def layer():
        block = Block(job.model, tensor_mesh, job.train.seq_len)
        frozen = sharded(_recomputed(block, job.parallelism.recompute))
        return sharded(Adapted(frozen, block.matrices, rank), False) if rank else frozen

    embedding, head = (
        Embedding(job.model, tensor_mesh),
        Head(job.model, tensor_mesh, job.framework.chunked_loss),
    )
    layers = [layer() for _ in range(job.model.layers)]
    return sharded(Llama(sharded(embedding), layers, sharded(head, reshards=False)), is_frozen=False)


def _recomputed(block, mode):
    """Selective recomputation is torchtitan's: keep attention, the scatters and every second product."""
    if mode == "none":
        return block

    def selective():
        products = {False: count(), True: count()}

        def policy(context, operator, *args, **kwargs):
            name = operator.__name__
            keeps = next(products[context.is_recompute]) % 2 == 0 if name == "mm.default" else False
            keeps = keeps or "flash_attention" in name or "reduce_scatter" in name
            return CheckpointPolicy.MUST_SAVE if keeps else CheckpointPolicy.PREFER_RECOMPUTE

        return create_selective_checkpoint_contexts(policy)

    options = {"context_fn": selective} if mode == "selective" else {}
    return checkpoint_wrapper(block, preserve_rng_state=False, early_stop=False, **options)


def head_regathers(job):
    """Return the gathers that we charge and torchtitan spares, by keeping the head whole between passes."""
    *_, head = Plan(job).blocks.priced(job, "none").blocks
    gathers = [each.collective for state in head.states for each in state.forward_gather]
    return Counter((kind, round(size_bytes)) for kind, size_bytes in job.microbatches * gathers)


def predicted_step(job):
    """Return our peak and collectives, less the loss's sums. A block's buckets count as one collective."""
    plan, collectives = Plan(job), Counter()
    blocks = plan.blocks.priced(job, job.parallelism.recompute).blocks
    for block, repeats in zip(blocks, plan.blocks.pattern.counts, strict=True):
        each_pass = [
            operation
            for layer in block.layers
            for operation in layer.forward + layer.recompute + layer.input_grad + layer.weight_grad
        ]
        each_pass += [
            each
            for state in block.states
            for each in state.forward_gather + state.backward_gather + state.pass_reduce
        ]
        once = [each for state in block.states for each in state.step_reduce + state.step_gather]
        for operation in job.microbatches * each_pass + once:
            operation = operation.bucket(operation.params) if isinstance(operation, Buckets) else operation
            for each in operation.exchanges if isinstance(operation, Overlap) else (operation,):
                if isinstance(each, Exchange) and (each.collective.kind, each.group.name) != LOSS_SUMS:
                    collectives[each.collective.kind, round(each.collective.size_bytes)] += repeats
    return Step(plan.peak_memory_gib, collectives)
