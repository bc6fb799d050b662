"""Whole source files: a harness, the trial program, and a skeleton to fill in."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from itertools import chain, count
from pathlib import Path

from pygments.lexers import get_lexer_by_name

from pyfuzz.harness.library import Library
from pyfuzz.harness.model import Function
from pyfuzz.harness.parsing import USUAL_HEADERS
from pyfuzz.harness.plan import Plan
from pyfuzz.harness.statements import Line, Statements
from pyfuzz.runtime import HARNESS

_TEMPLATES = Path(__file__).with_name("templates")
_VARIABLE = re.compile(r"«(\w+)#\d+»")
_HELPER_NAME = re.compile(r"^static [\w *]*?(\w+)[(;,]", re.MULTILINE)
_NO_CLASH = re.compile(r'(?:\.|->|::|\b(?:struct|union|enum) )\w+|"[^"]*"|^static .*\{\}?$', re.M)
"""Members, tags, strings and parameter lists, whose words a variable may have too."""
_WIDTH = 100
_PARAMETERS = "(const uint8_t *data, size_t size)"
_EXTENSIONS = re.compile(r"\b(?:fmemopen|memfd_create|strndup|fdopen|mmap)\(")
_INCLUDES = {
    "fcntl.h": r"\bopen\(",
    "setjmp.h": r"\bjmp_buf\b",
    "sys/mman.h": r"\bmemfd_create\(",
    "unistd.h": r"\b(?:close|pwrite)\(",
    "sstream": r"std::[io]stringstream",
    "string": r"std::string\b",
    "utility": r"std::move",
}
_LIBC_NAMES = frozenset({"index", "read", "write", "open", "close", "time", "stdin", "errno"})


def harness_text(plan: Plan, library: Library, includes: Sequence[str]) -> str:
    """`includes` are the library's headers as this file spells them."""
    statements = Statements(plan)
    body = statements.body()
    entries = [_entry(f"int {HARNESS}{_PARAMETERS}", body, library)]
    if plan.setup:
        head = "int LLVMFuzzerInitialize(int *argc, char ***argv)"
        entries.insert(0, _entry(head, [Line(f"{plan.setup.name}();")], library))
    lines = _joined([statements.stubs(body), *entries])
    lines = _file(_named(lines, library), library, includes, plan.functions)
    summary = f"/* Fuzzes {plan.name}. Written by `pyfuzz harness`; yours to edit. */"
    return "".join(f"{n}\n" for line in [Line(summary), *lines] for n in _wrapped(line.text))


def trial_lines(plans: Sequence[Plan], library: Library, sizes: dict[str, int]) -> list[Line]:
    """One program with every plan and all its alternatives. `sizes` are for templates/trial.c."""
    shared = [f"#define PYFUZZ_{name} {size}" for name, size in sizes.items()]
    shared += (_TEMPLATES / "trial.c").read_text().splitlines()
    lines, cases = list(map(Line, shared)), [Line("pyfuzz_trial->input++;")]
    for number, plan in enumerate(plans):
        statements = Statements(plan, is_trial=True)
        body = statements.body()
        own = [*statements.stubs(body), *_entry(f"static int pyfuzz_{number}{_PARAMETERS}", body)]
        lines += [each._replace(text=each.text.replace("»", f"{number:03}»")) for each in own]
        cases.append(Line(f"if (pyfuzz_trial->plan == {number}) pyfuzz_{number}(data, size);"))
    start = ["pyfuzz_share((*argv)[1]);", *(f"{n.setup.name}();" for n in plans[:1] if n.setup)]
    lines += _entry(
        "int LLVMFuzzerInitialize(int *argc, char ***argv)", [*map(Line, start)], library
    )
    lines += _entry(f"int {HARNESS}{_PARAMETERS}", cases, library)
    includes = [f'"{each}"' for each in library.headers]
    return _file(_named(lines, library), library, includes, library.api.callable)


