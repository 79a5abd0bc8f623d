"""Each product of a GEMM list, with the times and the collectives of its three passes."""

from collections.abc import Iterator

from simlib.spec.job import Job
from simlib.spec.operations import Collective, Exchange, Operation, Overlap
from simlib.step.blocks import blocks_of
from simlib.step.plan import kind_costs
from simlib.step.pricer import PART
from simlib.step.prices import layer_passes_s
from simlib.step.routing import block_imbalance
from simlib.workloads.gemms import GemmList

PASSES = ("forward", "input_grad", "weight_grad")


def gemm_rows(job: Job, model: GemmList) -> list[dict[str, object]]:
    """``comm_s`` is what a pass's collectives add to it. Sizes are those of the whole buffer."""
    blocks = blocks_of(job, ends_together=True)
    costs = kind_costs(job, blocks, "none", block_imbalance(job))
    syncs_s = (costs.step_reduce_s + costs.pass_reduce_s)[1:-1].tolist()
    rows = []
    for (m, n, k), (layer,), sync_s in zip(model.shapes, blocks.lowered.body, syncs_s, strict=True):
        row: dict[str, object] = {"m": m, "n": n, "k": k}
        for name, parts_s in zip(PASSES, layer_passes_s(blocks.pricer, layer).tolist(), strict=False):
            collectives = list(_collectives(getattr(layer, name)))
            row[f"{name}_gemm_s"] = parts_s[PART.compute_s]
            row[f"{name}_comm_s"] = sum(parts_s[PART.compute_s + 1 : PART.issue_s])
            row[f"{name}_collectives"] = "+".join(collective.kind for collective in collectives)
            row[f"{name}_bytes"] = round(sum(collective.size_bytes for collective in collectives))
        sync_bytes = round(layer.params) * job.framework.reduce_bytes if sync_s else 0
        rows.append(row | {"gradient_sync_s": sync_s, "gradient_sync_bytes": sync_bytes})
    return rows


def _collectives(operations: tuple[Operation, ...]) -> Iterator[Collective]:
    for operation in operations:
        if isinstance(operation, Overlap):
            yield from _collectives(operation.exchanges)
        elif isinstance(operation, Exchange):
            yield operation.collective
