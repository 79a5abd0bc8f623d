"""What a framework of release 0.1.0 lacks, and what it has that is no longer read."""

import warnings

from sweep.config.presets import SHIPPED
from sweep.config.tree import Tree
from sweep.config.yaml_file import read_yaml

_TELLTALE_RULES: dict[str, Tree] = {
    "megatron": {"schedules": ["1f1b", "interleaved"], "ulysses_copies_kv": False},
    "mindspeed": {"schedules": ["1f1b", "interleaved", "dualpipe_v"], "cr_overlap": False},
    "torchtitan": {"schedules": ["1f1b", "interleaved", "gpipe", "zb_v", "dualpipe_v"]},
    "megatron_legacy": {"schedules": ["1f1b", "interleaved"], "interleaved_pair": False},
    "megatron_deepspeed": {"schedules": ["1f1b"]},
    "nanotron": {"schedules": ["1f1b", "gpipe"]},
    "fsdp": {"schedules": []},
}
"""Launch rules that only one preset of that release had. They do not follow today's presets."""
_RETIRED_MEMORY = ("saved_factor", "unfused_norm_bytes", "logit_bytes", "weight_buffer_bytes")


def complete_framework(sections: Tree) -> None:
    """Add the trainer and the counted memory of its stack to a preset's or a job file's old framework.

    A calibrated framework has a name of its own, but a copy of the launch rules of the preset that it was
    fitted from, so those tell its stack.
    """
    framework = sections.get("framework")
    if not isinstance(framework, dict) or not isinstance(rules := framework.get("launch"), dict):
        return
    memory = framework.get("memory")
    lacks_counts = isinstance(memory, dict) and "keeps" not in memory
    if "trainer" in rules and not lacks_counts:
        return
    matches = (name for name, telltale in _TELLTALE_RULES.items() if telltale.items() <= rules.items())
    stack = rules.get("trainer") or next(matches, "generic")
    rules.setdefault("trainer", stack if stack in ("megatron", "mindspeed", "torchtitan") else None)
    if lacks_counts:
        for name in (stack, "_shared"):
            if (path := SHIPPED / "framework" / f"{name}.yaml").is_file():
                framework["memory"] = read_yaml(path).get("memory", {}) | framework["memory"]


def warn_of_retired(sections: Tree) -> None:
    """Warn once of all the fitted constants that counted memory has replaced."""
    framework = sections.get("framework")
    memory = framework.get("memory") if isinstance(framework, dict) else None
    if isinstance(memory, dict) and (
        given := [key for key in _RETIRED_MEMORY if memory.get(key) is not None]
    ):
        warnings.warn(
            f"memory is now counted, which ignores framework.memory.{', '.join(given)}: "
            "to fit it to your own peaks, run calibrate",
            stacklevel=1,
        )
