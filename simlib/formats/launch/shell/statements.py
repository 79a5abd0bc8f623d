"""The commands that a script would start. Where a condition is open, both of its branches are followed."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from tree_sitter import Node

from simlib.formats.launch.shell.conditions import (
    Truth,
    all_of,
    any_of,
    bracket_test,
    holds,
    matches,
    negated,
    pattern,
)
from simlib.formats.launch.shell.syntax import parse, parts, text_of
from simlib.formats.launch.shell.variables import Variables
from simlib.formats.launch.shell.words import arithmetic, fields, value

MAX_ROUNDS = 64
"""A longer loop is followed once, and what it changes is unknown."""
_QUIET = ("echo", "printf", "true", ":", "cd", "pushd", "popd", "mkdir", "set")
"""Commands that start no job and are taken to succeed."""
_ENVIRONMENT = re.compile(r"activate|conda|set_?env|bashrc|profile")
"""Files that are sourced for their paths, and hold no settings of a job."""
_NAME = re.compile(r"[A-Za-z_]\w*")

Branch = Callable[[], object]


@dataclass
class Walk:
    """One pass over a script."""

    state: Variables
    commands: list[tuple[int, list[str]]] = field(default_factory=list)
    """The line and the words of each."""
    written: dict[str, str] = field(default_factory=dict)
    """The text of each here-document, by the file that it goes to."""
    _functions: dict[str, Node] = field(default_factory=dict)
    _quoted_on_line: int = 0
    _open_branches: int = 0
    _ended_by: str = ""

    def script(self, text: str) -> None:
        self.block(parts(parse(self.state.path, text, self._quoted_on_line)))

    def block(self, nodes: Sequence[Node]) -> Truth:
        truth: Truth = True
        for node in nodes:
            if not self._ended_by and node.is_named and node.type != "comment":
                self.state.line = self._quoted_on_line or node.start_point[0] + 1
                with self.state.step():
                    truth = self._statement(node)
        return truth

    def _statement(self, node: Node) -> Truth:
        inner, state = parts(node), self.state
        match node.type:
            case "command":
                return self._command(node)
            case "test_command":
                return bracket_test(node, state)
            case "negated_command":
                return negated(self.block(inner))
            case "list":
                return self._list(node)
            case "compound_statement" if node.children[0].type == "((":
                results = [arithmetic(child, state) for child in inner]
                return state.first_mark(*results) or results[-1:] != ["0"]
            case "redirected_statement":
                return self._redirected(node)
            case "variable_assignment":
                self._assign(node)
            case "declaration_command":
                self._declare(node)
            case "unset_command":
                for name in {text_of(child) for child in inner} - state.held:
                    state.values.pop(name, None)
            case "function_definition":
                self._functions[text_of(inner[0])] = node.child_by_field_name("body") or inner[-1]
            case "if_statement":
                self._if(node.children)
            case "case_statement":
                self._case(value(inner[0], state), inner[1:])
            case "for_statement" | "c_style_for_statement" | "while_statement":
                self._loop(node)
            case "subshell" | "pipeline":
                before = dict(state.values)
                truth = self.block(inner)
                state.values, self._ended_by = before, ""
                return truth
            case "compound_statement" | "do_group" | "else_clause" | "variable_assignments":
                return self.block(inner)
        return True

    def _fork(self, truth: Truth, then: Branch, otherwise: Branch = tuple) -> None:
        """Follow the branch that is taken, or both. A branch that exits leaves the other's values."""
        if isinstance(truth, bool):
            (then if truth else otherwise)()
            return
        state, before = self.state, dict(self.state.values)
        self._open_branches += 1
        with state.step():
            then()
            first, first_end, state.values, self._ended_by = state.values, self._ended_by, before, ""
            otherwise()
        self._open_branches -= 1
        if self._ended_by == "exit":
            state.values = first
        elif first_end != "exit":
            state.merge(first, truth)
        self._ended_by = first_end and self._ended_by

    def _list(self, node: Node) -> Truth:
        left, right = parts(node)
        is_and = any(child.type == "&&" for child in node.children)
        truths = [self.block([left])]
        self._fork(truths[0] if is_and else negated(truths[0]), lambda: truths.append(self.block([right])))
        return all_of(truths) if is_and else any_of(truths)

    def _if(self, children: list[Node]) -> None:
        kinds = [child.type for child in children]
        if "then" not in kinds:
            self.block(children)
            return
        start = kinds.index("then")
        end = next((at for at, kind in enumerate(kinds) if kind.endswith("_clause")), len(kinds))
        rest = children[end:]
        if rest and rest[0].type == "elif_clause":
            rest = rest[0].children + rest[1:]
        with self.state.step():
            truth = self.block(children[:start])
            self._fork(truth, partial(self.block, children[start:end]), partial(self._if, rest))

    def _case(self, text: str, items: list[Node]) -> None:
        for at, item in enumerate(items):
            patterns = item.children_by_field_name("value")
            truth = any_of([matches(text, pattern(each, self.state), self.state) for each in patterns])
            if truth is not False:
                body = [child for child in parts(item) if child not in patterns]
                if item.child_by_field_name("fallthrough"):
                    truth = self.state.unknown(text_of(item))
                self._fork(truth, partial(self.block, body), partial(self._case, text, items[at + 1 :]))
                return

    def _loop(self, node: Node) -> None:
        state, (*head, body) = self.state, parts(node)
        doubt = state.unknown(text_of(node).partition("\n")[0])
        if node.type == "while_statement":
            if self.block(head) is (node.children[0].type == "until"):
                return
        elif node.type == "c_style_for_statement":
            for counter in (parts(each)[0] for each in head if each.type == "variable_assignment"):
                state.assign(text_of(counter), [doubt])
        else:
            words = (
                [word for each in head[1:] for word in fields(each, state)] if head[1:] else state.arguments
            )
            words = list(filter(state.plain, words))
            is_open = state.first_mark(*words) or re.search(r"\b(break|continue)\b", text_of(body))
            if not words or not (is_open or len(words) > MAX_ROUNDS):
                for word in words:
                    state.assign(text_of(head[0]), [word])
                    self.block([body])
                return
            state.assign(text_of(head[0]), [doubt])
        self._fork(doubt, partial(self.block, [body]))

    def _assign(self, node: Node) -> None:
        state, (target, *given) = self.state, parts(node)
        name = text_of(parts(target)[0] if target.type == "subscript" else target)
        if name.startswith("--"):  # a flag on a line of its own
            self.commands.append((state.line, [f"{name}=" + "".join(value(each, state) for each in given)]))
            return
        before = state.values.get(name, []) if node.children[1].type == "+=" else []
        if target.type == "subscript":
            elements = [state.unknown(text_of(node))]
        elif given and given[0].type == "array":
            elements = before + [word for each in parts(given[0]) for word in fields(each, state)]
        else:
            elements = ["".join([*before[:1], *(value(each, state) for each in given)]), *before[1:]]
        state.assign(name, elements)

    def _declare(self, node: Node) -> None:
        """``readonly _2=x`` gives the second argument, which is how ``with_values`` passes one."""
        state = self.state
        for assignment in (child for child in parts(node) if child.type == "variable_assignment"):
            self._assign(assignment)
            if node.children[0].type == "readonly":
                state.held.add(name := text_of(parts(assignment)[0]))
                if re.fullmatch(r"_[1-9][0-9]?", name) and name in state.values:
                    state.values[name[1:]] = state.values[name]

    def _redirected(self, node: Node) -> Truth:
        started = len(self.commands)
        truth = self.block([child for child in parts(node) if not child.type.endswith("_redirect")])
        redirects = [each for child in parts(node) for each in (child, *parts(child))]
        for redirect in redirects if len(self.commands) > started else ():
            for argument in redirect.children_by_field_name("destination")[1:]:  # as in: a.py > log --bf16
                self.commands[-1][1].extend(fields(argument, self.state))
        for body in (each for each in redirects if each.type == "heredoc_body"):
            text = value(body, self.state)
            files = [parts(each)[-1] for each in redirects if each.type == "file_redirect" and parts(each)]
            self.written |= {value(file, self.state): text for file in files}
            if _is_launch(text) and not re.search(r"(?i)usage", text):
                self._quoted(text)
        return truth

    def _quoted(self, text: str) -> None:
        """Follow a command that is handed to another shell. All of it counts as the present line."""
        self.state.spend(len(text))
        outer, self._quoted_on_line = self._quoted_on_line, self.state.line
        self.script(text)
        self._quoted_on_line = outer

    def _command(self, node: Node) -> Truth:
        state, words = self.state, []
        for child in parts(node):
            if child.type == "variable_assignment" and text_of(child).startswith("--"):
                words.append(
                    text_of(parts(child)[0]) + "=" + "".join(value(c, state) for c in parts(child)[1:])
                )
            elif child.type != "variable_assignment" and not child.type.endswith("_redirect"):
                words += fields(child, state)
        name, *rest = [state.plain(word) for word in words if state.plain(word)] or [":"]
        if name in self._functions:
            outer, state.arguments = state.arguments, rest
            truth = self.block([self._functions[name]])
            if self._ended_by == "return":
                truth, self._ended_by = state.unknown(name), ""
            state.arguments = outer
            return truth
        if name == "eval":
            self._quoted(" ".join(words[1:]))
        elif (builtin := self._builtin(name, rest, text_of(node))) is not None:
            return builtin
        elif quoted := next(filter(_is_launch, rest), None):
            self._quoted(quoted)
        else:
            self.commands.append((state.line, words))
        return state.unknown(text_of(node))

    def _builtin(self, name: str, rest: list[str], source: str) -> Truth | None:
        """Follow one of the shell's own commands; None if this is another."""
        state = self.state
        if name == "test":
            return holds(rest, source, state)
        if name == "false" or (name == "getopts" and not state.arguments):
            return False
        if name in ("exit", "return"):
            # A sure exit before the job is a guard that asks for a path or a key, which we can do without.
            has_job = any(word.endswith(".py") for _, words in self.commands[-1:] for word in words)
            self._ended_by = name if name == "return" or self._open_branches or has_job else ""
        elif name == "shift":
            state.arguments = state.arguments[
                int(rest[0]) if rest and re.fullmatch("[0-9]", rest[0]) else 1 :
            ]
        elif name == "set" and rest[:1] == ["--"]:
            state.arguments = rest[1:]
        elif name == "let":
            self._quoted("".join(f"(({word}));" for word in rest))
        elif name in ("read", "mapfile", "readarray", "getopts"):
            for variable in filter(_NAME.fullmatch, rest):
                state.assign(variable, [state.unknown(source)])
            return state.unknown(source)
        elif name in ("source", "."):
            state.sourced = state.sourced if _ENVIRONMENT.search(source) else source.split()[-1][-60:]
        elif name not in _QUIET:
            return None
        return True


def _is_launch(text: str) -> bool:
    return bool(re.search(r"\.py\s", text)) and "--" in text
