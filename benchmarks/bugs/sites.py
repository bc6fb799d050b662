"""Finding the places in C source where a bug can be planted.

Patterns do here what a parser would do better. A wrong guess gives an edit that does not compile
or does no harm, and neither spoils the measure.
"""

import random
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from benchmarks.bugs.edits import Edit, Kind

POINTER = r"(?:\(\w+ ?\*\) ?)?(?P<pointer>\w+(?:(?:->|\.)\w+)*)"

_NOT_CODE = re.compile(
    r"""/\*.*?\*/ | //[^\n]* | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'
    | ^[ \t]*\#(?:/\*.*?\*/|\\\n|[^\n])*""",
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)
# A definition has its name on an unindented line, and its closing brace in the first column.
_FUNCTION = re.compile(
    r"^(?=\w)[^\n;{}]*?(?P<name>\w+)\((?=[^()]|\n)[^;{}()]*\)\s*(?P<body>\{.*?^\})",
    re.DOTALL | re.MULTILINE,
)
_CONDITION = re.compile(r"\b(?:if|while|for)\s*\(")
_CLAUSE = re.compile(r"(?:(?!&&|\|\|)[^;?])+")
_ORDER = re.compile(r"(?<![<>-])(?:<=|>=|<|>)(?![<>=])")
_BOUND = re.compile(r"end(?:_?[a-z]+)?\b|max|limit|size|alloc|avail|last|enough", re.IGNORECASE)
_LENGTH = re.compile(r"len|count|num|depth|\bn[A-Z]", re.IGNORECASE)
_CONSTANT = re.compile(r"[\sA-Z\d_()*+-]+")
_GROWING_LENGTH = re.compile(r"\w*(?:length|size|len)\w* *\+= *[^;{}]+(?=;)", re.IGNORECASE)
_BRANCH = re.compile(r"\b(?:if\s*\((?P<condition>[^;{}]*)\)|else)\s*\{")
# No input of a few kilobytes makes an allocation fail, or a size overflow.
_OUT_OF_REACH = re.compile(r"(?:INT|SIZE|_3[12])_M(?:AX|IN)|\(size_t\) ?\(?-1")
_FAILED_CALL = re.compile(r"^\s*!|== NULL")
_SLACKS = (1, 1, 4, 32)


@dataclass(frozen=True)
class Dialect:
    """How a library spells the things that edits change."""

    files: tuple[str, ...]
    allocators: Mapping[str, int]  # By the pattern of a function's name: which argument is a size.
    releases: Mapping[str, str]  # By a pattern with POINTER: a statement that frees `{}`.
    checks: Mapping[str, int] = field(default_factory=dict)  # As `allocators`, for checking macros.


@dataclass(frozen=True)
class _Site:
    offset: int  # In the function's body.
    kind: Kind
    template: str
    amounts: tuple[int, ...] = (1,)


def possible_edits(file: str, source: str, dialect: Dialect, seed: int) -> list[Edit]:
    """At most one for each place. `seed` settles amounts, and which block a branch frees."""
    code = _NOT_CODE.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), source)
    members = {pair for pair in _releases_in(code, dialect) if "->" in pair[0]}
    edits = []
    for function in _FUNCTION.finditer(code):
        body = function["body"]
        choices: dict[int, list[_Site]] = {}
        for site in (
            *_comparisons(body),
            *_size_arguments(body, dialect.checks, Kind.WEAKEN),
            *_size_arguments(body, dialect.allocators, Kind.SHORTEN),
            *_growing_lengths(body),
            *_early_frees(body, sorted(members | _releases_in(body, dialect))),
        ):
            choices.setdefault(function.start("body") + site.offset, []).append(site)
        for offset, sites in choices.items():
            chance = random.Random(f"{seed} {file} {offset}")
            site = chance.choice(sites)
            line, column = code.count("\n", 0, offset) + 1, offset - code.rfind("\n", 0, offset)
            amount = chance.choice(site.amounts)
            edits.append(
                Edit(file, line, column, site.kind, function["name"], site.template, amount)
            )
    return sorted(edits)


def _comparisons(body: str) -> Iterator[_Site]:
    """Raises the side of a comparison that is the bound, whichever way the comparison faces."""
    for keyword in _CONDITION.finditer(body):
        for clause in _CLAUSE.finditer(
            body, keyword.end(), _argument_ends(body, keyword.end())[-1]
        ):
            order = _ORDER.search(body, *clause.span())
            if order is None or _OUT_OF_REACH.search(clause[0]):
                continue
            left, right = body[clause.start() : order.start()], body[order.end() : clause.end()]
            if _BOUND.search(right):
                bound_is_left = False
            elif _BOUND.search(left) or _LENGTH.search(left):
                # `length < 4` and `end - at > 4` ask for room, but `length > 400` sets a limit.
                asks_for_room = order[0][0] == "<" or " - " in left
                bound_is_left = asks_for_room or not _CONSTANT.fullmatch(right)
            elif _LENGTH.search(right):
                bound_is_left = False
            else:
                continue
            if right.strip("() \n") == "0":
                continue
            if bound_is_left:
                yield _Site(order.start(), Kind.WEAKEN, "+ {} ", _SLACKS)
            else:
                yield _Site(order.end(), Kind.WEAKEN, " {} +", _SLACKS)


def _size_arguments(body: str, calls: Mapping[str, int], kind: Kind) -> Iterator[_Site]:
    for name, index in calls.items():
        for call in re.finditer(rf"\b(?:{name})\s*\(", body):
            yield _Site(_argument_ends(body, call.end())[index], kind, " - {}")


def _growing_lengths(body: str) -> Iterator[_Site]:
    for statement in _GROWING_LENGTH.finditer(body):
        yield _Site(statement.end(), Kind.SHORTEN, " - {}")


def _early_frees(body: str, releases: list[tuple[str, str]]) -> Iterator[_Site]:
    """At the start of a branch, frees a block that the function uses and the library frees."""
    for pointer, statement in releases:
        word = rf"(?<![\w>.]){re.escape(pointer)}\b"
        # A local variable must have been set, or the edit would free whatever the stack held.
        first = re.search(word if "->" in pointer else rf"{word}\s*=[^=]", body)
        if first is None:
            continue
        for branch in _BRANCH.finditer(body, 0 if "->" in pointer else first.end()):
            condition = branch["condition"] or ""
            if not (_OUT_OF_REACH.search(condition) or _FAILED_CALL.search(condition)):
                yield _Site(branch.end(), Kind.FREE, f" {statement.format(pointer)};")


def _releases_in(code: str, dialect: Dialect) -> set[tuple[str, str]]:
    return {
        (match["pointer"], statement)
        for pattern, statement in dialect.releases.items()
        for match in re.finditer(pattern, code)
    }


def _argument_ends(code: str, start: int) -> list[int]:
    """The commas and the closing parenthesis of the list that begins at `start`."""
    ends, depth = [], 0
    for offset in range(start, len(code)):
        if depth == 0 and code[offset] in ",)":
            ends.append(offset)
        depth += (code[offset] == "(") - (code[offset] == ")")
        if depth < 0:
            return ends
    return [*ends, len(code)]
