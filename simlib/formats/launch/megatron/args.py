"""The arguments of a Megatron or MindSpeed run, from its log, its launch script or a list of flags."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

from simlib.formats.launch.shell.launch import Launch, Word, launch_of
from simlib.formats.launch.shell.variables import Gap
from simlib.formats.limits import CONFIG_BYTES
from simlib.formats.lines import counted_lines
from simlib.formats.text import parse_json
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
    r"capacity-factor|offload|num-layers|hierarchical|lora-target|^--optimizer$"
)
"""A log has hundreds of values that are only defaults. These say that a feature is in use."""
_LOG_FACTS = {
    "--vocab-size": re.compile(r"padded vocab \(size: ([0-9]{1,9})\)"),
    "--world-size": re.compile(r"using world size: ([0-9]{1,9})"),
    "--global-batch-size": re.compile(r"setting global batch size to ([0-9]{1,9})"),
}
"""What a log says outside its argument block, where the block leaves it open."""
_PLACES = re.compile(
    r"(path|dir|file|save|load|addr|port|rank|endpoint|-id|-model|name|project|worker-num|workers"
    r"|nnodes|per-node|deepspeed|fsdp-config|num-gpus|num-nodes|num-processes|num-machines|-config|-data)$"
)
"""Flags that say where something is, or who loads it. An unknown word after them is their value."""


class Given(NamedTuple):
    values: list[str]
    line: int
    gap: Gap | None = None
    """What leaves its value unknown, or whether it is given at all."""


@dataclass(frozen=True)
class Flags:
    """A run's flags, which remember whether they were asked for."""

    path: Path
    given: dict[str, Given]
    is_log: bool
    names: frozenset[str]
    """Every flag that the file mentions. A log also mentions those that are off."""
    program: str = ""
    """The Python file that a script starts."""
    written: Mapping[str, str] = field(default_factory=dict)
    """The files that a script writes, by their path."""
    left: set[str] = field(default_factory=set)
    """The flags whose value was read and is not modelled."""
    _read: set[str] = field(default_factory=set)

    def accept(self, *names: str) -> None:
        """Count these flags as read, whether or not they are given."""
        self._read.update(names)

    def has(self, *names: str) -> bool:
        self.accept(*names)
        for name in filter(self.given.__contains__, names):
            gap = self.given[name].gap
            if gap and gap.kind != "unset" and (gap.kind == "maybe" or not _PLACES.search(name)):
                raise gap.error(self.path, name)
        return any(name in self.given for name in names)

    def words(self, name: str) -> list[str]:
        if not self.has(name):
            return []
        values, _, gap = self.given[name]
        if gap and not (values and gap.kind == "unset"):
            raise gap.error(self.path, name)
        return values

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
        self.left.add(name)

    def error(self, name: str, problem: str) -> InputError:
        values, line, _ = self.given[name]
        return InputError(f"{self.path}, line {line}: {' '.join([name, *values])[:100]}: {problem}")

    def unread(self) -> list[str]:
        return [
            name
            for name, (values, _, _) in self.given.items()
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
    if len(text) > CONFIG_BYTES:
        raise InputError(f"{path} has no argument block, and a script may hold at most {CONFIG_BYTES} bytes")
    launch = _launch(path, text)
    given: dict[str, Given] = {}
    name = program = ""
    launchers: set[str] = set()
    for word, line, gap in launch.words:
        if _TYPESET_FLAG.match(word):
            raise InputError(f"{path}, line {line}: {word[:60]} starts with a typeset dash; write -- instead")
        if word.startswith("--"):
            name, _, word = word.partition("=")
            if gap and gap.shown and not word:
                raise gap.error(path, "a flag's name")
            name = name.lower().replace("_", "-")
            given[name] = Given([word] if word else [], line, gap)
        elif word.endswith(".py"):  # the launcher's own flags end here
            name = ""
            if not program and "--num-layers" not in given:
                program, launchers = word.rpartition("/")[2], set(given)
        elif gap and word == gap.shown != "" and _is_astray(given.get(name), name, program):
            raise gap.error(path, "the list of flags")
        elif name:
            values, line, earlier = given[name]
            values += [word] if word else []
            gaps = sorted(filter(None, (earlier, gap)), key=lambda each: each.kind == "unset")
            given[name] = Given(values, line, next(iter(gaps), None))
    given = {name: flag for name, flag in given.items() if " ".join(flag.values).lower() != "false"}
    if not given:
        raise InputError(f"{path} is no job.yaml, and has no Megatron or MindSpeed flags or argument block")
    flags = Flags(path, given, False, frozenset(given), program, launch.written)
    flags.accept(*launchers)
    return flags


def _is_astray(flag: Given | None, name: str, program: str) -> bool:
    """Tell whether an unknown word here is no flag's value, and so may hold any of the trainer's flags."""
    if flag is None:
        return bool(program)
    is_maybe = flag.gap is not None and flag.gap.kind == "maybe"
    return bool(program and flag.values) and not is_maybe and not _PLACES.search(name)


def _launch(path: Path, text: str) -> Launch:
    """A JSON list of words, such as the ``args`` of an export, is the command that they make."""
    if path.suffix.lower() != ".json" and not _JSON_LIST.match(text):
        return launch_of(path, text, "--num-layers")
    if not isinstance(words := parse_json(path, text), list):
        raise InputError(f'{path} should hold a list of flags, such as ["--num-layers", "32"]')
    return Launch([Word(str(word), 1) for word in words], {})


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
    for name, fact in _LOG_FACTS.items():
        if name not in given and (found := fact.search(text)):
            given[name] = Given([found[1]], text.count("\n", 0, found.start()) + 1)
    return Flags(path, given, is_log=True, names=frozenset(names))
