"""The shapes of torchtitan's own models, which its TOML files give by name and flavor only."""

from typing import Any

_SIZES = ("layers", "hidden", "ffn_hidden", "heads", "kv_heads")


def _shape(*sizes: int, **rest: Any) -> dict[str, Any]:
    return dict(zip(_SIZES, sizes, strict=True)) | rest


_LLAMA = {"vocab": 128256}
_QWEN = {"vocab": 151936, "head_dim": 128, "qk_norm": True}
_TIED_QWEN = _QWEN | {"tied_embeddings": True}
_QWEN_MOE = _QWEN | {"experts": 128, "top_k": 8}
_LATENT = {"latent_kv_rank": 512, "latent_rope_dim": 64, "head_dim": 192, "v_head_dim": 128}
_V2 = _LATENT | {"vocab": 102400, "top_k": 6, "shared_experts": 2, "dense_layers": 1}
_V3 = _LATENT | {"vocab": 129280, "top_k": 8, "shared_experts": 1, "dense_layers": 3}
_GROUPED = {"latent_q_rank": 1536, "expert_groups": 8}

FLAVORS: dict[str, dict[str, dict[str, Any]]] = {
    "llama3": {
        "8B": _shape(32, 4096, 14336, 32, 8, **_LLAMA),
        "70B": _shape(80, 8192, 28672, 64, 8, **_LLAMA),
        "405B": _shape(126, 16384, 53248, 128, 8, **_LLAMA),
    },
    "qwen3": {
        "0.6B": _shape(28, 1024, 3072, 16, 8, **_TIED_QWEN),
        "1.7B": _shape(28, 2048, 6144, 16, 8, **_TIED_QWEN),
        "4B": _shape(36, 2560, 9728, 32, 8, **_TIED_QWEN),
        "8B": _shape(36, 4096, 12288, 32, 8, **_QWEN),
        "14B": _shape(40, 5120, 17408, 40, 8, **_QWEN),
        "32B": _shape(64, 5120, 25600, 64, 8, **_QWEN),
        "30B-A3B": _shape(48, 2048, 768, 32, 4, **_QWEN_MOE),
        "235B-A22B": _shape(94, 4096, 1536, 64, 4, **_QWEN_MOE),
    },
    "deepseek_v3": {
        "16B": _shape(27, 2048, 10944, 16, 16, **_V2, experts=64, expert_ffn_hidden=1408),
        "236B": _shape(
            60,
            5120,
            12288,
            128,
            128,
            **_V2,
            **_GROUPED,
            experts=160,
            expert_ffn_hidden=1536,
            groups_per_token=3,
        ),
        "671B": _shape(
            61,
            7168,
            18432,
            128,
            128,
            **_V3,
            **_GROUPED,
            experts=256,
            expert_ffn_hidden=2048,
            groups_per_token=4,
        ),
    },
}
"""The fields of ``Transformer``, by ``model.name`` and ``model.flavor``."""
