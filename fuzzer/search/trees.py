"""Mutating inputs as trees of a grammar.

A tree is its bytes, and its nodes in preorder. A mutant replaces one node's bytes with a new
subtree of the same symbol, which is generated or borrowed. Only a find needs its nodes, so those
are made by mutating again from the same random state.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyfuzz.corpus.grammar import Grammar
from pyfuzz.search.corpus import Growing, GrowingStrings, Strings, pack, span
from pyfuzz.search.havoc import BATCH_BYTES, Batch
from pyfuzz.search.jit import Bytes, Integers, inlined, kernel, move
from pyfuzz.search.rng import Rng, below
from pyfuzz.search.structure import IS_WORD

_DONORS, _MAX_NODES, _MAX_EXPANSIONS_LOG = 128, 4096, 7
_SPACES = (b" ", b"\n", b"\t")
_SYMBOL, _START, _END, _SIZE = range(4)


class _Rules(NamedTuple):
    first: Integers
    """By symbol, where its ways begin: a terminal's among `texts`, another's in `bounds`."""
    ways: Integers
    bounds: Integers
    parts: Integers
    texts: Strings
    terminals: int
    separator: Bytes


class _Trees(NamedTuple):
    strings: Strings
    roots: Integers
    nodes: Integers
    """A row for each. Its start and end count from that of all the strings."""
    donors: Integers
    """By symbol, some of its nodes."""
    donor_counts: Integers


class _Subtree(NamedTuple):
    """Room for the one that is being made."""

    nodes: Integers
    pending: Integers


class Forest:
    def __init__(self, rng: Rng, grammar: Grammar, tokens: Sequence[bytes]) -> None:
        """A terminal is also spelt as any of the `tokens` that it matches."""
        self._rng, self._rules = rng, _tabulate(grammar, tokens)
        self._strings, self._roots = GrowingStrings(), Growing(np.int64)
        self._nodes = Growing(np.int64)
        self._donors = np.zeros((grammar.symbols, _DONORS), np.int64)
        self._donor_counts = np.zeros(grammar.symbols, np.int64)
        self._room = _Subtree(np.zeros((_MAX_NODES, 4), np.int64), np.zeros(_MAX_NODES, np.int64))
        self._last = np.zeros(0, np.int64), np.zeros(0, np.uint64), 0
        """The last batch's parents, the random state before each mutant, and the length limit."""

    def __len__(self) -> int:
        return len(self._roots.values)

    def size(self, trees: Integers) -> int:
        """Of the longest."""
        bounds = self._strings.strings.bounds
        return int((bounds[trees + 1] - bounds[trees]).max())

    def add(self, data: bytes, nodes: Integers, is_donor: bool = True) -> int:
        first, offset = len(self._nodes.values) // 4, len(self._strings.strings.data)
        self._strings.append(data)
        self._roots.extend([first])
        self._nodes.extend((nodes + np.array([0, offset, offset, 0])).ravel())
        if is_donor:
            _offer(self._rng, self._trees, first)
        return len(self) - 1

    def fill(self, batch: Batch, parents: Integers, length_limit: int) -> int:
        """Write a mutant of each of these trees, and return how many fitted."""
        self._last = parents, np.empty(len(parents), np.uint64), length_limit
        return _fill(self._rng, self._rules, self._trees, self._room, batch, *self._last)

    def mutant(self, place: int) -> tuple[bytes, Integers]:
        """One of the last batch, with its nodes. No tree may have been added since."""
        (parents, states, limit), trees = self._last, self._trees
        buffer, tree = np.empty(limit, np.uint8), int(parents[place])
        rng = states[place : place + 1].copy()
        size, node, made = _mutate(rng, self._rules, trees, self._room, tree, buffer)
        root, (offset, end) = trees.roots[tree], trees.strings.bounds[tree : tree + 2]
        nodes = trees.nodes[root:][: trees.nodes[root, _SIZE]] - np.array([0, offset, offset, 0])
        if made:
            at, growth = node - root, size - (end - offset)
            before, after = nodes[:at], nodes[at + nodes[at, _SIZE] :]
            is_above = np.arange(at) + before[:, _SIZE] > at
            before[is_above] += 0, 0, growth, made - nodes[at, _SIZE]
            after += 0, growth, growth, 0
            nodes = np.concatenate([before, self._room.nodes[:made], after])
        nodes[:, _START:_SIZE] = nodes[:, _START:_SIZE].clip(0, size)
        return buffer[:size].tobytes(), nodes

    @property
    def _trees(self) -> _Trees:
        nodes, strings = self._nodes.values.reshape(-1, 4), self._strings.strings
        return _Trees(strings, self._roots.values, nodes, self._donors, self._donor_counts)


def _tabulate(grammar: Grammar, tokens: Sequence[bytes]) -> _Rules:
    texts = [
        [*samples, *(grammar.matching(number, tokens) if terminal.pattern.type == "re" else ())]
        for number, (terminal, samples) in enumerate(
            zip(grammar.terminals, grammar.samples, strict=True)
        )
    ]
    text_counts = np.array(list(map(len, texts)), np.int64)
    rule_counts = np.bincount([each.symbol for each in grammar.rules])[grammar.start :]
    spaces = [text for each in grammar.ignored for text in grammar.matching(each, _SPACES)]
    return _Rules(
        first=np.concatenate([each.cumsum() - each for each in (text_counts, rule_counts)]),
        ways=np.concatenate([text_counts, rule_counts]),
        bounds=np.cumsum([0, *(len(each.parts) for each in grammar.rules)]),
        parts=np.array([part for each in grammar.rules for part in each.parts], np.int64),
        texts=pack(text for each in texts for text in each),
        terminals=grammar.start,
        separator=pack(sorted(spaces, key=_SPACES.index)[:1]).data,
    )


