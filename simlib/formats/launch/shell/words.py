"""The text that a word of a script expands to, with its variables, defaults and arithmetic."""

import operator
import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from tree_sitter import Node

from simlib.formats.launch.shell.syntax import parts, text_of
from simlib.formats.launch.shell.variables import Variables

_BREAK, _QUOTED = "\0", "\1"
"""Within an expansion these end a field, and keep a field that is empty."""
_EXPANSIONS = ("simple_expansion", "expansion", "arithmetic_expansion", "command_substitution")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,18})")


def _quotient(left: int, right: int) -> int:
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _quotient,
    "%": lambda left, right: left - right * _quotient(left, right),
    "**": lambda left, right: left ** range(64).index(right),
    "<<": lambda left, right: left << range(64).index(right),
    ">>": operator.rshift,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "&&": lambda left, right: bool(left and right),
    "||": lambda left, right: bool(left or right),
}
_LEVELS = ("= += -= *= /= %=", "?", "||", "&&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %", "**")
_BINDING = {sign: level for level, signs in enumerate(_LEVELS) for sign in signs.split()}


def fields(node: Node, state: Variables) -> list[str]:
    """Return the words that one word becomes. An unset variable stays as its mark."""
    return [each.replace(_QUOTED, "") for each in _expanded(node, state, True).split(_BREAK) if each]


def value(node: Node, state: Variables) -> str:
    """Return a word's text where the shell does not split it, as in an assignment."""
    return _expanded(node, state, False).replace(_BREAK, " ").replace(_QUOTED, "")


def _expanded(node: Node, state: Variables, splits: bool) -> str:
    with state.step():
        if node.type in _EXPANSIONS:
            text = _substituted(node, state)
            return re.sub(r"\s+", _BREAK, text) if splits else text
        if node.type in ("string", "heredoc_body"):
            return _interpolated(node, state)
        if node.type == "raw_string":
            return _QUOTED + text_of(node)[1:-1]
        if node.type in ("concatenation", "command_name", "translated_string"):
            return "".join(_expanded(child, state, splits) for child in node.children)
        if node.type in ("brace_expression", "process_substitution"):
            return state.unknown(text_of(node))
        return re.sub(r"\\(.)", r"\1", text_of(node))


def _interpolated(node: Node, state: Variables) -> str:
    """The grammar gives some of a string's spaces to no child or to the next, so the source is copied."""
    source, pieces, done = node.text or b"", [], 0
    is_string = node.type == "string"
    escape = re.compile(r'\\(?:\n|([$`"\\]))' if is_string else r"\\(?:\n|([$`\\]))")
    if is_string:
        source, done = source[:-1], source.index(b'"') + 1
    for child in node.named_children:
        if child.type in _EXPANSIONS:
            lead = re.split(rb"[$`]", child.text or b"", maxsplit=1)[0]
            literal = source[done : child.start_byte - node.start_byte] + lead
            pieces += [escape.sub(r"\1", literal.decode(errors="replace")), _expanded(child, state, False)]
            done = child.end_byte - node.start_byte
    text = "".join(pieces) + escape.sub(r"\1", source[done:].decode(errors="replace"))
    return text if b"@" in source else _QUOTED + text


def _substituted(node: Node, state: Variables) -> str:
    inner = parts(node)
    if node.type == "arithmetic_expansion" and len(inner) == 1:
        return arithmetic(inner[0], state)
    if node.type == "simple_expansion" and inner:
        return _BREAK.join(_elements(inner[0], state))
    if node.type == "expansion" and inner:
        return _parameter(node, inner[0], state)
    return state.unknown(text_of(node))


def _elements(node: Node, state: Variables) -> list[str]:
    if node.type != "subscript":
        name = text_of(node)
        return state.get(name) if name in ("@", "*") else state.get(name)[:1]
    array, index = parts(node)[0], parts(node)[-1]
    elements = state.get(text_of(array))
    if text_of(index) in ("@", "*"):
        return elements
    place = arithmetic(index, state)
    if doubt := state.first_mark(place, *elements):
        return [doubt]
    return elements[int(place) :][:1]


