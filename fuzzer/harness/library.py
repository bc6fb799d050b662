"""Reading a library: its public headers, and what its code adds to them."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from clang.cindex import CursorKind

from pyfuzz.compiler.program import Source
from pyfuzz.compiler.toolchain import demangle
from pyfuzz.errors import PyfuzzError
from pyfuzz.harness import names
from pyfuzz.harness.code import Code
from pyfuzz.harness.declarations import Reader, is_function, public_cursors
from pyfuzz.harness.inputs import length_place
from pyfuzz.harness.macros import Macros
from pyfuzz.harness.model import Api, Form, Kind, Record, Type
from pyfuzz.harness.names import split_words
from pyfuzz.harness.parsing import Dialect, errors, normal
from pyfuzz.harness.prototypes import Prototypes
from pyfuzz.harness.public import HEADER_ENDINGS, included_by, own_headers, public_headers
from pyfuzz.runtime import HARNESS
from pyfuzz.target import Target

_STATIC_ENTRY = re.compile(rb"\bstatic\s+int\s+(%s|main)\s*\(" % HARNESS.encode())
_PREFIX_SHARE, _LIKENESS = 0.6, 0.8


@dataclass(frozen=True)
class Library:
    api: Api
    dialect: Dialect
    headers: list[Path]
    """What a harness includes."""
    instructions: int
    """The size of its IR."""
    prototypes: Prototypes | None = None
    """What it declares by itself, if there are no headers."""


def read_library(target: Target, named: Sequence[Path]) -> Library:
    """`named` are the public headers, if the user gives them."""
    program, toolchain = target.program, target.toolchain
    named = [*named, *(each for each in target.spec.files if each.suffix in HEADER_ENDINGS)]
    named = list(dict.fromkeys(normal(str(each.absolute())) for each in named))
    if absent := [each for each in named if not each.is_file()]:
        raise PyfuzzError(f"There is no file {absent[0]}. --api takes a public header's path.")
    sources = [each for each in program.all_sources if each.language in ("c", "c++")]
    if not sources:
        raise PyfuzzError(
            "The target has no C or C++ source, and other code gives no coverage. Name its source "
            "files, or build it with CC=pyfuzz-cc. For a library that is only a header, name a "
            "file that includes it."
        )
    code = Code(target.builder.bitcode(), program.files)
    _refuse_near_entry_points(target, code)
    target.progress.stage("Reading the headers")
    own, readings = own_headers(program), []
    for language in sorted({each.language for each in sources}):
        dialect = Dialect.of(sources, language, toolchain)
        readings.append(_read(dialect, named or public_headers(own, dialect, code), own, code))
    if not named and not any(each.api.callable for each, _ in readings):
        readings = [
            _read(each.dialect, own, own, code) for each, _ in readings if not code.exported
        ]
        readings = readings or [_read_sources(target, sources, code)]
    library, error = max(readings, key=lambda each: (not each[1], len(each[0].api.callable)))
    if error and named:
        raise PyfuzzError(
            f"A harness could not include the headers:\n{error}\nGive --api the headers in the "
            "order in which a user includes them, and add the -I and -D flags that they need."
        )
    _name_parameters(library, sources)
    _split_names(library.api)
    _type_handles(library.api)
    return library


def _read(
    dialect: Dialect, headers: list[Path], own: Sequence[Path], code: Code
) -> tuple[Library, str]:
    """Returns the first error in the library's files too."""
    api, unit = Api(dialect.is_cxx), dialect.parse(headers)
    wanted = included_by(headers, unit, own)
    wanted = {n for n in wanted if n in headers or not dialect.toolchain.is_system_file(str(n))}
    cursors = list(public_cursors(unit.cursor, lambda name: normal(name) in wanted))
    reader, macros = Reader(api), Macros(cursors)
    for cursor in cursors:
        reader.add(cursor)
    api.strings = macros.strings
    if macros.probe:
        api.constants += macros.groups(dialect.parse(headers, macros.probe, bodies=False))
    constants = (each for group in api.constants for each in group)
    bits = {n.name.rpartition("::")[2]: n.value for n in constants if n.value.bit_count() == 1}
    for function in api.functions:
        code.describe(function, bits)
    problems = (text for path, text in errors(unit).items() if path in wanted)
    return Library(api, dialect, headers, code.instructions), next(problems, "")


