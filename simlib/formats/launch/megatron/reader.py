"""A job's keys from the flags of a Megatron or MindSpeed run. An absent flag has Megatron's default."""

import re
from pathlib import Path
from typing import Any

from simlib.formats.launch.megatron import flag_names as table
from simlib.formats.launch.megatron.args import Flags, holds_flags, parse_flags
from simlib.formats.launch.megatron.flag_kinds import COSTLY, HARMLESS
from simlib.formats.launch.megatron.mixers import mixer_keys, mixer_warnings
from simlib.formats.launch.megatron.patterns import hybrid_pattern, marked_layers
from simlib.formats.launch.megatron.routing import read_routing
from simlib.formats.launch.megatron.stages import empty_layers, stage_keys
from simlib.formats.launch.megatron.techniques import technique_keys
from simlib.formats.launch.trainer import Reader, Reading
from simlib.spec.errors import InputError
from simlib.spec.model import MAX_LAYERS

Keys = dict[str, Any]
"""Values by their dotted key."""

_REQUIRED = ("model.vocab", "train.seq_len", "train.global_batch")
"""What a launcher can work out, and we cannot. The user may give these as keys."""
_OTHER_MODELS = re.compile(r"bert|(?<![a-z])(t5|ict|retro|vision)(?![a-z])")


def _read(path: Path, text: str) -> Reading:
    flags = parse_flags(path, text)
    keys = common_keys(flags)
    if keys["parallelism.kp1"] > 1:
        is_sparse = "sparse_attention" in keys.get("model.mixers", ())
        gathers = is_sparse and flags.word("--cp-comm-type") in ("allgather", "all_gather")
        keys["parallelism.cp_algo"] = (
            "ring" if gathers else flags.choice("--cp-comm-type", table.CP_TYPES, "ring")
        )
    if keys.get("parallelism.cp_algo") == "hybrid":
        keys["parallelism.ulysses_degree"] = _ulysses_degree(flags, keys["parallelism.kp1"])
    return as_reading(flags, keys | _kernels(flags), packing="--dataloader-inter-document-masking")


def _ulysses_degree(flags: Flags, cp: int) -> int:
    name = "--hierarchical-context-parallel-sizes"
    sizes = re.fullmatch(r"\[?([0-9]{1,9}),? ([0-9]{1,9})\]?", flags.text(name) or "")
    if not sizes or int(sizes[1]) * int(sizes[2]) != cp:
        raise flags.error("--cp-comm-type", f"it needs {name} with two sizes whose product is {cp}")
    return int(sizes[1])


def as_reading(flags: Flags, keys: Keys, packing: str) -> Reading:
    """Return the keys, with those that the flags lack and warnings of the flags that may matter.

    ``packing`` is the trainer's flag that keeps attention within documents, whose length only the data knows.
    """
    wanted = {"train.document_len": f"has {packing}, but not the documents' mean length"}
    is_packed = flags.has(packing)
    return Reading(
        keys=keys,
        missing={key: table.COUNTS[key] for key in _REQUIRED if key not in keys},
        wanted=wanted if is_packed else {},
        warnings=mixer_warnings(flags, keys) + _unread_warnings(flags),
    )


def _unread_warnings(flags: Flags) -> tuple[str, ...]:
    """A log lists every default too, so a name there that we do not know is no news."""
    unread = flags.unread()
    costly = [name for name in unread if name in flags.left or COSTLY.fullmatch(name)]
    unknown = [name for name in unread if not (flags.is_log or name in costly or HARMLESS.fullmatch(name))]
    kinds = {"these change time or memory, but are not modelled": costly, "unknown, and ignored": unknown}
    return tuple(f"{flags.path}: {kind}: {' '.join(names)}" for kind, names in kinds.items() if names)


def _check_decoder(flags: Flags) -> None:
    """Other programs take the same flags, and build something else from them."""
    tokenizer = flags.given.get("--tokenizer-type")
    for sign in (flags.program, *(tokenizer.values if tokenizer else ())):
        if _OTHER_MODELS.search(sign.lower()):
            raise InputError(
                f"{flags.path}: {sign:.60} is not for a GPT-like decoder; give it as model=torch"
            )
    if flags.has("--model-provider"):
        raise flags.error(
            "--model-provider", "its code sets the model's shape, so give that with model= keys"
        )