def _parameter(node: Node, variable: Node, state: Variables) -> str:
    """Expand ``${NAME}``, with a length, a default or a change of case. Other forms are unknown."""
    at = node.children.index(variable)
    prefix, rest = "".join(map(text_of, node.children[1:at])), node.children[at + 1 : -1]
    sign, name = text_of(rest[0]) if rest else "", text_of(variable)
    elements = _elements(variable, state)
    text = _BREAK.join(elements)
    if prefix == "#":
        is_array = name.endswith(("@", "*", "@]", "*]"))
        size = len(list(filter(state.plain, elements))) if is_array else len(state.plain(text))
        return state.first_mark(text) or str(size)
    if not prefix and sign in ("", "?", ":?", ",,", "^^"):
        return text.lower() if sign == ",," else text.upper() if sign == "^^" else text
    if prefix or sign.lstrip(":") not in ("-", "=", "+"):
        return state.first_mark(text) or state.unknown(text_of(node))
    is_absent = state.is_empty(text) and (sign.startswith(":") or name not in state.values)
    if is_absent == sign.endswith("+"):
        return "" if is_absent else text
    other = ""
    for before, child in pairwise(rest):
        other += " " * (child.start_byte > before.end_byte) + value(child, state)
    if sign.endswith("="):
        state.assign(name, [other])
    return other


def whole_number(text: str) -> int | None:
    return int(text) if _NUMBER.fullmatch(text.strip()) else None


def leaves(node: Node, state: Variables) -> Iterator[Node]:
    """Yield an expression's operands and signs in order. The grammar does not group them as bash does."""
    if node.type.split("_")[0] not in ("binary", "unary", "ternary", "postfix", "parenthesized"):
        yield node
        return
    with state.step():
        for child in node.children:
            yield from leaves(child, state)


def arithmetic(node: Node, state: Variables) -> str:
    """Return an expression's whole number, or the mark of what leaves it unknown."""
    left = list(leaves(node, state))[::-1]
    if {"++", "--"} & {leaf.type for leaf in left}:
        doubt = state.unknown(text_of(node))
        for name in filter(str.isidentifier, map(text_of, left)):
            state.assign(name, [doubt])
        return doubt
    result = _expression(left, 0, node, state)
    return state.unknown(text_of(node)) if left else result


def _expression(left: list[Node], level: int, whole: Node, state: Variables) -> str:
    """Take from the end of ``left`` one operand, and the operations after it that bind at this level."""
    if not left:
        return state.unknown(text_of(whole))
    with state.step():
        first = left.pop()
        if first.type == "(":
            result = _expression(left, 0, whole, state)
            del left[-1:]
        elif first.type in ("-", "+", "!"):
            operand = _expression(left, len(_LEVELS), whole, state)
            result = _applied(first.type.replace("!", "=="), ["0", operand], whole, state)
        else:
            result = _operand(first, state)
        while left and (binding := _BINDING.get(left[-1].type, -1)) >= level:
            sign = left.pop().type
            right = _expression(left, binding + (binding > 1 and sign != "**"), whole, state)
            if sign == "?":
                del left[-1:]
                otherwise = _expression(left, binding, whole, state)
                result = state.first_mark(result) or (right if int(result) else otherwise)
            elif binding:
                result = _applied(sign, [result, right], whole, state)
            else:
                result = right if sign == "=" else _applied(sign[0], [result, right], whole, state)
                state.assign(text_of(first), [result])
        return result


def _applied(sign: str, operands: list[str], node: Node, state: Variables) -> str:
    if doubt := state.first_mark(*operands):
        return doubt
    try:
        result = str(int(OPERATORS[sign](int(operands[0]), int(operands[1]))))
    except (KeyError, ValueError, ZeroDivisionError):
        result = ""
    return result if _NUMBER.fullmatch(result) else state.unknown(text_of(node))


def _operand(node: Node, state: Variables) -> str:
    """A size that is worked out from an unset variable is unknown, since no one means it to be 0."""
    is_name = node.type == "subscript" or text_of(node).isidentifier()
    text = "".join(_elements(node, state)) if is_name else value(node, state)
    if (number := whole_number(state.plain(text))) is not None:
        return str(number)
    return state.first_mark(text) or state.needed(text) or state.unknown(text_of(node))