def _read_sources(target: Target, sources: Sequence[Source], code: Code) -> tuple[Library, str]:
    """Without a header, the functions that are not static are the interface."""
    language = max(each.language for each in sources)
    dialect, own = Dialect.of(sources, language, target.toolchain), set(target.program.paths)
    api, cursors, includes = Api(dialect.is_cxx), [], []
    for source in (each for each in sources if each.language == language):
        unit = dialect.parse([Path(source.directory, source.name)], bodies=False)
        for cursor in public_cursors(unit.cursor, lambda name: normal(name) in own):
            if cursor.kind == CursorKind.FUNCTION_DECL and cursor.mangled_name in code.exported:
                cursors.append(cursor)
            elif cursor.kind == CursorKind.INCLUSION_DIRECTIVE:
                is_system = normal(cursor.get_included_file().name) not in own
                includes += [cursor.spelling] * is_system
    reader = Reader(api)
    for cursor in cursors:
        reader.add(cursor)
    for function in api.functions:
        code.describe(function, {})
    return Library(
        api, dialect, [], code.instructions, Prototypes(cursors, includes, dialect.is_cxx)
    ), ""


def _name_parameters(library: Library, sources: Sequence[Source]) -> None:
    """Some headers leave the names out, and the definitions have them."""
    unnamed = {
        each.symbol: each
        for each in library.api.callable
        if each.form is Form.FUNCTION and len(each.parameters) > 1
        if not all(parameter.name for parameter in each.parameters)
    }
    for source in sources:
        path, text = Path(source.directory, source.name), source.files[source.name]
        # A macro may add a suffix to the name in the source.
        stems = (each.own_name.rstrip("_0123456789") for each in unnamed.values())
        if any(each.encode() in text for each in stems):
            dialect = Dialect.of([source], source.language, library.dialect.toolchain)
            unit = dialect.parse([path], bodies=False)
            for cursor in filter(is_function, public_cursors(unit.cursor, str(path).__eq__)):
                arguments = [each.spelling for each in cursor.get_arguments()]
                if all(arguments) and (function := unnamed.pop(cursor.mangled_name, None)):
                    for parameter, name in zip(function.parameters, arguments, strict=False):
                        parameter.name = name


def _split_names(api: Api) -> None:
    """A library's prefix says nothing about a function, whichever word it is."""
    plain = [each for each in api.functions if "::" not in each.name]
    firsts = Counter(word for each in plain for word in split_words(each.name)[:1])
    prefixes = {word for word, n in firsts.items() if n > max(1, _PREFIX_SHARE * len(plain))}
    for function in api.functions:
        words = split_words(function.name)
        function.words = words[1:] if words[1:] and words[0] in prefixes else words


def _type_handles(api: Api) -> None:
    """A plain `void *` from `tk_create` is an object, which the other `tk_` functions take."""
    for maker in api.callable:
        is_untyped = maker.result.inner.kind is Kind.VOID and maker.words not in names.MEMORY
        subject = set(split_words(maker.name)) - names.CREATES.words
        if not (is_untyped and maker.words in names.CREATES):
            continue
        api.records[maker.symbol] = Record("handle")
        handle = Type(Kind.RECORD, "void", record=maker.symbol)
        maker.result = replace(maker.result, target=handle)
        for user in api.callable:
            is_related = user is not maker and not subject.isdisjoint(split_words(user.name)[:1])
            for first in user.parameters[:1] * is_related:
                is_buffer = length_place(user.parameters, 0) is not None
                if first.type.inner.kind is Kind.VOID and not is_buffer:
                    held = replace(handle, is_const=first.type.inner.is_const)
                    first.type = replace(first.type, target=held)


def _refuse_near_entry_points(target: Target, code: Code) -> None:
    """Its author has meant to write a harness, and would not notice that it never runs."""
    defined = [each.partition("(")[0] for each in demangle(sorted(code.exported), target.toolchain)]
    statics = (_STATIC_ENTRY.search(each.files[each.name]) for each in target.program.all_sources)
    for name in [*defined, *(f"static {each[1].decode()}" for each in statics if each)]:
        plain = re.sub(r".*[: ]|_", "", name).lower()
        likeness = difflib.SequenceMatcher(None, plain, HARNESS.lower()).ratio()
        is_main = sorted(plain) == sorted("main") and "::" not in name
        if (likeness >= _LIKENESS or is_main) and name not in code.exported & {HARNESS, "main"}:
            raise PyfuzzError(
                f"The target has no entry point, but it defines `{name}`. Spell it `main`, or\n"
                f"  int {HARNESS}(const uint8_t *data, size_t size)\n"
                'Do not make it static, and in C++ declare the latter extern "C".'
            )
