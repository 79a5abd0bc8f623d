"""Which tensors of a checkpoint belong to which expert, and how a permutation moves them.

A MoE block is a module that has ``experts``. Every tensor in a block that is permuted must match one of the
patterns below, since one that was left behind would change the model's output without any error.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple

from simlib.formats.experts.checkpoint import CONFIG_FILE, Checkpoint, Edits, Tensor
from simlib.formats.experts.permutation import Permutation
from simlib.formats.text import whole_number
from simlib.spec.errors import InputError

_BLOCK = re.compile(r"(.*?\.)(?:experts\.|(?<=moe\.)input_linear\.)")
_LAYER = re.compile(r"(.*?)\.(\d{1,9})\.")
_PREDICTION = re.compile(r"mtp|nextn")

_ONE_EXPERT = re.compile(r"experts\.(0|[1-9]\d{0,8})\.(.+)")
_STACKED = re.compile(
    r"(experts\.(gate_up_proj|gate_proj|up_proj|down_proj)|input_linear|output_linear)"
    r"([._](weight|bias|blocks|scales|(weight_|input_|activation_)?scale(_inv|_2)?))?"
)
_ROUTER = r"(gate|router)(\.(layer|wg|gate))?"
_ROUTER_WEIGHT = re.compile(rf"{_ROUTER}\.weight")
_ROUTER_SCALE = re.compile(rf"{_ROUTER}\.(weight|input)_scale(_inv)?")
_ROUTER_BIAS = re.compile(rf"{_ROUTER}\.bias|((gate|router|moe_statics)\.)?(e_score_correction|expert)_bias")
_SHARED = re.compile(r"shared_(experts?|expert_gate|mlp)\..+")

_GROUP_KEYS = ("n_group", "num_expert_group")


class Block(NamedTuple):
    prefix: str
    """As in ``model.layers.3.mlp.``."""
    layer: int
    is_prediction: bool
    """Whether it is in a multi-token-prediction layer."""
    tensors: dict[str, Tensor]
    """By the rest of their names."""


class Plan(NamedTuple):
    edits: Edits
    permuted: list[str]
    """The blocks that the map has a row for."""
    unchanged: list[str]
    """The blocks of prediction layers that it has no row for."""
    moved_experts: int


def plan_permutation(checkpoint: Checkpoint, permutation: Permutation) -> Plan:
    """Return the edits that put each expert into its slot, or refuse. This reads and writes no file."""
    where, config = f"{checkpoint.folder / CONFIG_FILE}", checkpoint.config
    if isinstance(config.get("text_config"), dict):
        config = config | config["text_config"]
    layers = whole_number(config.get("num_hidden_layers"), f"{where}: num_hidden_layers", least=1)
    blocks = _blocks(checkpoint, layers)
    rows = _rows_of(blocks, permutation, layers)
    names: dict[str, str] = {}
    reordered: dict[str, list[int]] = {}
    moved = 0
    for block, row in zip(blocks, rows, strict=False):
        experts, order = _count_experts(block), permutation.rows[row]
        permutation.check_row(row, experts, _groups(config, experts, where))
        names |= _new_names(block, order)
        reordered |= {block.prefix + name: order for name in block.tensors if _has_rows(block, name, experts)}
        moved += sum(slot != expert for slot, expert in enumerate(order))
    modules = [block.prefix.removesuffix(".") for block in blocks]
    return Plan(Edits(names, reordered), modules[: len(rows)], modules[len(rows) :], moved)


def _blocks(checkpoint: Checkpoint, layers: int) -> list[Block]:
    """Return the MoE blocks in the model's order, with those of prediction layers last.

    DeepSeek and GLM number their prediction layers on from the last layer, and Qwen keeps them under ``mtp``.
    """
    prefixes = {found[1] for name in checkpoint.tensors if (found := _BLOCK.match(name))}
    blocks, stacks = {}, set()
    for prefix in sorted(prefixes):
        if not (found := _LAYER.match(prefix)):
            raise InputError(f"{checkpoint.folder}: the experts of {prefix[:-1]} are in no numbered layer")
        is_prediction = int(found[2]) >= layers or bool(_PREDICTION.search(prefix))
        blocks[prefix] = Block(prefix, int(found[2]), is_prediction, {})
        if not is_prediction:
            stacks.add(found[1])
    main = [block.layer for block in blocks.values() if not block.is_prediction]
    if not main:
        raise InputError(f"{checkpoint.folder} has no tensor under a module named experts: is it a MoE?")
    if len(stacks) > 1 or len(set(main)) < len(main):
        raise InputError(
            f"{checkpoint.folder} has several sets of MoE layers, under {' and '.join(sorted(stacks))}, and "
            "a map describes one: save the language model alone"
        )
    for name, tensor in checkpoint.tensors.items():
        for dot in re.finditer(r"\.", name):
            if block := blocks.get(name[: dot.end()]):
                block.tensors[name[dot.end() :]] = tensor
    return sorted(blocks.values(), key=lambda block: (block.is_prediction, block.layer))


def _rows_of(blocks: list[Block], permutation: Permutation, layers: int) -> list[int]:
    """Return the map's row for each block. The list ends early if the map leaves out prediction layers."""
    main = [block.layer for block in blocks if not block.is_prediction]
    count, mend = len(permutation.rows), "give a map that was made for this model"
    if not permutation.has_dense_rows:
        if count not in (len(main), len(blocks)):
            more = f" ({len(blocks)} with its prediction layers)" if len(blocks) > len(main) else ""
            raise InputError(
                f"{permutation.path} has {count} MoE layers, and the checkpoint has {len(main)}{more}: {mend}"
            )
        return list(range(count))
    if count != layers:
        raise InputError(
            f"{permutation.path} has {count} layers, and the checkpoint has {layers}, dense ones included: "
            f"{mend}, with first_layer={main[0]}"
        )
    for layer, row in enumerate(permutation.rows):
        if layer not in main and list(dict.fromkeys(row)) != sorted(set(row)):
            raise InputError(f"{permutation.path} moves experts in layer {layer}, which is dense: {mend}")
    return main


