"""A mixture of experts, folded as in Megatron (arXiv 2504.14960).

The experts lie on a stage's devices by their own degrees, etp fastest and then ep, whatever kp1 and kp2 are.
"""

from dataclasses import replace
from functools import lru_cache
from math import ceil, comb
from typing import NamedTuple

from simlib.spec.fields import Dtype
from simlib.spec.framework import Framework
from simlib.spec.job import Job
from simlib.spec.operations import Collective, Exchange, Group, Operation, Overlap, Stream
from simlib.spec.slots import expert_nodes
from simlib.spec.transformer import Transformer
from simlib.workloads.layer import ACTIVATION_BYTES, Layer, Layers, ParameterGroup, Saved
from simlib.workloads.linear import linear_input, plain_linear
from simlib.workloads.mlp import activation, feed_forward
from simlib.workloads.residual import input_norm, residual_add, residual_bytes
from simlib.workloads.split import Split, exchange, pointwise

ROUTER_PASSES = 12  # over the scores: softmax, top-k, the balance loss, and counting each expert's tokens


class ExpertLayout(NamedTuple):
    """All that a layer of experts reads of how they lie on the devices."""

    ep: int = 1
    etp: int = 1
    redundant: int = 0
    nodes: int = 1
    """The number of nodes that one expert-parallel group spans."""
    groups_together: bool = True
    """Whether each group of experts stays on its own nodes, so that node-limited routing saves traffic."""
    deepep: bool = False

    @classmethod
    def of(cls, job: Job) -> "ExpertLayout":
        layout, nodes = job.parallelism, expert_nodes(job)
        scattered = layout.placement == "global" and job.deepep and job.model.expert_groups > 1
        return cls(layout.ep, layout.etp, layout.redundant_experts, nodes, not scattered, job.deepep)


def moe_layers(model: Transformer, split: Split, layout: ExpertLayout) -> Layers:
    """Return the work on a device's own tokens, that on its experts' weights, and that on routed tokens."""
    return _own_tokens(model, split), *_experts(
        model, split.framework, split.dtype, split.residual_tokens, layout
    )


@lru_cache(maxsize=4096)
def _own_tokens(model: Transformer, split: Split) -> Layer:
    """Return the norm, the router, sorting tokens by expert and back, the shared experts and the add.

    The shared experts' gate reads the router's input, and so counts as one more of its columns.
    """
    tokens, columns = split.residual_tokens, model.experts + model.shared_expert_gate
    router = plain_linear(split._replace(dtype="bf16"), tokens, model.hidden, columns, model.linear_bias)
    score_bytes = 4 * tokens * model.experts
    scores = pointwise(
        ROUTER_PASSES * score_bytes, split.framework.time.router_launches, Saved("router scores", score_bytes)
    )
    sort = (Stream(tokens * model.top_k * model.routed_dim * split.framework.time.shuffle_bytes, launches=2),)
    layer = input_norm(model, split) + router + scores + Layer(sort, sort) + residual_add(model, split)
    if latent := model.expert_latent_dim:
        layer += plain_linear(split, tokens, model.hidden, latent, model.linear_bias)
        layer += plain_linear(split, tokens, latent, model.hidden, model.linear_bias)
    if model.shared_expert_gate:
        output_bytes = residual_bytes(model, split)
        layer += pointwise(2 * output_bytes, 2, Saved("gate input", output_bytes))
    return layer + feed_forward(model, split, model.shared_ffn_hidden) if model.shared_experts else layer