def common_keys(flags: Flags) -> Keys:
    """Return all that the flags say, but for what Megatron and MindSpeed read differently.

    That is the context-parallel algorithm and the kernels. A switch that means nothing under this layout
    is left out.
    """
    _check_decoder(flags)
    keys = flags.counts(table.COUNTS)
    if flags.has("--language-model-type"):  # --seq-length is then that of the vision encoder
        keys |= flags.counts({"train.seq_len": "--decoder-seq-length"})
        flags.leave("--language-model-type")
    if (pattern := hybrid_pattern(flags)) and pattern.letters:
        keys["model.layers"] = len(pattern.letters)
    for key in ("model.layers", "model.hidden", "model.heads"):
        if key not in keys:
            raise InputError(f"{flags.path} has no {table.COUNTS[key]}: add it, or give the run's log")
    if keys["model.layers"] > MAX_LAYERS:
        raise flags.error("--num-layers", f"the limit is {MAX_LAYERS}")
    keys |= {key: flags.has(flag) == value for key, (flag, value) in table.SWITCHES.items()}
    keys |= _block(flags, keys) | _attention(flags) | _window(flags) | _degrees(flags)
    if flags.count("--num-experts"):
        keys |= _experts(flags, keys)
    keys |= mixer_keys(flags, keys)
    keys |= stage_keys(flags, keys["model.layers"], keys.get("parallelism.pp", 1))
    keys |= _recomputation(flags) | _precision(flags) | _data_parallel(flags)
    keys |= technique_keys(flags, keys)
    flags.accept("--use-mcore-models", "--use-fused-swiglu", "--ckpt-format", "--transformer-impl")
    return keys | _overlaps(flags, keys)


def _block(flags: Flags, keys: Keys) -> Keys:
    is_gated = keys["model.gated_mlp"] or flags.has("--geglu", "--quick-geglu", "--gelu-tanh")
    wide = 4 * keys["model.hidden"]
    usual = wide * 2 // 3 // 64 * 64 if is_gated else wide
    width = keys.get("model.ffn_hidden") or flags.count("--intermediate-size") or usual
    positions = flags.word("--position-embedding-type") or "learned_absolute"
    has_none = flags.has("--use-rotary-position-embeddings", "--no-position-embedding")
    is_learned = not has_none and positions == "learned_absolute"
    most_positions = flags.count("--max-position-embeddings", keys.get("train.seq_len", 0))
    vocab = flags.count("--padded-vocab-size")
    drops = [flags.number(flag, table.DROPOUT) > 0 for flag in ("--attention-dropout", "--hidden-dropout")]
    return ({"model.vocab": vocab} if vocab and "model.vocab" not in keys else {}) | {
        "model.name": re.sub(r"[^\w.-]", "_", flags.path.stem),
        "model.ffn_hidden": width,
        "model.gated_mlp": is_gated,
        "model.norm": flags.choice("--normalization", table.NORMS, "layer"),
        "model.qkv_bias": flags.has("--add-qkv-bias") or keys["model.linear_bias"],
        "model.learned_positions": most_positions if is_learned else 0,
        "model.dropout": any(drops),
        "model.post_norms": flags.has("--post-norm"),
    }


def _attention(flags: Flags) -> Keys:
    has_norms = flags.has("--qk-layernorm")
    keys: Keys = {"model.attention_sinks": flags.word("--softmax-type") == "learnable"}
    if flags.has("--multi-latent-attention", "--multi-head-latent-attention"):
        rope_dim = flags.count("--qk-pos-emb-head-dim", flags.count("--qk-rope-head-dim", 64))
        own_dim = flags.count("--qk-head-dim", flags.count("--qk-nope-head-dim", 128))
        keys |= {"model.latent_kv_rank": 32} | flags.counts(table.LATENT_COUNTS)
        return keys | {
            "model.head_dim": own_dim + rope_dim,
            "model.latent_rope_dim": rope_dim,
            "model.v_head_dim": flags.count("--v-head-dim", 128),
        }
    if flags.has("--attention-output-gate"):
        keys["model.attention_gate"] = True
    if is_weightless := flags.has("--qk-l2-norm"):
        keys["model.qk_norm_kind"] = "weightless"
    kv_heads = flags.count("--num-query-groups", 1) if flags.has("--group-query-attention") else None
    if flags.word("--attention-head-type") == "multiquery":  # in BigCode's and Alibaba's forks
        kv_heads = flags.count("--n-head-kv", 1)
    return keys | {
        "model.kv_heads": kv_heads,
        "model.head_dim": flags.count("--kv-channels") or None,
        "model.qk_norm": has_norms or is_weightless,
    }


def _window(flags: Flags) -> Keys:
    window, every = flags.count("--sliding-window"), 0
    if alternating := flags.count("--interleave-sliding-window"):
        window, every = alternating, 2
    if sides := flags.text("--window-size"):
        if not (found := re.fullmatch(r"\(?(\d{1,9}), *0\)?", sides)):
            raise flags.error("--window-size", "give the tokens before a query and 0, such as 4095,0")
        window, every = int(found[1]) + 1, flags.count("--window-attn-skip-freq")
    return {"model.sliding_window": window, "model.full_attention_every": every} if window else {}


