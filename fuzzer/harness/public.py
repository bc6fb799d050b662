"""Working out which of a library's headers are meant for its users."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from clang.cindex import Cursor, CursorKind, TranslationUnit

from pyfuzz.compiler.program import Program
from pyfuzz.harness import names
from pyfuzz.harness.code import Code
from pyfuzz.harness.declarations import is_function, public_cursors
from pyfuzz.harness.parsing import Dialect, errors, normal

HEADER_ENDINGS = (".h", ".hh", ".hpp", ".hxx", ".h++", ".H")
_DISCLAIMER = re.compile(
    rb"(?i)\b(?:internal|private) (?:header|use|api|interface|declarations)"
    rb"|not (?:part of|in) the public|not (?:to )?be (?:used|included) (?:by|directly)"
)
_PREAMBLE_BYTES = 2500
_UNUSED_SHARE = 0.3
"""An internal header's functions exist because other files call them. A public one's need not."""


def own_headers(program: Program) -> list[Path]:
    """In the order of their inclusion. An amalgamation does not include the one beside it."""
    sources = [Path(each.directory, each.name) for each in program.all_sources]
    beside = [each.with_suffix(ending) for each in sources for ending in HEADER_ENDINGS]
    paths = dict.fromkeys(normal(str(each)) for each in (*program.paths, *beside))
    return [each for each in paths if each.suffix in HEADER_ENDINGS and each.is_file()]


def public_headers(headers: Sequence[Path], dialect: Dialect, code: Code) -> list[Path]:
    """Those that declare the library's functions, and that compile without the others."""
    shown = [each for each in headers if not _is_marked_private(each, headers)]
    declared = _declared(dialect.parse(shown, bodies=False), shown, code)
    exporting = [n for n, it in declared.items() if 2 * sum(map(_is_exported, it)) > len(it)]
    shares = {
        header: sum(each.mangled_name not in code.used for each in functions) / len(functions)
        for header, functions in declared.items()
    }
    installed = [each for each in declared if _is_installed(each, headers)]
    least = min(_UNUSED_SHARE, max(shares.values(), default=0))
    chosen = installed or exporting or [each for each in declared if shares[each] >= least]
    chosen = [each for each in shown if each in chosen]
    while chosen:
        unit = dialect.parse(chosen, bodies=False)
        roots = _roots(unit)
        if not (broken := {roots.get(each) for each in errors(unit)} & set(chosen)):
            break
        chosen.remove(next(each for each in chosen if each in broken))
    return chosen


def included_by(headers: Sequence[Path], unit: TranslationUnit, own: Sequence[Path]) -> set[Path]:
    """The public headers, and the library's others that they include and do not mark as private."""
    included = {normal(each.include.name) for each in unit.get_includes()}
    home = {each.parent for each in headers}
    near = {each for each in included if each in own or not home.isdisjoint(each.parents)}
    return {*headers, *(each for each in near if not _is_marked_private(each, [*own, *headers]))}


def _declared(
    unit: TranslationUnit, headers: Sequence[Path], code: Code
) -> dict[Path, list[Cursor]]:
    wanted, declared = set(headers), defaultdict(list)
    for cursor in public_cursors(unit.cursor, lambda name: normal(name) in wanted):
        if is_function(cursor) and cursor.mangled_name in code.exported:
            declared[normal(cursor.location.file.name)].append(cursor)
    return declared


def _is_exported(function: Cursor) -> bool:
    marks = (each for each in function.get_children() if each.kind == CursorKind.VISIBILITY_ATTR)
    return any(each.spelling == "default" for each in marks)


def _roots(unit: TranslationUnit) -> dict[Path, Path]:
    """For each file, the one at the top through which it came in."""
    roots: dict[Path, Path] = {}
    for each in unit.get_includes():
        path = normal(each.include.name)
        roots.setdefault(path, path if each.depth == 1 else roots[normal(each.source.name)])
    return roots


def _own_parts(header: Path, headers: Sequence[Path]) -> list[str]:
    """Its folders and its stem, from where the library's headers part."""
    shared = next(n for n in header.parents if all(n in each.parents for each in headers))
    return list(header.relative_to(shared).with_suffix("").parts)


def _is_marked_private(header: Path, headers: Sequence[Path]) -> bool:
    words = {word for part in _own_parts(header, headers) for word in names.split_words(part)}
    is_named_so = bool(words & names.PRIVATE.words) or header.stem.endswith("priv")
    says_so = _DISCLAIMER.search(header.read_bytes()[:_PREAMBLE_BYTES])
    return len(set(headers)) > 1 and (is_named_so or bool(says_so))


def _is_installed(header: Path, headers: Sequence[Path]) -> bool:
    return "include" in _own_parts(header, headers)[:-1]
