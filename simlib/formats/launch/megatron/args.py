"""The arguments of a Megatron or MindSpeed run, from its log, its launch script or a list of flags."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

from simlib.formats.launch.shell_script import command_words
from simlib.formats.lines import counted_lines
from simlib.formats.text import MAX_BYTES, parse_json
from simlib.spec.errors import InputError

T = TypeVar("T")

MAX_LOG_LINES = 2**21
_JSON_LIST = re.compile(r'\s*\[\s*"[^"]*"\s*,')
_LOG_BLOCK = re.compile(r"\bnum_layers \.\.")
_DASHES = re.compile(r"--|[\u2010-\u2015\u2212]")
_LOG_LINE = re.compile(r"\b(\w++) \.{2,}+ ?(.*)")
_TYPESET_FLAG = re.compile(r"-?[\u2010-\u2015\u2212]+-?[A-Za-z]")
_LOGGED_AS = {
    ("add_bias_linear", "False"): "--disable-bias-linear",
    ("overlap_p2p_comm", "False"): "--no-overlap-p2p-communication",
}
_LOG_NAMES = {"fp8": "fp8_format"}
_LOG_VALUES_THAT_COUNT = re.compile(
    r"capacity-factor|offload|num-layers|hierarchical|lora-target|rampup|^--optimizer$"
)
"""A log has hundreds of values that are only defaults. These say that a feature is in use."""
_PLACES = re.compile(
    r"(path|dir|file|save|load|addr|port|rank|endpoint|-id|-model|name|project|worker-num|workers"
    r"|nnodes|per-node|deepspeed|fsdp-config|num-gpus|num-nodes|num-processes|num-machines)$"
)
"""Flags that say where something is, or who loads it. A variable in their value is no reason to refuse."""


class Given(NamedTuple):
    values: list[str]
    line: int


@dataclass(frozen=True)
class Flags:
    """A run's flags, which remember whether they were asked for."""

    path: Path
    given: dict[str, Given]
    is_log: bool
    names: frozenset[str]
    """Every flag that the file mentions. A log also mentions those that are off."""
    _read: set[str] = field(default_factory=set)

    def accept(self, *names: str) -> None:
        """Count these flags as read, whether or not they are given."""
        self._read.update(names)

    def has(self, *names: str) -> bool:
        self.accept(*names)
        return any(name in self.given for name in names)

    def words(self, name: str) -> list[str]:
        words = self.given[name].values if self.has(name) else []
        if unexpanded := next(filter(_is_unexpanded, words), None):
            raise _variable_error(self.path, self.given[name].line, name, unexpanded)
        return words

    def text(self, name: str) -> str | None:
        if self.has(name) and not self.words(name):
            raise self.error(name, "it needs a value")
        return " ".join(self.words(name)) or None

    def word(self, name: str) -> str | None:
        """Return a value that is one of the trainer's own names."""
        text = self.text(name)
        return text and text.lower()

    def count(self, name: str, default: int = 0) -> int:
        text = self.text(name)
        if text is not None and not re.fullmatch(r"[0-9]{1,12}", text):
            raise self.error(name, "give one whole number")
        return default if text is None else int(text)

    def counts(self, names: Mapping[str, str]) -> dict[str, int]:
        """Return the value of each flag that is given, by its key. Only prediction layers may number 0."""
        for name in names.values():
            if self.has(name) and not self.count(name) and name != "--mtp-num-layers":
                raise self.error(name, "give at least 1")
        return {key: count for key, name in names.items() if (count := self.count(name))}

    def number(self, name: str, default: float) -> float:
        text = self.text(name)
        try:
            return default if text is None else float(text)
        except ValueError:
            raise self.error(name, "give a number with a decimal point, such as 0.1") from None

    def choice(self, name: str, spellings: Mapping[T, str], default: T) -> T:
        """Return the key whose spelling is the flag's value."""
        if not self.text(name):
            return default
        for key, spelling in spellings.items():
            if {word.lower() for word in self.words(name)} == {spelling.lower()}:
                return key
        raise self.error(name, f"only {' and '.join(spellings.values())} are modelled")

    def leave(self, name: str) -> None:
        """List a flag as not modelled after all."""
        self._read.discard(name)

    def error(self, name: str, problem: str) -> InputError:
        values, line = self.given[name]
        return InputError(f"{self.path}, line {line}: {' '.join([name, *values])[:100]}: {problem}")

    def unread(self) -> list[str]:
        return [
            name
            for name, (values, _) in self.given.items()
            if name not in self._read
            and not (self.is_log and values and (values == ["0"] or not _LOG_VALUES_THAT_COUNT.search(name)))
        ]


