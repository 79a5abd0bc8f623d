"""Whether a script's tests and patterns hold."""

import glob
import re
from fnmatch import fnmatchcase

from tree_sitter import Node

from simlib.formats.launch.shell.syntax import text_of
from simlib.formats.launch.shell.variables import Variables
from simlib.formats.launch.shell.words import OPERATORS, fields, leaves, value, whole_number

Truth = bool | str
"""Whether something holds, or the mark of the gap that leaves it open."""

_COMPARISONS = {"-eq": "==", "-ne": "!=", "-lt": "<", "-le": "<=", "-gt": ">", "-ge": ">="}


def negated(truth: Truth) -> Truth:
    return truth if isinstance(truth, str) else not truth


def any_of(truths: list[Truth]) -> Truth:
    return True if True in truths else next(filter(None, truths), False)


def all_of(truths: list[Truth]) -> Truth:
    return negated(any_of([negated(truth) for truth in truths]))


def pattern(node: Node, state: Variables) -> str:
    """Return a word as a pattern of ``fnmatch``, in which what was quoted stands for itself."""
    if node.type == "concatenation":
        return "".join(pattern(child, state) for child in node.children)
    if node.type in ("extglob_pattern", "regex") and re.search(r"""[$"'(]""", text_of(node)):
        return state.unknown(text_of(node))
    text = state.plain(value(node, state))
    return glob.escape(text) if node.type in ("string", "raw_string") else text


def matches(text: str, wanted: str, state: Variables) -> Truth:
    return wanted == "*" or state.first_mark(text, wanted) or fnmatchcase(state.plain(text), wanted)


def bracket_test(node: Node, state: Variables) -> Truth:
    """Decide ``[ ... ]`` or ``[[ ... ]]``."""
    is_double = node.children[0].type == "[["
    words: list[str] = []
    for leaf in (leaf for child in node.children[1:-1] for leaf in leaves(child, state)):
        if is_double:
            is_pattern = words[-1:] in (["="], ["=="], ["!="])
            words.append(pattern(leaf, state) if is_pattern else state.plain(value(leaf, state)))
        else:
            words += [
                state.plain(word)
                for word in fields(leaf, state)
                if state.plain(word) or leaf.type in ("string", "raw_string")
            ]
    return holds(words, text_of(node), state, is_double)


def holds(words: list[str], source: str, state: Variables, is_double: bool = False) -> Truth:
    """Decide the words of a test. As in bash, one that lacks an operand fails."""
    with state.step():
        for signs, joined in ((("||", "-o"), any_of), (("&&", "-a"), all_of)):
            if len(groups := _split(words, signs)) > 1:
                return joined([holds(group, source, state, is_double) for group in groups])
        if len(words) > 1 and words[0] == "!":
            return negated(holds(words[1:], source, state, is_double))
        if words[:1] == ["("] and words[-1] == ")":
            return holds(words[1:-1], source, state, is_double)
    match words:
        case [text] | ["-n", text]:
            return not state.is_empty(text) and (state.first_mark(text) or True)
        case ["-z", text]:
            return state.is_empty(text) or state.first_mark(text) or False
        case [] | ["=" | "==" | "!=" | "-eq" | "-ne" | "-lt" | "-le" | "-gt" | "-ge", _]:
            return False
        case [left, "=" | "==" | "!=" as sign, right]:
            is_same = matches(left, right if is_double else glob.escape(right), state)
            return negated(is_same) if sign == "!=" else is_same
        case [left, sign, right] if sign in _COMPARISONS:
            if not is_double and "" in (left, right):
                return False
            first, second = whole_number(left or "0"), whole_number(right or "0")
            if first is not None and second is not None:
                return bool(OPERATORS[_COMPARISONS[sign]](first, second))
            return state.first_mark(left, right) or state.unknown(source)
    return state.unknown(source)


def _split(words: list[str], signs: tuple[str, ...]) -> list[list[str]]:
    groups: list[list[str]] = [[]]
    depth = 0
    for word in words:
        depth += (word == "(") - (word == ")")
        if word in signs and not depth:
            groups.append([])
        else:
            groups[-1].append(word)
    return groups
