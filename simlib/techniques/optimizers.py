"""Optimizers other than mixed-precision Adam, as changes to its state and its update."""

from dataclasses import replace
from functools import lru_cache

from simlib.spec.fields import DTYPE_BYTES
from simlib.spec.job import Job, Optimizer
from simlib.spec.operations import Collective, Exchange, Gemm
from simlib.techniques.block import Block, ModelState
from simlib.workloads.layer import Matrix

MOMENT_BYTES = DTYPE_BYTES["fp32"]
NEWTON_SCHULZ_STEPS = 5  # Muon's default (arXiv 2502.16982)


def apply(block: Block, job: Job) -> Block:
    optimizer = job.train.optimizer
    if optimizer == "adam":
        return block
    matrices = tuple(each for layer in block.layers for each in layer.matrices if each.role != "other")
    return block._replace(states=tuple(_state(state, optimizer, matrices) for state in block.states))


@lru_cache(maxsize=16384)
def _state(state: ModelState, optimizer: Optimizer, matrices: tuple[Matrix, ...]) -> ModelState:
    if not state.parameters.trained:
        return state
    if optimizer == "adam_bf16":  # two 16-bit moments, and no master weight
        return _holding(state, state.owned_params * 2 * DTYPE_BYTES["bf16"])
    if optimizer == "adam_8bit":
        moment_bytes = state.owned_params * 2
        return _holding(state, max(moment_bytes, state.optimizer_bytes - (MOMENT_BYTES - 1) * moment_bytes))
    return _muon(state, [each for each in matrices if each.replicas == state.parameters.replicas])


def _holding(state: ModelState, optimizer_bytes: float) -> ModelState:
    """Return a state with a smaller optimizer. The update reads and writes each byte that is gone no more."""
    moved_bytes = max(2 * optimizer_bytes, state.update_bytes - 2 * (state.optimizer_bytes - optimizer_bytes))
    return replace(state, optimizer_bytes=optimizer_bytes, update_bytes=moved_bytes)


def _muon(state: ModelState, matrices: list[Matrix]) -> ModelState:
    """Muon keeps one moment for each matrix, and orthogonalises it. All other parameters keep Adam.

    That needs a whole matrix, or the whole of a tensor-parallel rank's piece. So the ranks that shard the
    optimizer share the matrices out, send each one's moment to its rank, and get the update back.
    """
    shards = state.shards
    owned_params = sum(each.params for each in matrices) / shards.size
    if not owned_params:
        return state
    kernels: list[Gemm] = []
    for matrix in matrices:
        (short, long), batch = sorted((matrix.product.k, matrix.product.n)), matrix.product.batch
        for sizes in ((short, short, long), (short, short, short), (short, long, short)):
            kernels += [Gemm(*sizes, batch=batch)] * NEWTON_SCHULZ_STEPS
    regroup = Exchange(Collective("all_to_all", owned_params * DTYPE_BYTES["bf16"]), shards)
    lighter = _holding(state, max(state.owned_params, state.optimizer_bytes - owned_params * MOMENT_BYTES))
    return replace(
        lighter, shared_update=tuple(kernels), update_traffic=(regroup, regroup) * (shards.size > 1)
    )