def holds_flags(path: Path, text: str) -> bool:
    """Tell whether a file looks like a log, a script or a list of flags, and not like a file of settings."""
    suffix = path.suffix.lower()
    if suffix in (".yaml", ".yml"):
        return False
    if _LOG_BLOCK.search(text):
        return True
    return text.lstrip().startswith("[") if suffix == ".json" else bool(_DASHES.search(text))


def parse_flags(path: Path, text: str) -> Flags:
    """Return the flags in a file's text."""
    if _LOG_BLOCK.search(text):
        return _from_log(path, text)
    if len(text) > MAX_BYTES:
        raise InputError(f"{path} has no argument block, and a script may hold at most {MAX_BYTES} bytes")
    given: dict[str, Given] = {}
    name = ""
    for word, line in command_words(path, _as_script(path, text), "--num-layers"):
        if _TYPESET_FLAG.match(word):
            raise InputError(f"{path}, line {line}: {word[:60]} starts with a typeset dash; write -- instead")
        if word.startswith("--"):
            name, equals, word = word.partition("=")
            name = name.lower().replace("_", "-")
            given[name] = Given([], line)
            if not equals:
                continue
        elif word.endswith(".py"):  # torchrun's own flags end here
            name = ""
        is_place = bool(name and not given[name].values and _PLACES.search(name))
        if _is_unexpanded(word) and not is_place and not word.endswith(".py"):
            raise _variable_error(path, line, name or "the command", word)
        if name:
            given[name].values.append(word)
    given = {name: flag for name, flag in given.items() if " ".join(flag.values).lower() != "false"}
    if not given:
        raise InputError(f"{path} is no job.yaml, and has no Megatron or MindSpeed flags or argument block")
    return Flags(path, given, is_log=False, names=frozenset(given))


def _as_script(path: Path, text: str) -> str:
    """A JSON list of words, such as the ``args`` of an export, is the command that they make."""
    if path.suffix.lower() != ".json" and not _JSON_LIST.match(text):
        return text
    if not isinstance(words := parse_json(path, text), list):
        raise InputError(f'{path} should hold a list of flags, such as ["--num-layers", "32"]')
    return shlex.join(map(str, words))


def _from_log(path: Path, text: str) -> Flags:
    """Read the first block of ``name ..... value`` lines as the flags that would print it."""
    given: dict[str, Given] = {}
    names = set()
    for line, row in counted_lines(path, [text], MAX_LOG_LINES):
        if "end of" in row and "arguments" in row.lower() and "--num-layers" in names:
            break
        if " .." not in row or not (found := _LOG_LINE.search(row)):
            continue
        key, value = found[1], found[2].strip()
        name = "--" + _LOG_NAMES.get(key, key).replace("_", "-")
        names.add(name)
        if (key, value) in _LOGGED_AS:
            given[_LOGGED_AS[key, value]] = Given([], line)
        elif value == "True" and (key, "False") not in _LOGGED_AS:
            given[name] = Given([], line)
        elif value not in ("True", "False", "None", "[]", ""):
            is_names = re.fullmatch(r"\[\s*'.*'\s*\]", value)
            given[name] = Given(re.findall(r"'([^']*)'", value) if is_names else [value], line)
    return Flags(path, given, is_log=True, names=frozenset(names))


def _is_unexpanded(word: str) -> bool:
    return "$" in word or "`" in word


def _variable_error(path: Path, line: int, where: str, word: str) -> InputError:
    return InputError(
        f"{path}, line {line}: {word[:60]} after {where} was never expanded, and a script is not run; "
        "write the value in its place, or give the run's log"
    )
