"""Keeping the names in one file's inline assembly to that file, and to one copy of its code.

The whole program is assembled as one text, in which a label or a macro may be defined only once.
This edits IR as the user's clang prints it, because the link loses track of the files.
"""

import re

from pyfuzz.passes.syntax import globals_in, symbol, unescape

_ASSEMBLY = re.compile(
    r'^(module asm |  [^"\n]* asm [a-z ]*)"([^"\n]*)"(, "[^"\n]*"\(.*\)(?= #\d))?', re.MULTILINE
)
_NAME = r"[A-Za-z_.][\w.]*"
_STRING = r'"(?:\\.|[^"\\\n])*"'
_STATEMENT = re.compile(rf"((?:\s*[\w.${{}}:]+:)*\s*)({_NAME})?((?:{_STRING}|[^;\n])*)")
_WORD = re.compile(rf"{_STRING}|\$\{{[^}}]*\}}|(?<![\w.%\\@]){_NAME}")
_LABEL = re.compile(rf"(?<![^\s:])({_NAME}):")
_ASSIGNING, _EXPORTING = (".set", ".equ", ".equiv"), (".globl", ".global", ".weak")
_UNPRINTABLE = re.compile(rb'[^ -~]|["\\]')
_MAY_DEFINE_NAME = re.compile(rb'\.macro|(?:"|\\[nt]|;|^)\s*[A-Za-z_.][\w.]*:(?!:)')
_KEYWORD = re.compile(rb"asm_*\b[\w\s]{0,200}\(")


def may_define_names(source: bytes) -> bool:
    return b"asm" in source and bool(_KEYWORD.search(source) and _MAY_DEFINE_NAME.search(source))


def localize_names(ir: str, suffix: str) -> str:
    """`suffix` must differ from every other file's."""
    code = "\n".join(_decode(match[2]) for match in _ASSEMBLY.finditer(ir))
    labels, macros = _definitions(code)
    if not labels and not macros:
        return ir
    labels -= {*map(symbol, globals_in(ir)), *_operands(code, _EXPORTING)}

    def renamed(text: str, names: set[str]) -> str:
        return _WORD.sub(lambda word: word[0] + suffix * (word[0] in names), text)

    def edit_statement(statement: re.Match[str]) -> str:
        """A label may have an instruction's name, as `loop` often does."""
        before, head, rest = statement.groups("")
        head = renamed(head, labels if rest.lstrip().startswith("=") else macros)
        rest = renamed(rest, macros if head in (".macro", ".purgem") else labels)
        return renamed(before, labels) + head + rest

    def edit(match: re.Match[str]) -> str:
        text = _decode(match[2])
        is_single = match[3] and any(_definitions(text, with_constants=False))
        edited = _encode(_STATEMENT.sub(edit_statement, text))
        return f'{match[1]}"{edited}"{match[3] or ""}' + " noduplicate convergent" * bool(is_single)

    return _ASSEMBLY.sub(edit, ir)


def _definitions(code: str, with_constants: bool = True) -> tuple[set[str], set[str]]:
    """The symbols, and the macros. Code that undoes or guards its definitions may be repeated."""
    statements = _STATEMENT.findall(code)
    labels = {name for before, _, _ in statements for name in _LABEL.findall(before)}
    macros = _operands(code, (".macro",))
    if not with_constants:
        return (
            (set(), set())
            if ".ifndef" in code
            else (labels, macros - _operands(code, (".purgem",)))
        )
    labels |= {head for _, head, rest in statements if rest.lstrip().startswith("=")}
    return (labels | _operands(code, _ASSIGNING)) - {".", ""}, macros


def _operands(code: str, directives: tuple[str, ...]) -> set[str]:
    """The names that these directives apply to."""
    found = (
        _WORD.findall(rest) for _, head, rest in _STATEMENT.findall(code) if head in directives
    )
    return {name for names in found for name in (names if directives == _EXPORTING else names[:1])}


def _decode(text: str) -> str:
    return unescape(text).decode("latin-1")


def _encode(code: str) -> str:
    return _UNPRINTABLE.sub(lambda byte: b"\\%02X" % byte[0][0], code.encode("latin-1")).decode()