@kernel
def _offer(rng: Rng, trees: _Trees, root: int) -> None:
    for node in range(root, root + trees.nodes[root, _SIZE]):
        symbol = trees.nodes[node, _SYMBOL]
        count = trees.donor_counts[symbol]
        trees.donors[symbol, count if count < _DONORS else below(rng, _DONORS)] = node
        trees.donor_counts[symbol] = min(count + 1, _DONORS)


@inlined
def _append(rules: _Rules, buffer: Bytes, at: int, text: Bytes) -> int:
    """Returns the new end, which is past the buffer if the text does not fit."""
    if at + len(text) > len(buffer):
        return len(buffer) + 1
    merges = at and len(text) and IS_WORD[buffer[at - 1]] and IS_WORD[text[0]]
    gap = len(rules.separator) if merges else 0
    if at + gap + len(text) <= len(buffer):
        move(buffer, at, rules.separator, 0, gap)
        move(buffer, at + gap, text, 0, len(text))
    return at + gap + len(text)


@inlined
def _borrow(
    rules: _Rules, trees: _Trees, donor: int, buffer: Bytes, at: int, nodes: Integers
) -> int:
    start, end = trees.nodes[donor, _START], trees.nodes[donor, _END]
    at = _append(rules, buffer, at, trees.strings.data[start:end])
    for row in range(trees.nodes[donor, _SIZE]):
        for column in range(4):
            shift = at - end if _START <= column <= _END else 0
            nodes[row, column] = trees.nodes[donor + row, column] + shift
    return at


@inlined
def _generate(
    rng: Rng, rules: _Rules, trees: _Trees, room: _Subtree, symbol: int, buffer: Bytes, at: int
) -> tuple[int, int]:
    """Returns the end of the bytes, and the number of nodes, which is 0 if they do not fit."""
    nodes, pending = room
    pending[0], waiting, made = symbol, 1, 0
    expansions = 1 << below(rng, _MAX_EXPANSIONS_LOG)
    while waiting:
        waiting -= 1
        symbol = pending[waiting]
        if at > len(buffer) or made == len(nodes):
            return at, 0
        if symbol < 0:  # The end of the node with that number.
            nodes[~symbol, _END], nodes[~symbol, _SIZE] = at, made - ~symbol
            continue
        donor = trees.donors[symbol, below(rng, trees.donor_counts[symbol])]
        fits = trees.donor_counts[symbol] and made + trees.nodes[donor, _SIZE] <= len(nodes)
        if fits and below(rng, 3) == 0:
            at = _borrow(rules, trees, donor, buffer, at, nodes[made:])
            made += trees.nodes[donor, _SIZE]
            continue
        nodes[made, _SYMBOL], nodes[made, _START] = symbol, at
        pending[waiting] = ~made
        waiting, made = waiting + 1, made + 1
        is_free = symbol < rules.terminals or expansions > 0
        way = rules.first[symbol] + below(rng, rules.ways[symbol]) * is_free
        if symbol < rules.terminals:
            start, length = span(rules.texts, way)
            at = _append(rules, buffer, at, rules.texts.data[start : start + length])
            continue
        expansions -= rules.ways[symbol] > 1
        if waiting + rules.bounds[way + 1] - rules.bounds[way] >= len(pending):
            return at, 0
        for part in range(rules.bounds[way + 1] - 1, rules.bounds[way] - 1, -1):
            pending[waiting] = rules.parts[part]
            waiting += 1
    return at, made * (at <= len(buffer))


@kernel
def _mutate(
    rng: Rng, rules: _Rules, trees: _Trees, room: _Subtree, tree: int, buffer: Bytes
) -> tuple[int, int, int]:
    """Returns the size, the node that was replaced, and how many took its place, if any."""
    root, data, (start, size) = trees.roots[tree], trees.strings.data, span(trees.strings, tree)
    for _ in range(4):
        node = root + below(rng, trees.nodes[root, _SIZE])
        symbol = trees.nodes[node, _SYMBOL]
        if symbol < rules.terminals and rules.ways[symbol] == 1:
            continue
        at = _append(rules, buffer, 0, data[start : trees.nodes[node, _START]])
        at, made = _generate(rng, rules, trees, room, symbol, buffer, at)
        at = _append(rules, buffer, at, data[trees.nodes[node, _END] : start + size])
        if made and at <= len(buffer):
            return at, node, made
    move(buffer, 0, data, start, min(size, len(buffer)))
    return min(size, len(buffer)), root, 0


@kernel
def _fill(
    rng: Rng,
    rules: _Rules,
    trees: _Trees,
    room: _Subtree,
    batch: Batch,
    parents: Integers,
    states: NDArray[np.uint64],
    length_limit: int,
) -> int:
    end = 0
    for index, tree in enumerate(parents):
        if (index and end + length_limit > len(batch.data)) or end > BATCH_BYTES:
            return index
        states[index] = rng[0]
        size, _, _ = _mutate(rng, rules, trees, room, tree, batch.data[end : end + length_limit])
        batch.offsets[index], batch.sizes[index] = end, size
        end += size
    return len(parents)
