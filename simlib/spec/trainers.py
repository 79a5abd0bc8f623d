"""The trainers by name. A trainer is a training program whose files we read or write."""

from simlib.spec.errors import InputError, nearest_name

TRAINERS = {
    "megatron": "simlib.formats.launch.megatron",
    "megatron_deepspeed": "simlib.formats.launch.megatron.deepspeed",
    "mindspeed": "simlib.formats.launch.mindspeed",
    "torchtitan": "simlib.formats.launch.torchtitan",
    "transformers": "simlib.formats.launch.hugging_face.transformers",
    "deepspeed": "simlib.formats.launch.hugging_face.deepspeed",
    "nemo": "simlib.formats.launch.nemo",
}
"""The module that holds each one's ``TRAINER``. It is imported on first use, and must not import numba.

A file is shown to the last trainer first, so list a trainer after the one whose files it extends.
"""


def trainer_module(name: str) -> str:
    """Return the name of a trainer's module, or refuse a trainer that is not registered."""
    if name not in TRAINERS:
        raise InputError(f"framework.launch.trainer={name:.80} is unknown; {nearest_name(name, TRAINERS)}")
    return TRAINERS[name]
