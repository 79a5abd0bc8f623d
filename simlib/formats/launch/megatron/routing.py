"""The flags that say how tokens are spread over the experts, for Megatron and MindSpeed."""

from collections.abc import Iterator
from typing import Any

from simlib.formats.launch.megatron.args import Flags
from simlib.spec.job import Job
from simlib.spec.transformer import Transformer

FORCED = {"megatron": "--moe-router-force-load-balancing", "mindspeed": "--fix-router"}
BIAS = "--moe-router-enable-expert-bias"
CAPACITY, PADDED = "--moe-expert-capacity-factor", "--moe-pad-expert-input-to-capacity"


def read_routing(flags: Flags) -> dict[str, Any]:
    """Return the keys that the flags set. A router with a bias counts as that, whatever loss it also has."""
    flags.accept("--moe-aux-loss-coeff", "--moe-router-score-function", "--moe-router-bias-update-rate")
    if flags.word("--moe-router-load-balancing-type") == "none" and not flags.has(BIAS, *FORCED.values()):
        flags.leave("--moe-router-load-balancing-type")
    keys: dict[str, Any] = {"model.balancing": "bias" if flags.has(BIAS) else "aux_loss"}
    if flags.has(*FORCED.values()):
        keys["routing.balancing"] = "forced"
    if (capacity := flags.number(CAPACITY, 0.0)) > 0:  # a negative one means none
        keys |= {"routing.capacity_factor": capacity, "routing.padded": flags.has(PADDED)}
    return keys


def routing_flags(job: Job, model: Transformer, trainer: str) -> Iterator[tuple[Any, ...]]:
    routing = job.routing
    has_bias = routing.balancing == "bias" or (routing.balancing != "aux_loss" and model.balancing == "bias")
    if has_bias:
        yield (BIAS,)
    if has_bias or model.router_score == "sigmoid":  # the bias needs it
        yield "--moe-router-score-function", "sigmoid"
    elif model.top_k == 1 or model.router_normalized is False:  # a softmax over one score has no gradient
        yield ("--moe-router-pre-softmax",)
    if model.router_scale not in (None, 1):
        yield "--moe-router-topk-scaling-factor", model.router_scale
    if model.router_loss_coeff:
        yield "--moe-aux-loss-coeff", model.router_loss_coeff
        if model.router_loss_by_sequence:
            yield "--moe-router-load-balancing-type", "seq_aux_loss"
    if routing.balancing == "forced":
        yield (FORCED[trainer],)
    if routing.capacity_factor:
        yield CAPACITY, routing.capacity_factor
    if routing.padded:
        yield (PADDED,)