@lru_cache(maxsize=16384)
def _experts(
    model: Transformer, framework: Framework, dtype: Dtype, tokens: int, layout: ExpertLayout
) -> Layers:
    """Return the experts at even load: dispatch, two grouped GEMMs, and combine.

    The etp ranks that share an expert gather their tokens, and reduce-scatter the results.
    """
    split, slots = Split(framework, dtype, seq_len=1), (model.experts + layout.redundant) // layout.ep
    rows, width = tokens * model.top_k * layout.etp, model.expert_width // layout.etp
    rows_each, bias = ceil(rows / slots), model.linear_bias
    up = plain_linear(
        split,
        rows_each,
        model.routed_dim,
        model.mlp_inputs * width,
        bias,
        batch=slots,
        parts=model.mlp_inputs,
    )
    down = plain_linear(split, rows_each, width, model.routed_dim, bias, batch=slots)
    output = linear_input(split, rows * width)._replace(freed_by=("expert_activation",))
    down = replace(
        down, saved=(output, Saved("padding", down.saved_bytes - output.size_bytes, input_of="other"))
    )
    mlp = (up + activation(model, split, rows * width, "expert_activation") + down).with_role("experts")

    sharing, travel = Group("expert", layout.etp), _all_to_all(model, tokens, layout)
    regroup = (
        (Stream(rows * model.routed_dim * framework.time.shuffle_bytes / 2),)
        if layout.ep * layout.etp > 1 < slots and not layout.deepep  # DeepEP sorts tokens only on arrival
        else ()
    )
    inward = (*travel, *exchange("all_gather", rows * model.routed_dim, sharing), *regroup)
    outward = (*regroup, *exchange("reduce_scatter", rows * model.routed_dim, sharing), *travel)
    # The backward pass has the outputs' gradients twice: in the tokens' order, and in the experts'.
    elements = tokens * model.top_k * model.routed_dim
    outputs = Saved("expert outputs", elements * framework.memory.expert_output_bytes)
    gradient_bytes = (1 + layout.etp) * elements * ACTIVATION_BYTES
    combine = Layer(outward, inward, saved=(outputs,), scratch_bytes=gradient_bytes)
    routed = (Layer(inward, outward) + mlp + combine).as_module("experts").freed_by("experts")

    # Adding up gradients costs the same at any load. Copies swap theirs in pairs, once a step.
    accumulate = tuple(operation for operation in mlp.weight_grad if isinstance(operation, Stream))
    copied_bytes = min(slots, 2 * layout.redundant / layout.ep) * mlp.params / slots * framework.reduce_bytes
    copy_sync = Exchange(Collective("all_to_all", copied_bytes), Group("data", layout.ep, layout.etp))
    sync, largest = (copy_sync,) if copied_bytes else (), max(group.largest for group in mlp.parameters)
    copy_bytes = sum(group.copy_bytes for group in mlp.parameters)
    experts = ParameterGroup(mlp.params, largest, "expert", sync=sync, copy_bytes=copy_bytes)
    loop = Stream(0.0, slots * framework.time.expert_launches)
    weights = Layer((loop,), (loop, loop), weight_grad=accumulate, parameters=(experts,))
    products = tuple(operation for operation in mlp.weight_grad if operation not in accumulate)
    return weights, replace(routed, weight_grad=products, parameters=(), routed=True)


def _all_to_all(model: Transformer, tokens: int, layout: ExpertLayout) -> tuple[Operation, ...]:
    """Send a token once for each of its experts; or, with DeepEP, once to each node and on from there."""
    ep, nodes, elements = layout.ep, layout.nodes, tokens * model.routed_dim
    if not layout.deepep or ep == 1:
        return exchange("all_to_all", elements * model.top_k, Group("expert", ep, layout.etp))
    reach = _nodes_in_reach(model, nodes) if layout.groups_together else nodes
    in_node = ep // nodes
    between = exchange(
        "all_to_all", elements * _distinct(model.top_k, reach), Group("expert", nodes, in_node * layout.etp)
    )
    within = exchange(
        "all_to_all", elements * _distinct(model.top_k, reach * in_node), Group("expert", in_node, layout.etp)
    )
    return (Overlap((), between + within, abreast=True),)


def _nodes_in_reach(model: Transformer, nodes: int) -> float:
    """Return how many nodes hold the groups to which node-limited routing confines a token, on average."""
    groups, chosen = model.expert_groups, model.groups_per_token or model.expert_groups
    if nodes >= groups:
        return nodes * chosen / groups
    return nodes * (1 - comb(groups - ceil(groups / nodes), chosen) / comb(groups, chosen))


def _distinct(draws: int, places: float) -> float:
    """Return how many different places so many even, independent draws hit, on average."""
    return places * (1 - (1 - 1 / places) ** draws)
