"""The two ways in which a request fails without being a bug."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

MOST_LISTED_CHARACTERS = 600
NEAREST_LISTED = 8
_NUMBERS = re.compile(r"\d+")


class InputError(ValueError):
    """Bad input. The message names the key, or the file and line, and the mend."""


class NothingFitsError(Exception):
    """The input is sound, but no answer stays within the memory limit."""


def nearest_name(name: str, known: Iterable[str]) -> str:
    """Return the end of an error message: the nearest known name, or else all, or the nearest few of many.

    >>> nearest_name("lama3_70b", ["llama3_70b", "gpt3_175b"])
    'did you mean llama3_70b?'
    >>> nearest_name("num_layers", ["layers", "mtp_layers"]), nearest_name("BF16", ["bf16", "fp16"])
    ('did you mean layers?', 'did you mean bf16?')
    >>> nearest_name("h20", ["h100", "h200"]), nearest_name("offload", ["lookahead"])
    ('choose from h100, h200', 'choose from lookahead')
    """
    names = {other.lower(): other for other in sorted(known)}
    within = [other for other in names if len(other) > 3 and f"_{other}_" in f"_{name.lower()}_"]
    # A name with other numbers in it is another chip or another model, and no slip of the finger.
    numbers = set(_NUMBERS.findall(name[:200]))
    alike = [other for other in names if set(_NUMBERS.findall(other)) in (numbers, set())]
    close = (
        get_close_matches(name.lower(), alike, 1, 0.85)
        or within
        or get_close_matches(name.lower(), alike, 1, 0.7)
    )
    if close:
        return f"did you mean {names[close[0]]}?"
    if len(listed := ", ".join(names.values())) <= MOST_LISTED_CHARACTERS:
        return f"choose from {listed}"
    nearest = ", ".join(names[each] for each in get_close_matches(name.lower(), names, NEAREST_LISTED, 0))
    return f"choose from {len(names)} names, of which the nearest are {nearest}"
