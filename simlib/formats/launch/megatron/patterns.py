"""The flags that say which layers are of which kind: frequencies, lists of ones and zeros, and letters."""

import re
from typing import NamedTuple

from simlib.formats.launch.megatron.args import Flags
from simlib.spec.model import MAX_LAYERS, Model
from simlib.spec.transformer import LayerKind, Transformer

LETTERS = {
    "M": LayerKind("mamba2", "none"),
    "G": LayerKind("gated_delta_net", "none"),
    "*": LayerKind("attention", "none"),
    "-": LayerKind("none", "dense"),
    "E": LayerKind("none", "experts"),
}
"""The layers of a hybrid stack, each of which is a mixer or a feed-forward part and never both."""

_LIST = re.compile(r"\[([01](?:,[01])*)\]")
_GROUP = re.compile(r"\(([ny+]*)\)(?:\*([0-9]{1,5}))?(?![*0-9])")
_MAX_NESTING = 8


class HybridPattern(NamedTuple):
    """The letters of each virtual stage, and of each multi-token-prediction layer."""

    stages: list[str]
    predictions: list[str]

    @property
    def letters(self) -> str:
        return "".join(self.stages)


def is_hybrid_stack(model: Model) -> bool:
    """Tell whether only the trainers' hybrid stack can build a model, and their GPT cannot."""
    return isinstance(model, Transformer) and (
        "mamba2" in model.mixer_names or "none" in model.mixers or "none" in model.feed_forwards
    )


def hybrid_pattern(flags: Flags) -> HybridPattern | None:
    """Read a pattern such as ``M-M*|M-M-/*E``. Without one, a Mamba spec builds only Mamba layers."""
    for name in ("--hybrid-layer-pattern", "--hybrid-override-pattern"):
        if text := flags.text(name):
            flags.accept("--hybrid-override-pattern", "--hybrid-attention-ratio", "--hybrid-mlp-ratio")
            main, *predictions = text.split("/")
            letters = main.replace("|", "")
            if not 0 < len(letters) <= MAX_LAYERS or set(letters + "".join(predictions)) - set(LETTERS):
                raise flags.error(name, f"only up to {MAX_LAYERS} layers of {' '.join(LETTERS)} are modelled")
            return HybridPattern(main.split("|"), predictions)
    for name in ("--hybrid-attention-ratio", "--hybrid-mlp-ratio"):
        if flags.number(name, 0):
            raise flags.error(name, "give the layers themselves, with --hybrid-override-pattern")
    if "--spec" in flags.given and "mamba" in (flags.text("--spec") or ""):
        return HybridPattern(["M" * min(flags.count("--num-layers"), MAX_LAYERS + 1)], [])
    return None


def marked_layers(flags: Flags, name: str, layers: int) -> list[bool]:
    """Read a Python list of ones and zeros, such as ``([1]*3+[0])*12``, without running it."""
    refusal = flags.error(name, f"give a number, or {layers} ones and zeros such as [0]*1+[1]*{layers - 1}")
    text = (flags.text(name) or "").replace(" ", "")
    if len(text) > 8 * MAX_LAYERS or re.search("[ny]", text):
        raise refusal
    text = _LIST.sub(lambda found: f"({found[1][::2].replace('0', 'n').replace('1', 'y')})", text)
    room = _MAX_NESTING * MAX_LAYERS

    def repeated(found: re.Match[str]) -> str:
        nonlocal room
        marks, times = found[1].replace("+", ""), int(found[2] or 1)
        if (room := room - len(marks) * times) < 0:
            raise refusal
        return marks * times

    for _ in range(_MAX_NESTING):
        text = _GROUP.sub(repeated, text)
    text = text.replace("+", "")
    if len(text) != layers or set(text) - set("ny"):
        raise refusal
    return [mark == "y" for mark in text]


def marks_text(marks: list[bool]) -> str:
    """Return a list that ``marked_layers`` reads, as its shortest repeating part.

    >>> marks_text([True, True, False] * 4)
    '[1,1,0]*4'
    """
    period = next(n for n in range(1, len(marks) + 1) if marks[:n] * (len(marks) // n) == marks)
    return f"[{','.join(str(int(mark)) for mark in marks[:period])}]*{len(marks) // period}"
