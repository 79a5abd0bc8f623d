"""Each product of a GEMM list, with the times and the collectives of its three passes."""

from collections.abc import Iterator

from simlib.spec.job import Job
from simlib.spec.operations import Collective, Exchange, Operation, Overlap
from simlib.step.cells import PASS_REDUCE, STEP_REDUCE
from simlib.step.price import ISSUE, KERNELS, layer_price_s
from simlib.step.stack import stack_of, state_of
from simlib.workloads.gemms import GemmList

PASSES = ("forward", "input_grad", "weight_grad")


def gemm_rows(job: Job, model: GemmList) -> list[dict[str, object]]:
    """``comm_s`` is what a pass's collectives add to it. Sizes are those of the whole buffer."""
    stack = stack_of(job, ends_together=True)
    syncs_s = state_of(job, stack)[1:-1, [STEP_REDUCE, PASS_REDUCE]].sum(axis=1).tolist()
    rows = []
    for (m, n, k), ((layer,), _), sync_s in zip(model.shapes, stack.lowered.body, syncs_s, strict=True):
        row: dict[str, object] = {"m": m, "n": n, "k": k}
        for name, parts_s in zip(PASSES, layer_price_s(stack.pricer, layer).tolist(), strict=False):
            collectives = list(_collectives(getattr(layer, name)))
            row[f"{name}_gemm_s"], row[f"{name}_comm_s"] = parts_s[KERNELS], sum(parts_s[KERNELS + 1 : ISSUE])
            row[f"{name}_collectives"] = "+".join(collective.kind for collective in collectives)
            row[f"{name}_bytes"] = round(sum(collective.size_bytes for collective in collectives))
        sync_bytes = layer.params * job.framework.reduce_bytes if sync_s else 0
        rows.append(row | {"gradient_sync_s": sync_s, "gradient_sync_bytes": sync_bytes})
    return rows


def _collectives(operations: tuple[Operation, ...]) -> Iterator[Collective]:
    for operation in operations:
        if isinstance(operation, Overlap):
            yield from _collectives(operation.exchanges)
        elif isinstance(operation, Exchange):
            yield operation.collective
