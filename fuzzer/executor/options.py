"""How a target is run. The command line reads the defaults, so this imports nothing heavy."""

from dataclasses import dataclass

INPUT_PLACEHOLDER = "@@"
MODES = ("auto", "persistent", "reset", "fork")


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
