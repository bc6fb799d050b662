"""Dictionaries of tokens, in the format of AFL++ and libFuzzer."""

import codecs
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from pyfuzz.corpus.inputs import Warn, find_inputs, read_input, read_inputs
from pyfuzz.errors import PyfuzzError

_ENTRY = re.compile(rb'(?:[^"=#]*=?\s*)"(.*?)"\s*(?:#[^"]*)?', re.DOTALL)
_ESCAPE = re.compile(rb"\\(x[0-9A-Fa-f]{2}|.?)", re.DOTALL)
_ESCAPED = dict(zip(b"\\\"'abfnrtv0", b"\\\"'\a\b\f\n\r\t\v\0", strict=True))


def load_dictionaries(paths: Iterable[Path], warn: Warn) -> list[bytes]:
    """The distinct tokens, in order. A directory holds one token per file."""
    tokens: list[bytes] = []
    for path in paths:
        if path.is_dir():
            found = [each.data for each in read_inputs(find_inputs([path], warn), warn)]
        else:
            try:
                found = list(parse_dictionary(read_input(path), str(path), warn))
            except PyfuzzError as error:
                raise PyfuzzError(f"Cannot read the dictionary {error}") from error
        if not any(found):
            raise PyfuzzError(f'{path} holds no tokens. Each line should look like: name="value"')
        tokens += found
    return list(dict.fromkeys(filter(None, tokens)))


def parse_dictionary(text: bytes, name: str, warn: Warn) -> Iterator[bytes]:
    if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise PyfuzzError(f"{name}: it is UTF-16. Save it as UTF-8.")
    for number, line in enumerate(text.splitlines(), start=1):
        line = line.removeprefix(codecs.BOM_UTF8).strip()
        if not line or line.startswith(b"#"):
            continue
        try:
            yield _parse_entry(line)
        except ValueError as error:
            warn(f"Skipped {name}:{number}: {error}.")


def _parse_entry(line: bytes) -> bytes:
    entry = _ENTRY.fullmatch(line)
    if entry is None:
        raise ValueError('expected "value" or name="value"')
    return _ESCAPE.sub(_unescape, entry[1])


def _unescape(escape: re.Match[bytes]) -> bytes:
    code = escape[1]
    if len(code) == len("xNN"):
        return bytes.fromhex(code[1:].decode())
    if not code or code[0] not in _ESCAPED:
        raise ValueError(r"a backslash must be written \\, and a byte \xNN")
    return bytes([_ESCAPED[code[0]]])