def skeleton(library: Library) -> str:
    includes = [f'"{each.name}"' for each in library.headers]
    steps = "Make the library's objects, pass it `size` bytes at `data`, and release them all."
    body = _entry(f"int {HARNESS}{_PARAMETERS}", [Line(f"/* {steps} */")], library)
    head = ["#include <stddef.h>", "#include <stdint.h>", *(f"#include {n}" for n in includes), ""]
    return "\n".join([*head, *(each.text for each in body)])


def _entry(head: str, body: Sequence[Line], library: Library | None = None) -> list[Line]:
    linkage = 'extern "C" ' * bool(library and library.api.is_cxx)
    inside = [each._replace(text=f"  {each.text}") for each in (*body, Line("return 0;"))]
    return [Line(f"{linkage}{head} {{"), *inside, Line("}")]


def _joined(paragraphs: Iterable[Sequence[Line]]) -> list[Line]:
    lines: list[Line] = []
    for paragraph in filter(None, paragraphs):
        lines += [*[Line("")] * bool(lines and lines[-1].text), *paragraph]
    return lines


def _file(
    code: list[Line], library: Library, includes: Sequence[str], functions: Sequence[Function]
) -> list[Line]:
    """Adds the helpers, headers and prototypes that the code needs."""
    text = "\n".join(each.text for each in code)
    helpers: list[list[str]] = []
    for helper in reversed((_TEMPLATES / "helpers.c").read_text().strip().split("\n\n")):
        if re.search(rf"\b{_HELPER_NAME.findall(helper)[0]}\b", text):
            helpers.insert(0, helper.splitlines())
            text += helper
    extensions = ["#ifndef _GNU_SOURCE", "#define _GNU_SOURCE", "#endif"]
    standard = [*USUAL_HEADERS, *(n for n, use in _INCLUDES.items() if re.search(use, text))]
    standard += library.prototypes.includes if library.prototypes else []
    symbols = (each.symbol for each in functions)
    paragraphs = [
        extensions * (bool(_EXTENSIONS.search(text)) and not library.api.is_cxx),
        [f"#include <{each}>" for each in sorted(set(standard), key=lambda n: ("." not in n, n))],
        [f"#include {each}" for each in includes],
        "\n".join(library.prototypes.of(symbols)).splitlines() if library.prototypes else [],
        *helpers,
    ]
    return _joined([*(list(map(Line, each)) for each in paragraphs), code])


def _named(lines: list[Line], library: Library) -> list[Line]:
    """Gives each variable its hint as a name, or else its initial or a number."""
    plain = _VARIABLE.sub("", "\n".join(each.text for each in lines))
    taken = set(re.findall(r"\w+", _NO_CLASH.sub("", plain)))
    taken |= _LIBC_NAMES | {"data", "size", "options", "extra", "unread", "on_failure"}
    taken |= {each.name for each in library.api.functions}
    taken |= {each.name for each in library.api.records.values()}
    given: dict[str, str] = {}
    lexer = get_lexer_by_name("c++")

    def name(variable: re.Match[str]) -> str:
        if variable[0] not in given:
            hint = variable[1]
            is_keyword = str(next(lexer.get_tokens(f"{hint} ;"))[0]).startswith("Token.Keyword")
            numbered = (f"{hint}{each}" for each in count(2))
            initial = [hint[0]] * (hint not in given.values())  # As in `parser *p`.
            names = chain([hint] * (not is_keyword), initial, numbered)
            given[variable[0]] = next(each for each in names if each not in taken)
            taken.add(given[variable[0]])
        return given[variable[0]]

    return [each._replace(text=_VARIABLE.sub(name, each.text)) for each in lines]


def _wrapped(line: str) -> list[str]:
    if len(line) <= _WIDTH or line.startswith("#"):
        return [line]
    indent = " " * (len(line) - len(line.lstrip()) + 4)
    joined = re.sub(
        r"(?<=[^,| ])(?<!&&) (?=\S)", "\0", line
    )  # It breaks only after a comma or an operator.
    lines = textwrap.wrap(
        joined, _WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
    return [each.replace("\0", " ") for each in lines]
