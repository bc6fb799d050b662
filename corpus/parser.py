"""Parsing an input with a user's grammar, into a flat tree."""

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import accumulate

from lark import Lark, LarkError, Token, Tree
from lark.lexer import TerminalDef

from pyfuzz.corpus.grammar import Grammar, decode

_MAX_BYTES, _MAX_EARLEY_SECONDS = 1 << 16, 0.5

Node = list[int]
"""A symbol, the start and end of its bytes, and how many nodes it has, itself included."""


class _TimedText(str):
    """Earley takes cubic time on an ambiguous grammar, and can be stopped only as it reads on."""

    def __iter__(self) -> Iterator[str]:
        deadline = time.thread_time() + _MAX_EARLEY_SECONDS
        for character in super().__iter__():
            if time.thread_time() > deadline:
                raise TimeoutError
            yield character


class Parser:
    """LALR is quick but knows only some grammars and inputs. Earley knows all, and is slow."""

    def __init__(self, grammar: Grammar) -> None:
        self._grammar = grammar

    def parse(self, data: bytes, is_thorough: bool) -> list[Node] | None:
        """The nodes in preorder. Earley is tried only if `is_thorough`."""
        if len(data) > _MAX_BYTES:
            return None
        text = decode(data)
        if self._lalr:
            with suppress(LarkError):
                return _flatten(self._lalr.parse(text), text)
        if is_thorough:
            with suppress(LarkError, TimeoutError):
                return _flatten(self._earley.parse(_TimedText(text)), text)
        return None

    @cached_property
    def _lalr(self) -> Lark | None:
        try:
            return self._lark("lalr")
        except LarkError:
            return None

    @cached_property
    def _earley(self) -> Lark:
        return self._lark("earley")

    def _lark(self, algorithm: str) -> Lark:
        """From the plain rules, since Lark leaves inlined rules and repetitions out of a tree."""
        grammar, ways = self._grammar, dict[int, list[str]]()
        names = [f"{'T' if n < grammar.start else 'r'}{n}" for n in range(grammar.symbols)]
        for symbol, parts in grammar.rules:
            ways.setdefault(symbol, []).append(" ".join(names[part] for part in parts))
        lines = [f"{names[symbol]}: {' | '.join(each)}" for symbol, each in ways.items()]
        lines += (f'{name}: "{name}"' for name in names[: grammar.start])
        lines += (f"%ignore {names[each]}" for each in grammar.ignored)

        def give_pattern(terminal: TerminalDef) -> None:
            original = grammar.terminals[int(terminal.name[1:])]
            terminal.pattern, terminal.priority = original.pattern, original.priority

        start = names[grammar.start]
        return Lark("\n".join(lines), parser=algorithm, start=start, edit_terminals=give_pattern)


def _flatten(tree: Tree[Token], text: str) -> list[Node]:
    offsets = [0, *accumulate(len(each.encode(errors="surrogateescape")) for each in text)]
    nodes: list[Node] = []
    pending: list[Tree[Token] | Token | int] = [tree]
    at = 0
    while pending:
        match pending.pop():
            case int(opened):
                nodes[opened][2:] = at, len(nodes) - opened
            case Token() as token:
                start, at = (offsets[(token.start_pos or 0) + n] for n in (0, len(token)))
                nodes.append([int(token.type[1:]), start, at, 1])
            case Tree() as inner:
                pending += len(nodes), *reversed(inner.children)
                nodes.append([int(inner.data[1:]), at, at, 1])
    return nodes
