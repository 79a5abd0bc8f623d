"""A script's syntax tree, from tree-sitter's grammar of bash."""

import re
from itertools import islice
from pathlib import Path

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from simlib.spec.errors import InputError

MAX_WORDS = 2**15
MAX_SIGNS = 2**15
_BASH = Language(tree_sitter_bash.language())
_COMMENT = re.compile(r"(?<!\S)#.*")
_SIGN = re.compile(r"""[(){}\[<>|&;`"']""")
_SPACE_AFTER_BACKSLASH = re.compile(r"\\[ \t]+$", re.MULTILINE)
_PLACEHOLDER = re.compile(r"(?<=\w[= ])<[A-Za-z][^<>\n'\"]*+(?<! )(?<! 2)>[\w./-]*")
_DEFAULT_SUM = re.compile(r"""(\$\{\w++:?[-=+])(\$\(\((?:[^{}"\n]|\{\w++\})*+)(?<=\)\))\}""")
"""The grammar takes arithmetic as a variable's default only in quotes, which change nothing."""
_BARE_BRACKETS = re.compile(r"(?<!\S)(--[\w-]++[ =])([^\s'\"$(]*+\([^\s'\"$]*+)(?!\S)")


def text_of(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def parts(node: Node) -> list[Node]:
    """Return a node's children, less its punctuation and comments."""
    return [child for child in node.named_children if child.type != "comment"]


def parse(path: Path, text: str, line: int = 0) -> Node:
    """Return the tree of a script, or of a command that is quoted on a line of one.

    What people paste is taken as they mean it: a space after a line's backslash, a placeholder such as
    ``DATA=<your path>``, and a flag's value with brackets and no quotes.
    """
    code = _COMMENT.sub("", text)
    if len(code.split()) > MAX_WORDS or next(islice(_SIGN.finditer(code), MAX_SIGNS, None), None):
        limits = f"{MAX_WORDS:,} words, and as many quotes and brackets"
        raise InputError(f"{path}, line {line or 1}: a script may have {limits}; keep one launch")
    text = _SPACE_AFTER_BACKSLASH.sub(r"\\", text.replace("\r\n", "\n")).rstrip("\\\n") + "\n"
    text = _PLACEHOLDER.sub(r"'\g<0>'", text)
    text = _DEFAULT_SUM.sub(r'\1"\2"}', text)
    root = Parser(_BASH).parse(text.encode(errors="replace")).root_node
    if root.has_error:
        root = Parser(_BASH).parse(_BARE_BRACKETS.sub(r"\1'\2'", text).encode(errors="replace")).root_node
    if not root.has_error:
        return root
    while faulty := next((child for child in root.children if child.has_error), None):
        root = faulty
    near = " ".join(text_of(root)[:40].split()) or root.type
    raise InputError(
        f"{path}, line {line or root.start_point[0] + 1}: this is not shell near {near}; "
        "a quote, bracket or block may be never closed, so close or remove it"
    )