def _degrees(flags: Flags) -> Keys:
    tp, cp = flags.count("--tensor-model-parallel-size", 1), flags.count("--context-parallel-size", 1)
    keys: Keys = {"parallelism.kp2": tp, "parallelism.kp1": cp}
    if flags.has("--tp-2d"):
        x, y = flags.count("--tp-x", 1), flags.count("--tp-y", 1)
        if x * y != tp or cp > 1:
            raise flags.error("--tp-2d", f"it needs --tp-x · --tp-y = {tp}, and is modelled without CP")
        flags.accept("--enable-backward-overlap-ag-with-matmul")
        keys = {"parallelism.split": "CR", "parallelism.kp2": x, "parallelism.kp1": y}
    flags.accept("--context-parallel-algo", "--cp-comm-type", "--use-cp-send-recv-overlap")
    flags.accept("--kv-head-repeat-before-uly-alltoall")
    launched = (
        _launched(flags, "--nnodes", 1) * _launched(flags, "--nproc-per-node", 0)  # torchrun
        or _launched(flags, "--worker-num", 0)  # msrun
        or _launched(flags, "--num-nodes", int("--hostfile" not in flags.given))
        * _launched(flags, "--num-gpus", 0)
    )
    devices = flags.count("--world-size", launched)
    return keys | ({"devices": devices} if devices else {})


def _launched(flags: Flags, name: str, default: int) -> int:
    """Return one of a launcher's counts; 0 if only the launch settles it: ``gpu``, ``1:4``, a variable."""
    flags.accept(name)
    if name not in flags.given:
        return default
    fixed = re.fullmatch(r"([0-9]{1,9})(?::\1)?", " ".join(flags.given[name].values[:1]))
    return int(fixed[1]) if fixed else 0


def _experts(flags: Flags, keys: Keys) -> Keys:
    found: Keys = {"model.top_k": 2, "parallelism.etp": keys["parallelism.kp2"]}
    found |= flags.counts(table.EXPERT_COUNTS)
    if flags.has("--moe-tp-extend-ep"):
        found["parallelism.ep"] = found.get("parallelism.ep", 1) * keys["parallelism.kp2"]
        found["parallelism.etp"] = 1
    if flags.has("--moe-intermediate-size"):
        found["model.expert_ffn_hidden"] = flags.count("--moe-intermediate-size")
    width = found.get("model.expert_ffn_hidden") or keys["model.ffn_hidden"]
    found |= _shared_experts(flags, width) | _expert_layers(flags, keys["model.layers"])
    flags.accept("--moe-grouped-gemm", "--moe-router-pre-softmax", "--moe-router-dtype")
    dispatcher = flags.word("--moe-token-dispatcher-type")
    if dispatcher == "allgather":
        flags.leave("--moe-token-dispatcher-type")
    backend = flags.word("--moe-flex-dispatcher-backend") or "deepep"
    found |= read_routing(flags)
    return found | {
        "model.expert_groups": flags.count("--moe-router-num-groups", 1),
        "model.groups_per_token": flags.count("--moe-router-group-topk") or None,
        "framework.deepep": flags.has("--moe-enable-deepep") or (dispatcher, backend) == ("flex", "deepep"),
        "framework.ep_overlap": flags.has("--overlap-moe-expert-parallel-comm", "--moe-fb-overlap"),
    }


def _shared_experts(flags: Flags, routed_width: int) -> Keys:
    """The flag gives their whole width. Unless that is a multiple of a routed expert's, it is one expert."""
    width = flags.count("--moe-shared-expert-intermediate-size")
    count, rest = divmod(width, routed_width or 1)
    found: Keys = {"model.shared_experts": 1 if rest else count or flags.count("--n-shared-experts")}
    if rest:
        found["model.shared_expert_ffn_hidden"] = width
    if flags.has("--moe-shared-expert-gate", "--shared-expert-gate") and found["model.shared_experts"]:
        found["model.shared_expert_gate"] = True
    return found


def _expert_layers(flags: Flags, layers: int) -> Keys:
    """Read n for every n-th layer from the first, or a list such as [0]*3+[1]*58, where 1 has experts."""
    name, first = "--moe-layer-freq", "--first-k-dense-replace"
    text = flags.text(name) or "1"
    every = 0 if "[" in text else 1 if text == "-1" else flags.count(name, 1)
    dense = flags.count(first) if every and flags.text(first) != "-1" else 0
    dense -= sum(index < dense for index in empty_layers(flags))
    if every == 1:
        return {"model.dense_layers": dense}
    marks = (
        [n >= dense and n % every == 0 for n in range(layers)]
        if every
        else marked_layers(flags, name, layers)
    )
    if marks == sorted(marks):
        return {"model.dense_layers": marks.count(False)}
    return {"model.feed_forwards": ["experts" if mark else "dense" for mark in marks]}


