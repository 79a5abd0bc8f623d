"""The two ways in which a request fails without being a bug."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the key, or the file and line, and the mend."""


class NothingFitsError(Exception):
    """The input is sound, but no answer stays within the memory limit."""


def nearest_name(name: str, known: Iterable[str]) -> str:
    """Return the end of an error message: the nearest known name, or else all of them.

    >>> nearest_name("lama3_70b", ["llama3_70b", "gpt3_175b"])
    'did you mean llama3_70b?'
    >>> nearest_name("num_layers", ["layers", "mtp_layers"]), nearest_name("BF16", ["bf16", "fp16"])
    ('did you mean layers?', 'did you mean bf16?')
    """
    names = {other.lower(): other for other in sorted(known)}
    within = [other for other in names if len(other) > 3 and f"_{other}_" in f"_{name.lower()}_"]
    close = (
        get_close_matches(name.lower(), names, 1, 0.85)
        or within
        or get_close_matches(name.lower(), names, 1, 0.5)
    )
    return f"did you mean {names[close[0]]}?" if close else f"choose from {', '.join(names.values())}"
