"""Text for reports: source lines, numbers, and users' strings made safe to show."""

import os
import re
from pathlib import Path

# Controls other than tab and newline, direction overrides, and bytes that were not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_PREVIEW_BYTES = 256


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(_escape, text)


def _escape(character: re.Match[str]) -> str:
    encoded = character.group().encode(errors="surrogateescape")
    return "".join(f"\\x{byte:02x}" for byte in encoded)


def short_path(path: str | Path) -> str:
    """Make a path relative to the working directory, if it lies below it."""
    return str(path).removeprefix(os.getcwd() + "/")  # noqa: PTH109


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    minutes, whole = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{whole:02}"


def abbreviated(number: float) -> str:
    for unit, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if number >= 0.9995 * size:
            return f"{number / size:.3g} {unit}"
    return f"{number:.0f}"


def preview(data: bytes) -> str:
    """The start of an input: as text if it mostly is, or else in hex."""
    head, more = data[:_PREVIEW_BYTES], " ..." * (len(data) > _PREVIEW_BYTES)
    if 4 * len(re.findall(rb"[^\t\n\r -~]", head)) <= len(head):
        return repr(head)[1:] + more
    return head.hex(" ") + more
