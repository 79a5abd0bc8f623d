"""Which trainer a framework of release 0.1.0 stands for. Its files have no ``framework.launch.trainer``."""

from sweep.config.tree import Tree

_TELLTALE_RULES: dict[str, Tree] = {
    "megatron": {"schedules": ["1f1b", "interleaved"], "ulysses_copies_kv": False},
    "mindspeed": {"schedules": ["1f1b", "interleaved", "dualpipe_v"], "cr_overlap": False},
    "torchtitan": {
        "schedules": ["1f1b", "interleaved", "gpipe", "zb_v", "dualpipe_v"],
        "paired_shards": True,
    },
}
"""Launch rules that only one preset of that release had. They do not follow today's presets."""


def name_trainer(sections: Tree) -> None:
    """Add ``framework.launch.trainer`` to a preset's or a job file's sections, if they lack it.

    A calibrated framework has a name of its own, but a copy of the launch rules of the preset that it was
    fitted from, so those tell its trainer.
    """
    framework = sections.get("framework")
    rules = framework.get("launch") if isinstance(framework, dict) else None
    if isinstance(rules, dict) and "trainer" not in rules:
        matches = (name for name, telltale in _TELLTALE_RULES.items() if telltale.items() <= rules.items())
        rules["trainer"] = next(matches, None)
