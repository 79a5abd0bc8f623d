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
    """Return a script with these variables and numbered arguments fixed. Its lines keep their numbers."""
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
    marked = [words for words in commands if any(word.text.split("=")[0] == marker for word in words)]
    if marked and trainers:
        trainers = [_one_job(path, marked)]
    if trainers and not any(words and words[0].text.startswith("--") for words in commands):
        return Launch(max(trainers, key=len), written)
    return Launch([word for words in commands for word in words], written)


def _one_job(path: Path, commands: list[list[Word]]) -> list[Word]:
    """Commands that differ only in their launcher or folder are one job, whose launcher is not known."""
    first = commands[0]
    for other in commands[1:]:
        if _texts(_from_program(other)) != _texts(_from_program(first)):
            if (line := commands[0][0].line) == other[0].line:
                raise InputError(
                    f"{path}, line {line} starts several jobs: keep one, or fix script.NAME=VALUE"
                )
            raise InputError(f"{path}, lines {line} and {other[0].line} each start a job: keep one")
        if _texts(other) != _texts(first):
            first = _from_program(first)
    return first


def _from_program(words: list[Word]) -> list[Word]:
    return words[next((at for at, word in enumerate(words) if word.text.endswith(".py")), 0) :]


def _texts(words: list[Word]) -> list[str]:
    """A command that is quoted for another shell is split at its spaces once more."""
    texts = (text for word in words for text in word.text.split())
    return [text.rpartition("/")[2] if text.endswith(".py") else text for text in texts]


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
