"""The words of the training command in a shell script, or in a bare list of flags."""

import re
import shlex
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from simlib.formats.launch.shell.variables import MARK, Gap, Variables
from simlib.spec.errors import InputError


class Word(NamedTuple):
    text: str
    line: int
    gap: Gap | None = None
    """What leaves it unknown. A word without text stands for a variable that is unset."""


class Launch(NamedTuple):
    words: list[Word]
    written: Mapping[str, str]
    """The files that the script writes from here-documents, by their path."""


def with_values(path: Path, text: str, values: Mapping[str, object]) -> str:
    """Return a script in which these variables and numbered arguments are fixed. Its lines keep their numbers."""
    settings = ""
    for name, given in values.items():
        if not re.fullmatch(r"[A-Za-z_]\w*|[1-9][0-9]?", name) or not re.search(rf"\b{name}\b", text):
            raise InputError(f"script.{name:.60}: {path} has no such variable or argument; check its name")
        settings += f"readonly {'_' * name.isdecimal()}{name}={shlex.quote(' '.join(str(given).split()))}; "
    return settings + text


@lru_cache(maxsize=1)  # each trainer looks at a script before one of them reads it
def launch_of(path: Path, text: str, marker: str) -> Launch:
    """Return the one command that starts a Python file, or else the words of all commands.

    Among several such commands, the trainer is the one that has the flag ``marker``.
    """
    from simlib.formats.launch.shell.statements import Walk  # few jobs need the parser

    walk = Walk(state := Variables(path))
    walk.script(re.sub("[\0\1]", " ", MARK.sub(" ", text)))
    commands = [list(_words(words, line, state)) for line, words in walk.commands]
    written = {_shown(name, state): _shown(body, state) for name, body in walk.written.items()}
    trainers = [words for words in commands if any(word.text.endswith(".py") for word in words)]
    marked = {
        _trainers_words(words): words
        for words in commands
        if any(word.text.split("=")[0] == marker for word in words)
    }
    if len(marked) > 1 and trainers:
        first, second = (words[0].line for words in list(marked.values())[:2])
        if first == second:
            raise InputError(f"{path}, line {first} starts several jobs: choose one with script.NAME=VALUE")
        raise InputError(f"{path}, lines {first} and {second} each start a job: keep one")
    if trainers and not any(words and words[0].text.startswith("--") for words in commands):
        return Launch(next(iter(marked.values()), max(trainers, key=len)), written)
    return Launch([word for words in commands for word in words], written)


def _trainers_words(words: list[Word]) -> tuple[str, ...]:
    """Two commands that differ only in their launcher, as on the first node and the others, are one job."""
    start = next((at for at, word in enumerate(words) if word.text.endswith(".py")), 0)
    return tuple(word.text for word in words[start:])


def _shown(text: str, state: Variables) -> str:
    return MARK.sub(lambda found: state.gap(found[0]).shown, text)


def _words(texts: list[str], line: int, state: Variables) -> Iterator[Word]:
    """Quotes that a variable held are dropped, and flags that were quoted together are taken apart."""
    for whole in texts:
        for text in whole.split() if re.match(r"\s*--[^\s=]+\s", whole) else [whole]:
            shown = _shown(text, state)
            is_blank = not shown or shown.endswith("=")
            mark = state.first_mark(text) or "".join(MARK.findall(text)[:1] if is_blank else ())
            yield Word(shown.strip("'\""), line, state.gap(mark) if mark else None)
