"""What each line of a C or C++ file is part of, as far as its text alone can tell."""

import re
from bisect import bisect_right
from enum import Enum
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

_STRING = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_STRING_OR_COMMENT = re.compile(rf"({_STRING})|//(?:\\\n|[^\n])*|/\*.*?\*/", re.DOTALL)
_DIRECTIVE = r"^[ \t]*#[ \t]*(\w*)[ \t]*(\w*)(?:\\\r?\n|[^\n])*"
_PUNCTUATION = re.compile(rf"{_DIRECTIVE}|{_STRING}|[{{}};]", re.MULTILINE)
_CONDITIONAL = re.compile(r"\s*#\s*(if|el|en)")
_TOKEN = re.compile(rf"{_STRING}|\w+|[^\s\\]")
_INITIALIZED = re.compile(r"(\w+)\s*(?:\[[^=]*\]\s*)*(?:\)\s*\([^=]*)?=[^;]*$")
_TYPE = re.compile(r"\b(struct|union|class|enum)\b[^()]*$")
_DECLARED = re.compile(
    r"\(\s*\*\s*(\w+)|\([^()]*\)|=[^,;]*|\[[^]]*\]|\b([A-Za-z_]\w*)(?=\s*(?:[][=;,}:]|$))"
)


class Scope(Enum):
    FILE = "top level, namespace or class"
    ENUMERATORS = "enumeration"
    FIELDS = "struct or union"
    FUNCTION = "body"
    MACRO = "definition"
    INITIALIZER = "table"
    CONDITIONAL = "#if and its kin"
    OTHER_DIRECTIVE = "#include and the like"


class Context(NamedTuple):
    scope: Scope
    name: str = ""
    """Of a macro or a table."""


class Outline:
    def __init__(self, text: bytes) -> None:
        self.text = _STRING_OR_COMMENT.sub(
            _without_comment, text.decode("latin-1").removeprefix("ï»¿")
        )
        self.lines = self.text.split("\n")

    def line(self, index: int) -> str:
        return "".join(self.lines[index : index + 1])

    def tokens(self, indexes: range) -> list[str]:
        return _TOKEN.findall("\n".join(self.lines[indexes.start : indexes.stop]))

    def indent(self, index: int) -> int:
        line = self.line(index).expandtabs()
        return len(line) - len(line.lstrip())

    def context(self, index: int) -> Context:
        """At the line's start."""
        starts, contexts = self._contexts
        return contexts[
            bisect_right(starts, self._line_starts[min(index, len(self.lines) - 1)]) - 1
        ]

    def declared(self, index: int) -> set[str]:
        """The names that the line gives a meaning, or whose value it is part of."""
        scope, name = self.context(index)
        if name or scope in (Scope.CONDITIONAL, Scope.OTHER_DIRECTIVE):
            return {name} - {""}
        first = last = index
        while first and not self._starts_declaration(first):
            first -= 1
        # The enumerators after it are numbered on from it.
        while scope is Scope.ENUMERATORS and self.context(last + 1).scope is scope:
            if last + 1 >= len(self.lines) or "=" in self.line(last + 1) or "}" in self.line(last):
                break
            last += 1
        text = " ".join(self.lines[first : last + 1]).strip()
        if text.count("(") != text.count(")") and "=" not in text:  # Parameters.
            return set()
        return {name for names in _DECLARED.findall(text) for name in names if name}

    def branches(self, index: int) -> list[range]:
        """The lines of each branch of a conditional, from this line on. A guard has none."""
        starts, depth = [index], 0
        for number in range(index + 1, len(self.lines)):
            word = _CONDITIONAL.match(self.line(number))
            depth += {"if": 1, "en": -1}.get(word[1], 0) if word else 0
            if depth < 0 or (word and word[1] == "el" and not depth):
                starts.append(number)
            if depth < 0:
                break
        is_guard = self.tokens(range(index + 1, index + 2))[1:] == [
            "define",
            *self.tokens(range(index, index + 1))[2:],
        ]
        return [] if is_guard else [range(start + 1, end) for start, end in pairwise(starts)]

    def _starts_declaration(self, index: int) -> bool:
        before = self.line(index - 1).strip()
        return not before or before.startswith("#") or before[-1] in ";{},:)"

    def index_at(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset) - 1

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(each.end() for each in re.finditer("\n", self.text))]

    @cached_property
    def _contexts(self) -> tuple[list[int], list[Context]]:
        """Each with the offset from which it holds."""
        stack, head, end = [Context(Scope.FILE)], "", 0
        changes = [(0, stack[0])]
        for mark in _PUNCTUATION.finditer(self.text):
            head, end = head + self.text[end : mark.start()], mark.end()
            if mark[1] is not None:
                changes.append((mark.start(), _of_directive(mark[1], mark[2])))
            elif mark[0] in "{};":
                if mark[0] == "{":
                    stack.append(_opened(head, stack[-1]))
                elif mark[0] == "}" and stack[1:]:
                    stack.pop()
                head = ""
            changes.append((end, stack[-1]))
        return [offset for offset, _ in changes], [context for _, context in changes]


def _without_comment(match: re.Match[str]) -> str:
    return match[1] or " " + "\n" * match[0].count("\n")


def _of_directive(word: str, name: str) -> Context:
    if word in ("define", "undef"):
        return Context(Scope.MACRO, name)
    return Context(Scope.CONDITIONAL if word.startswith(("if", "el")) else Scope.OTHER_DIRECTIVE)


def _opened(head: str, outer: Context) -> Context:
    """`head` is the text before a brace."""
    head = head[-1000:]
    if outer.scope is Scope.INITIALIZER:
        return outer
    if head.rstrip().endswith("=") and (table := _INITIALIZED.search(head)):
        return Context(Scope.INITIALIZER, table[1])
    if kind := _TYPE.search(head):
        scopes = {"struct": Scope.FIELDS, "union": Scope.FIELDS, "enum": Scope.ENUMERATORS}
        return Context(scopes.get(kind[1], Scope.FILE))
    if outer.scope is Scope.FUNCTION or ")" in head:
        return Context(Scope.FUNCTION)
    array = re.search(r"(\w+)\s*\[[^]]*\]\s*$", head)
    return Context(Scope.INITIALIZER, array[1]) if array else Context(Scope.FILE)
