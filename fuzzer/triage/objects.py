"""What AddressSanitizer says of a bad access and of the object that it missed."""

import re

from pyfuzz.triage.fault import Access

_ACCESS = re.compile(r"^(?P<verb>READ|WRITE) of size (?P<size>\d+)", re.MULTILINE)
_HEAP = re.compile(r"^(?P<at>0x\w+) is located .* (?P<size>\d+)-byte region \[(?P<start>\w+)", re.M)
_GLOBAL = re.compile(
    r"^(?P<at>0x\w+) is located (?P<distance>\d+) bytes .*? global variable (?P<name>'.*?') "
    r".*\((?P<start>0x\w+)\) of size (?P<size>\d+)",
    re.MULTILINE,
)
_LOCAL = re.compile(
    r"\[(?P<start>\d+), (?P<end>\d+)\) (?P<name>'.*?').* <== Memory access at offset (?P<at>\d+)"
)


def describe_access(report: str, is_input: bool) -> tuple[Access, str] | None:
    """The access and a message about it, if the report is of one."""
    access = _ACCESS.search(report)
    if access is None:
        return None
    is_write, message = access["verb"] == "WRITE", access.group().lower()
    if found := _HEAP.search(report):
        size, noun = int(found["size"]), "the input" if is_input else "a heap block"
    elif found := min(_GLOBAL.finditer(report), key=lambda n: int(n["distance"]), default=None):
        size, noun = int(found["size"]), f"the global {found['name']}"
    elif found := _LOCAL.search(report):
        size, noun = int(found["end"]) - int(found["start"]), f"the local {found['name']}"
    else:
        return Access(is_write), message
    offset = int(found["at"], 0) - int(found["start"], 0)
    message += f" at offset {offset} of {noun} of size {size}"
    return Access(is_write, size, offset, noun), message
