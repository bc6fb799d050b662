"""Logging the operands of comparisons, and making a test act as if they were equal.

Each comparison has a flag byte that the engine sets: see `enum site_flag` in runtime/channel.h.
"""

from collections import defaultdict

from pyfuzz.passes.comparisons import Comparison
from pyfuzz.passes.ir import Instruction, Module
from pyfuzz.passes.strings import VIEWS, Layout, String
from pyfuzz.passes.table import ComparisonKind

_FORCED = 1
_HOOKS = {
    "values": "i1 @__pyfuzz_log_values(ptr, i64, i64)",
    "wide": "void @__pyfuzz_log_wide(ptr, i128, i128)",
    "strings": "void @__pyfuzz_log_strings(ptr, ptr, i64, ptr, i64, i32)",
    "cursors": "void @__pyfuzz_log_cursors(ptr, ptr, ptr)",
    "lookup": "void @__pyfuzz_log_lookup(ptr, i64, ptr, i64, i64, i64)",
    "extent": "void @__pyfuzz_log_extent(ptr, i64, ptr, i64)",
    "pointers": "void @__pyfuzz_log_pointers(ptr, ptr, ptr)",
}
_CONTENTS = {
    layout: [
        f"{{data}}.word = extractvalue [2 x i64] {{string}}, {pointer}",
        "{data} = inttoptr i64 {data}.word to ptr",
        f"{{data}}.size = extractvalue [2 x i64] {{string}}, {1 - pointer}",
    ]
    for layout, pointer in VIEWS.items()
} | {
    Layout.LIBSTDCXX: [
        "{data} = load ptr, ptr {string}",
        "{data}.field = getelementptr i8, ptr {string}, i64 8",
        "{data}.size = load i64, ptr {data}.field",
    ],
    # The lowest bit marks a long string, which has its size and pointer next. A short one has its
    # size in the other bits, and then its text.
    Layout.LIBCXX: [
        "{data}.first = load i8, ptr {string}",
        "{data}.is_long = trunc i8 {data}.first to i1",
        "{data}.field = getelementptr i8, ptr {string}, i64 16",
        "{data}.long = load ptr, ptr {data}.field",
        "{data}.short = getelementptr i8, ptr {string}, i64 1",
        "{data} = select i1 {data}.is_long, ptr {data}.long, ptr {data}.short",
        "{data}.size_field = getelementptr i8, ptr {string}, i64 8",
        "{data}.long_size = load i64, ptr {data}.size_field",
        "{data}.half = lshr i8 {data}.first, 1",
        "{data}.short_size = zext i8 {data}.half to i64",
        "{data}.size = select i1 {data}.is_long, i64 {data}.long_size, i64 {data}.short_size",
    ],
}


class Flags:
    """The comparisons' flag bytes, which the link places in shared memory."""

    def __init__(self, module: Module, symbol: str, is_imported: bool) -> None:
        self.module, self._symbol = module, symbol
        locality = "" if is_imported else "dso_local "
        module.lines.append(f"@{symbol} = external {locality}global [0 x i8]")

    def pointer(self, number: int) -> str:
        return f"ptr getelementptr (i8, ptr @{self._symbol}, i64 {number})"


def allow_forcing(flags: Flags, comparisons: list[Comparison]) -> None:
    """Let the engine force each possible checksum test."""
    for number, site in enumerate(comparisons):
        if site.may_be_checksum:
            flag = flags.module.fresh_name()
            lines = [
                f"{flag} = load i8, {flags.pointer(number)}",
                f"{flag}.bit = and i8 {flag}, {_FORCED}",
                f"{flag}.forced = icmp ne i8 {flag}.bit, 0",
                _force(site.instruction, f"{flag}.forced"),
            ]
            site.block.insert_before({site.instruction: map(Instruction, lines)})


def log_operands(flags: Flags, comparisons: list[Comparison]) -> None:
    """Call a hook before each comparison. Every test of integers for equality can be forced."""
    module = flags.module
    for prototype in _HOOKS.values():
        module.declare(prototype)
    inserted: dict[Instruction, list[Instruction]] = defaultdict(list)
    for number, site in enumerate(comparisons):
        lines: list[str] = []
        hook, arguments = _hook(module, site, lines)
        call = f"call {_HOOKS[hook].partition('(')[0]}({flags.pointer(number)}, {arguments})"
        if hook == "values":
            is_forced = module.fresh_name()
            lines.append(f"{is_forced} = {call}")
            lines += [_force(site.instruction, is_forced)] if site.is_integer_equality else []
        else:
            lines.append(call)
        inserted[site.instruction] += map(Instruction, lines)
    for block in {site.block for site in comparisons}:
        block.insert_before(inserted)


def _force(compare: Instruction, is_forced: str) -> str:
    """Returns the real test, which must come first. `compare` then only picks the result."""
    real = compare.text.replace(f"{compare.result} =", f"{is_forced}.real =", 1)
    if_equal = str(" eq " in compare.text).lower()
    compare.text = f"{compare.result} = select i1 {is_forced}, i1 {if_equal}, i1 {is_forced}.real"
    return real


def _hook(module: Module, site: Comparison, lines: list[str]) -> tuple[str, str]:
    """Its name and its arguments. `lines` gets the code that computes them."""
    if site.extent:
        size = f"ptrtoint (ptr getelementptr ({site.extent[1]}, ptr null, i64 1) to i64)"
        return "extent", f"i64 {site.operands[0]}, {site.extent[0]}, i64 {size}"
    if site.lookup:
        array, *numbers = site.lookup
        rest = ", ".join(f"i64 {each}" for each in numbers)
        return "lookup", f"i64 {site.operands[0]}, ptr {array}, {rest}"
    if site.kind is ComparisonKind.POINTERS:
        return "pointers", ", ".join(f"ptr {each}" for each in site.operands)
    if site.strings and site.strings[0].layout is Layout.CURSOR:
        return "cursors", ", ".join(f"ptr {each.pointer}" for each in site.strings)
    if site.strings:
        ends = sum((each.layout is Layout.TERMINATED) << n for n, each in enumerate(site.strings))
        both = ", ".join(_contents(module, each, lines) for each in site.strings)
        return "strings", f"{both}, i32 {ends}"
    hook = "wide" if site.kind is ComparisonKind.BYTES else "values"
    return hook, ", ".join(_widened(module, site, each, lines) for each in site.operands)


def _contents(module: Module, string: String, lines: list[str]) -> str:
    if string.layout not in _CONTENTS:
        return f"ptr {string.pointer}, i64 {string.length}"
    data = module.fresh_name()
    lines += (each.format(data=data, string=string.pointer) for each in _CONTENTS[string.layout])
    return f"ptr {data}, i64 {data}.size"


def _widened(module: Module, site: Comparison, value: str, lines: list[str]) -> str:
    """Convert an operand to `i64`, or to `i128` if it is wider. A float gives a double's bits."""

    def convert(opcode: str, source: str, target: str) -> str:
        name = module.fresh_name()
        lines.append(f"{name} = {opcode} {source} to {target}")
        return f"{target} {name}"

    typed = f"{site.type} {value}"
    if site.kind is ComparisonKind.FLOAT:
        if site.type != "double":
            typed = convert("fpext" if site.type == "float" else "fptrunc", typed, "double")
        return convert("bitcast", typed, "i64")
    bits, wanted = int(site.type[1:]), 128 if site.kind is ComparisonKind.BYTES else 64
    if bits == wanted:
        return typed
    return convert("zext" if bits < wanted else "trunc", typed, f"i{wanted}")
