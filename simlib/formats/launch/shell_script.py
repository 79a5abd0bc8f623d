"""The words of the training command in a shell script, or in a bare list of flags. Nothing is run.

A variable is replaced only where the script itself gives it a plain value, outside any condition or loop.
Every other ``$`` stays in its word, for the caller to refuse.
"""

import re
import shlex
from collections.abc import Iterator
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

from simlib.formats.text import MAX_BYTES
from simlib.spec.errors import InputError

MAX_WORD = 2**15
MAX_WORDS = 2**15
_TOKEN = re.compile(
    r"""(?P<skip>\\[ \t]*\n|[^\S\n]+|\#.*)|(?P<end>[\n;])|(?P<open>\w+\+?=\()"""
    r"""|(?P<word>(?:[^\s'"\\;$`]|'[^']*+'|"(?:[^"\\]|\\[\s\S])*+"|\\\S|\\\ (?!\s*\n)"""
    r"""|\$\((?:[^()]|\([^()]*+\))*+\)|`[^`]*+`|\$)++)|(?P<stray>.)"""
)
_VARIABLE = re.compile(r"""'[^']*'|\$(?:(\w+)|\{(\w+)(?:\[[@*]\])?\})""")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)
_PLUMBING = re.compile(r"\d?[<>|&]")
_DEPTH = {"if": 1, "case": 1, "for": 1, "while": 1, "until": 1, "fi": -1, "esac": -1, "done": -1}


class Word(NamedTuple):
    text: str
    line: int


class _Variables(dict[str, str]):
    spent = 0
    """The characters that expansion has made so far."""


def command_words(path: Path, text: str, marker: str) -> list[Word]:
    """Return the words of the one command that starts a Python file, or else all that are no assignment.

    Among several such commands, the trainer is the one that has the flag ``marker``.
    """
    variables = _Variables()
    commands: list[list[Word]] = []
    for words in _commands(path, text, variables):
        if quoted := _handed_to_a_shell(words):
            commands += _commands(path, quoted.text, variables, quoted.line)
        else:
            commands.append(words)
    trainers = [words for words in commands if any(word.text.endswith(".py") for word in words)]
    marked = [words for words in commands if any(word.text.split("=")[0] == marker for word in words)]
    if len(marked) > 1 and trainers:
        raise InputError(
            f"{path}, lines {marked[0][0].line} and {marked[1][0].line} each start a job: keep one"
        )
    if trainers and not any(words and words[0].text.startswith("--") for words in commands):
        return marked[0] if marked else max(trainers, key=len)
    return [word for words in commands for word in words]


def _commands(path: Path, text: str, variables: _Variables, line: int = 1) -> Iterator[list[Word]]:
    """Yield each command's expanded words, and keep what the assignments between them set."""
    depth = 0
    for statement in _statements(path, text, line):
        depth += _DEPTH.get(statement[0].text, 0)
        for place, (is_link, run) in enumerate(groupby(statement, lambda word: word.text in ("&&", "||"))):
            words, maybe = [] if is_link else list(run), depth > 0 or place > 0
            while words and words[0].text in ("export", "then", "else", "do", "local", "readonly"):
                del words[0]
            while words and (assigned := _ASSIGNMENT.fullmatch(words[0].text)):
                _assign(path, Word(assigned[3], words.pop(0).line), assigned, variables, maybe)
            yield list(_expanded(path, words, variables))


def _handed_to_a_shell(words: list[Word]) -> Word | None:
    """Return the quoted command of ``srun bash -c "..."`` or ``eval "..."``."""
    for before, word in pairwise(words):
        if before.text in ("-c", "-lc", "eval") and ".py " in word.text:
            return word
    return None


def _statements(path: Path, text: str, line: int) -> Iterator[list[Word]]:
    """Yield each statement's words, with their quotes. An array becomes one word, NAME=(...)."""
    words: list[Word] = []
    in_array, count = False, 0
    for token in _TOKEN.finditer(text + "\n"):
        piece = token[0]
        if (count := count + bool(token["word"])) > MAX_WORDS:
            raise InputError(f"{path}, line {line}: a script may have {MAX_WORDS:,} words; keep one launch")
        if token["stray"]:
            raise InputError(f"{path}, line {line}: the {piece} is never closed; close or remove it")
        if in_array and token["word"]:
            words[-1] = Word(f"{words[-1].text} {piece}", words[-1].line)
            in_array = not (piece.endswith(")") and piece.count(")") > piece.count("("))
        elif token["word"] or token["open"]:
            words.append(Word(piece, line))
            in_array = bool(token["open"])
        elif token["end"] and words and not in_array:
            yield words
            words = []
        line += piece.count("\n")
    if in_array:
        raise InputError(f"{path}, line {words[-1].line}: the ( is never closed; close it")


def _assign(path: Path, value: Word, assigned: re.Match[str], variables: _Variables, maybe: bool) -> None:
    name, appends, text = assigned[1], assigned[2], _substituted(path, value, variables)
    if maybe or (appends and name not in variables):
        variables.pop(name, None)
        return
    text = text[1:-1] + " " if text.startswith("(") else " ".join(_split(path, Word(text, value.line)))
    variables[name] = (variables[name] if appends else "") + text


def _expanded(path: Path, words: list[Word], variables: _Variables) -> Iterator[Word]:
    for word in words:
        if _PLUMBING.match(word.text):
            return
        if word.text.strip('"') not in ("$@", "${@}", "$*"):  # what the caller adds is not in this file
            bare = Word(word.text.strip('"'), word.line) if word.text.endswith('[@]}"') else word
            text = _substituted(path, bare, variables)
            yield from (Word(each, word.line) for each in _split(path, Word(text, word.line)))


def _substituted(path: Path, word: Word, variables: _Variables) -> str:
    names = (plain or braced for plain, braced in _VARIABLE.findall(word.text))
    size = len(word.text) + sum(len(variables.get(name, "")) for name in names)
    variables.spent += size
    if size > MAX_WORD or variables.spent > MAX_BYTES:
        limits = f"a word may grow to at most {MAX_WORD} characters, and a script to {MAX_BYTES}"
        raise InputError(f"{path}, line {word.line}: {limits}")
    return _VARIABLE.sub(lambda found: variables.get(found[1] or found[2], found[0]), word.text)


def _split(path: Path, word: Word) -> list[str]:
    try:
        return shlex.split(word.text.replace("\\\n", " "))
    except ValueError:
        raise InputError(f"{path}, line {word.line}: a quote is never closed; close or remove it") from None