def _recomputation(flags: Flags) -> Keys:
    modes = {"full": "full", "selective": "selective"}
    default = "selective" if flags.has("--recompute-activations") else "none"
    method, count = "--recompute-method", "--recompute-num-layers"
    if flags.has("--activations-checkpoint-method"):  # Megatron 2's names
        method, count = "--activations-checkpoint-method", "--activations-checkpoint-num-layers"
        default = "full"
    if flags.has("--checkpoint-activations"):  # the oldest name
        default = "full"
        if flags.count("--checkpoint-num-layers", 1) > 1:
            flags.leave("--checkpoint-num-layers")
    mode = flags.choice("--recompute-granularity", modes, default)
    if mode == "full":
        layers = flags.count(count, 1)
        if flags.choice(method, {False: "uniform", True: "block"}, False):
            return {"parallelism.recompute": mode, "parallelism.recompute_layers": layers} if layers else {}
        if layers > 1:
            flags.leave(count)
        return {"parallelism.recompute": mode}
    named = (flags.words("--recompute-modules") or ["core_attn"]) if mode == "selective" else []
    modules = [module for module, word in table.MODULES.items() if word in named]
    if len(modules) < len(set(named)):
        flags.leave("--recompute-modules")
    modules += ["norm"] * flags.has("--recompute-norm")
    modules += ["activation", "expert_activation"] * flags.has("--recompute-activation-function")
    return {"parallelism.recompute": "selective", "framework.selective": modules} if modules else {}


def _precision(flags: Flags) -> Keys:
    is_fp16, is_bf16 = flags.has("--fp16"), flags.has("--bf16")
    if is_fp16 == is_bf16:
        raise InputError(f"{flags.path} needs one of --bf16 and --fp16: training in fp32 is not modelled")
    is_wide = flags.has("--accumulate-allreduce-grads-in-fp32") or (is_bf16 and not flags.is_log)
    size = 4 if is_wide and not flags.has("--grad-reduce-in-bf16") else 2
    flags.accept("--fp8-recipe")
    is_fp8 = flags.has("--fp8-format", "--fp8-hybrid", "--fp8-e4m3")
    return ({"framework.memory.fp8_weights": flags.has("--fp8-param-gather")} if is_fp8 else {}) | {
        "train.dtype": "fp8" if is_fp8 else "fp16" if is_fp16 else "bf16",
        "framework.gradient_bytes": size,
        "framework.reduce_bytes": size,
    }


def _data_parallel(flags: Flags) -> Keys:
    # Under Muon, a log has the second flag in place of the first.
    zero = int(flags.has("--use-distributed-optimizer", "--use-layer-wise-distributed-optimizer"))
    if flags.has("--use-torch-fsdp2"):
        return {"parallelism.zero": 3}
    if not flags.has("--use-megatron-fsdp", "--use-custom-fsdp"):
        return {"parallelism.zero": zero}
    keys = {"parallelism.zero": flags.choice("--data-parallel-sharding-strategy", table.SHARDING, 3)}
    for key, flag in (("gradient_bytes", "main-grads"), ("pass_reduce_bytes", "grad-comm")):
        if (dtype := flags.word(f"--megatron-fsdp-{flag}-dtype")) not in (None, "auto"):
            keys[f"framework.{key}"] = 4 if dtype == "fp32" else 2
    return keys


def _overlaps(flags: Flags, keys: Keys) -> Keys:
    reduces, gathers = flags.has("--overlap-grad-reduce"), flags.has("--overlap-param-gather")
    found = {"framework.tp_overlap": flags.has("--tp-comm-overlap", "--use-ascend-coc", "--use-ascend-mc2")}
    if keys["parallelism.schedule"] != "dualpipe_v":
        found["framework.dp_overlap"] = reduces
    if reduces and keys["parallelism.zero"]:
        found["framework.gather_overlap"] = gathers
    # Without virtual stages, a log says that the overlap is off whatever the flags were.
    if flags.has("--no-overlap-p2p-communication") and not (flags.is_log and keys["parallelism.vpp"] == 1):
        found["framework.p2p_overlap"] = False
    return found


def _kernels(flags: Flags) -> Keys:
    is_flash, is_local = flags.has("--use-flash-attn"), flags.word("--transformer-impl") == "local"
    backend = (flags.word("--attention-backend") or "").removeprefix("attnbackend.")
    is_unfused = backend in ("unfused", "local") or (is_local and not is_flash)
    return {"framework.flash_attention": not is_unfused} if is_unfused or is_flash else {}


# It names no framework: Megatron's flags also run on Ascend, where the hardware's default is MindSpeed.
READER = Reader(
    reads="a Megatron script, list of flags or log with its argument block",
    recognise=holds_flags,
    read=_read,
    presets={"model": "transformer"},
)
