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
    """
    names = sorted(known)
    close = get_close_matches(name, names, n=1, cutoff=0.5)
    return f"did you mean {close[0]}?" if close else f"choose from {', '.join(names)}"