def _groups(config: Mapping[str, Any], experts: int, where: str) -> int:
    """Return the number of groups that limit the router's choice, which is 1 if a token may use them all."""
    key = next((key for key in _GROUP_KEYS if config.get(key)), None)
    if key is None or config.get("topk_group") == config[key]:
        return 1
    groups = whole_number(config[key], f"{where}: {key}", least=1)
    if experts % groups:
        raise InputError(f"{where}: {key}={groups} does not divide the router's {experts} experts; mend it")
    return groups


def _count_experts(block: Block) -> int:
    """Return the number of rows in the block's router."""
    routers = [tensor for name, tensor in block.tensors.items() if _ROUTER_WEIGHT.fullmatch(name)]
    if len(routers) != 1 or len(routers[0].shape) != 2:
        raise InputError(
            f"{block.prefix[:-1]} has no router that permute knows, such as one matrix gate.weight or "
            "router.weight: if the router is quantised, permute the checkpoint before quantising it"
        )
    experts = routers[0].shape[0]
    if routers[0].shape[1] == 1:  # bitsandbytes packs a whole matrix into one column
        raise InputError(f"{block.prefix[:-1]} has a packed router: permute the checkpoint before quantising")
    return experts


def _new_names(block: Block, order: list[int]) -> dict[str, str]:
    """Renumber the tensors that belong to one expert each.

    All must be stored alike, since a quantisation config that sets some experts apart names their numbers.
    """
    parts: dict[int, dict[str, tuple[str, tuple[int, ...]]]] = defaultdict(dict)
    for name, tensor in block.tensors.items():
        if found := _ONE_EXPERT.fullmatch(name):
            parts[int(found[1])][found[2]] = tensor.dtype, tensor.shape
    if not parts:
        return {}
    stem = f"{block.prefix}experts"
    if odd := parts.keys() ^ set(order):
        raise InputError(
            f"{stem}.{min(odd)} is {'there' if min(odd) in parts else 'missing'}, and the router has "
            f"{len(order)} experts: give a whole checkpoint"
        )
    for expert, own in parts.items():
        if unlike := own.items() ^ parts[0].items():
            raise InputError(
                f"{stem}.{expert} and {stem}.0 differ in {min(unlike)[0]}: experts can trade places only "
                "if all have the same tensors, dtypes and shapes"
            )
    return {
        f"{stem}.{expert}.{part}": f"{stem}.{slot}.{part}"
        for slot, expert in enumerate(order)
        for part in parts[expert]
    }


def _has_rows(block: Block, name: str, experts: int) -> bool:
    """Say whether a tensor has one row for each expert. Refuse one whose meaning is not known."""
    tensor = block.tensors[name]
    if _ONE_EXPERT.fullmatch(name) or _SHARED.fullmatch(name):
        return False
    if _ROUTER_BIAS.fullmatch(name):
        rows = prod(tensor.shape)  # ERNIE's has the shape [1, experts]
    elif any(pattern.fullmatch(name) for pattern in (_STACKED, _ROUTER_WEIGHT, _ROUTER_SCALE)):
        rows = prod(tensor.shape[:1])
    else:
        raise InputError(
            f"{block.prefix}{name} is in a MoE block, and permute does not know whether it depends on the "
            "experts' order: this model or quantisation needs a script of its own"
        )
    if rows == 1 and "scale" in name and (prod(tensor.shape) == 1 or _ROUTER_SCALE.fullmatch(name)):
        return False  # one scale serves all experts
    if rows != experts or tensor.size_bytes % experts:
        raise InputError(
            f"{block.prefix}{name} has the shape {list(tensor.shape)}, without a row for each of the "
            f"{experts} experts: if it is quantised, permute the checkpoint before quantising it"
        )
    return True
