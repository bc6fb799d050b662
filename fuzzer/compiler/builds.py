"""The kinds of build. Each has a function of the same name in passes/pipelines.py."""

from typing import NamedTuple


class BuildKind(NamedTuple):
    name: str
    is_optimised: bool = False
    counter_bytes: int = 1
    is_whole_program: bool = True
    """If not, its files are compiled one by one."""
    is_sanitized: bool = False
    makes_code: bool = True

    # What it needs in order to run whatever the fast build runs.
    stack_bytes: int = 64 << 20
    slowdown: int = 10
    extra_memory_mb: int = 0


FAST = BuildKind("fast", is_optimised=True, stack_bytes=8 << 20, slowdown=1)
CMPLOG = BuildKind("cmplog")
EXACT = BuildKind("exact", counter_bytes=4)
SANITIZED = BuildKind("sanitized", is_whole_program=False, is_sanitized=True, extra_memory_mb=256)
LISTING = BuildKind("listing", is_whole_program=False, makes_code=False)
KINDS = {kind.name: kind for kind in (FAST, CMPLOG, EXACT, SANITIZED)}
