"""The lexical rules of printed LLVM IR.

The printer escapes quotes and line breaks inside strings, so `"[^"]*"` always spans one string.
"""

import os
import re

NAME = r'(?:"[^"]*"|[-\w.$]+)'

_STRUCTURE = re.compile(r'"[^"]*"|[][(){}<>, ]')
_STRING_OR_GLOBAL = re.compile(rf'"[^"]*"|(@{NAME})')
_ESCAPE = re.compile(rb"\\(\\|[0-9A-Fa-f]{2})")


def split(text: str, separator: str) -> list[str]:
    """Split at each comma or space that is outside all brackets and strings."""
    parts = []
    depth = start = 0
    for match in _STRUCTURE.finditer(text):
        token = match.group()
        if token in "([{<":
            depth += 1
        elif token in ")]}>":
            depth -= 1
        elif token == separator and depth == 0:
            parts.append(text[start : match.start()].strip())
            start = match.end()
    parts.append(text[start:].strip())
    return [part for part in parts if part]


def bracketed(text: str, opening: int) -> str:
    """What stands between the bracket at index `opening` and its partner."""
    depth = 0
    for match in _STRUCTURE.finditer(text, opening):
        token = match.group()
        if token in "([{<":
            depth += 1
        elif token in ")]}>":
            depth -= 1
            if depth == 0:
                return text[opening + 1 : match.start()]
    raise ValueError(f"unbalanced brackets in IR: {text}")


def globals_in(text: str) -> list[str]:
    """Each mention of a global, with its `@`."""
    return [name for name in _STRING_OR_GLOBAL.findall(text) if name] if "@" in text else []


def unescape(text: str) -> bytes:
    """The bytes that the inside of an IR string stands for."""
    return _ESCAPE.sub(
        lambda match: b"\\" if match[1] == b"\\" else bytes.fromhex(match[1].decode()),
        text.encode(),
    )


def symbol(name: str) -> str:
    """The linker's name for `@name`."""
    return os.fsdecode(unescape(name[1:].strip('"'))).removeprefix("\x01")


def field_types(structure: str) -> list[str]:
    return split(structure.strip("<{}>").strip(), ",")
