"""Using the program's constant data: strings for the dictionary, and table values as features."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from pyfuzz.passes.counters import CounterMap
from pyfuzz.passes.ir import Function, Instruction, Module
from pyfuzz.passes.syntax import NAME, globals_in, unescape

MAX_TOKEN_BYTES = 32
_MAX_TABLE_RANGE = 2048
_MAX_DISTINCT_SHARE = 0.7
_BYTE_VALUES, _ZEROS_GUESS = 256, 32

_COMPILERS_OWN = ("@llvm.", "@__PRETTY", "@__func", "@_ZTS")
_STRING = re.compile(r'\bc"([^"]*)"')
_INTEGER = re.compile(r"\bi(?:8|16|32) (-?\d+)")
_RUN_TOGETHER = re.compile(rb"[A-Za-z_]{33,}")
_NOT_A_WORD = re.compile(rb"%[-\d.l]*[dsux]|\w \w+ \w|\.[ch](pp|c)?$|^\d*N?St?\d")
_CONVERSION = re.compile(rb"%[*\dhlLzjtm]*(?:[a-zA-Z]|\[.[^]]*])")
_ELEMENT = re.compile(rf" = getelementptr .*?, ptr ([@%]{NAME}),.*%")
_LOAD = re.compile(rf" = load (i8|i16|i32), ptr (%{NAME}),")


def find_tokens(module: Module) -> dict[bytes, set[Function]]:
    """Short strings, each with the functions that use it, directly or through a table."""
    words: dict[str, list[bytes]] = {}
    members: dict[str, list[str]] = {}
    formats: dict[str, list[str]] = {}
    for line in module.lines:
        if line.startswith("@") and not line.startswith(_COMPILERS_OWN):
            name, *mentioned = globals_in(line)
            members[name] = mentioned
            formats[name] = _STRING.findall(line) if "%" in line else []
            words[name] = [word for text in _STRING.findall(line) for word in _words(text)]
    users: dict[bytes, set[Function]] = defaultdict(set)
    for function in module.own_functions():
        used = {name for each in function.instructions() for name in globals_in(each.text)}
        used |= {member for name in used for member in members.get(name, ())}
        scans = any(name.endswith("scanf") for name in used)
        for name in sorted(used):
            examples = map(_scanned_text, formats.get(name, ()) if scans else ())
            for word in (*words.get(name, ()), *filter(None, examples)):
                users[word].add(function)
    return users


def _scanned_text(literal: str) -> bytes:
    """A text that a format of scanf accepts, with a 1 for each conversion."""
    return _CONVERSION.sub(b"1", unescape(literal).rstrip(b"\0"))[:MAX_TOKEN_BYTES]


def _words(literal: str) -> Iterator[bytes]:
    """Keywords that are run together in one string stay whole, and the search cuts them later."""
    data = unescape(literal)
    pieces = [piece for piece in data.split(b"\0") if piece]
    is_text = all(piece.isascii() and min(piece) >= ord("\t") for piece in pieces)
    for piece in pieces if is_text else [data] * (len(data) <= MAX_TOKEN_BYTES // 2):
        is_short = 2 <= len(piece) <= MAX_TOKEN_BYTES and not _NOT_A_WORD.search(piece)
        if is_short or _RUN_TOGETHER.fullmatch(piece):
            yield piece


@dataclass(frozen=True)
class _Table:
    first_id: int
    smallest: int
    span: int


def watch_tables(counters: CounterMap) -> int:
    """Record which values are read from constant tables, and return the number of such features.

    Entries with equal values are the same to the program, so they are one feature: a lexer's table
    gives its states, and not each byte in each state. A table of widely spread values is left out,
    and so is one that has a distinct value for most bytes: they belong to a CRC or a cipher.
    """
    module = counters.module
    lines = {globals_in(line)[0]: line for line in module.lines if line.startswith("@")}
    tables: dict[str, _Table | None] = {}
    count = 0
    for function in module.own_functions():
        bases: dict[str, str] = {}
        for block in function.blocks:
            for instruction in list(block.instructions):
                if instruction.opcode == "getelementptr" and instruction.result:
                    if element := _ELEMENT.search(instruction.text):
                        bases[instruction.result] = bases.get(element[1], element[1])
                elif instruction.opcode == "load" and (load := _LOAD.search(instruction.text)):
                    name = bases.get(load[2], "")
                    if name in lines and name not in tables:
                        tables[name] = table = _describe(lines[name], count)
                        count += table.span + 1 if table else 0
                    if table := tables.get(name):
                        at = block.instructions.index(instruction) + 1
                        value = f"{load[1]} {instruction.result}"
                        block.instructions[at:at] = _mark_value(counters, function, value, table)
    return count


def _describe(line: str, first_id: int) -> _Table | None:
    values = [int(each) for each in _INTEGER.findall(line)]
    values += [(byte ^ 128) - 128 for text in _STRING.findall(line) for byte in unescape(text)]
    entries = len(values) + line.count("zeroinitializer") * _ZEROS_GUESS
    distinct = set(values) | ({0} if "zeroinitializer" in line else set())
    if len(distinct) < 2 or " ptr " in line or max(distinct) - min(distinct) >= _MAX_TABLE_RANGE:
        return None
    if entries >= _BYTE_VALUES and len(distinct) > _MAX_DISTINCT_SHARE * entries:
        return None
    return _Table(first_id, min(distinct), max(distinct) - min(distinct) + 1)


def _mark_value(
    counters: CounterMap, function: Function, value: str, table: _Table
) -> list[Instruction]:
    wide, offset, inside, index, pointer = (counters.module.fresh_name() for _ in range(5))
    return [
        Instruction(f"{wide} = sext {value} to i64"),
        Instruction(f"{offset} = sub i64 {wide}, {table.smallest}"),
        Instruction(f"{inside} = icmp ult i64 {offset}, {table.span}"),
        Instruction(f"{index} = select i1 {inside}, i64 {offset}, i64 {table.span}"),
        counters.index(pointer, counters.declare(table.first_id, table.span + 1), index),
        counters.mark(function, pointer),
    ]
