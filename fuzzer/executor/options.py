"""How a target is run. The command line reads the defaults, so this imports nothing heavy."""

import re
from dataclasses import dataclass

from pyfuzz.errors import PyfuzzError

INPUT_PLACEHOLDER = "@@"
MODES = ("auto", "persistent", "reset", "fork")
STDIN, FILE, ARGUMENT, VARIABLE, SOCKET = "stdin", "file", "arg", "env", "socket"
_WAYS = re.compile(r"stdin|file|arg|socket|env:[^=]{1,1000}|file:(?!/)(.*/)?(?!\.\.?$)[^/]{1,255}")


@dataclass(frozen=True)
class RunOptions:
    arguments: tuple[str, ...] = ()
    timeout_ms: int = 1000
    memory_mb: int = 2048
    mode: str = "auto"
    confined: bool = True
    writable: tuple[str, ...] = ()
    """Absolute paths that a confined target may change, besides its scratch directory."""
    allow_network: bool = False
    input_via: str = ""
    """How a main() gets its input, as `--input-via` says it. By default that is worked out."""
    hidden: tuple[str, ...] = ()
    """Whole paths of files that the target is not to see. `Target` adds its old outputs."""

    @property
    def has_placeholder(self) -> bool:
        return any(INPUT_PLACEHOLDER in each for each in self.arguments)

    def check(self) -> None:
        if self.input_via and not _WAYS.fullmatch(self.input_via):
            raise PyfuzzError(
                f"--input-via does not know {self.input_via!r}. Give stdin, file, arg, socket, "
                "env:NAME, or file:NAME with a relative path."
            )
        if self.input_via in (FILE, ARGUMENT) and not self.has_placeholder:
            raise PyfuzzError(
                f"--input-via {self.input_via} needs @@ among the target's arguments, as in: -- @@"
            )
