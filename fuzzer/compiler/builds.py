"""The kinds of build, and what identifies one to the backend and to the cache.

Each kind with counters or code has a function of the same name in passes/pipelines.py.
`memory` uses `sanitized`.
"""

from enum import IntEnum
from typing import NamedTuple

import llvmlite

from pyfuzz.cache import digest, sources_digest
from pyfuzz.compiler.toolchain import Toolchain


class Concession(IntEnum):
    """What an unoptimised build gives up for code that builds only when it is optimised."""

    NONE = 0
    INLINE_BODIES = 1
    """The front end runs as for -O2, and so emits the bodies of C99 `inline` functions."""
    OPTIMISER = 2


class BuildKind(NamedTuple):
    name: str
    is_optimised: bool = False
    counter_bytes: int = 1
    is_whole_program: bool = True
    """If not, its files are compiled one by one."""
    is_sanitized: bool = False
    makes_code: bool = True
    has_meters: bool = False
    has_checks: bool = False
    """Redzones, meters and the allocator for them. They are left out unless ASan is chosen."""

    concession: Concession = Concession.NONE

    # What it needs in order to run whatever the fast build runs.
    stack_bytes: int = 64 << 20
    slowdown: int = 10
    extra_memory_mb: int = 0


FAST = BuildKind(
    "fast", is_optimised=True, has_meters=True, has_checks=True, stack_bytes=8 << 20, slowdown=1
)
CMPLOG = BuildKind("cmplog", has_meters=True, has_checks=True)
QUICK = CMPLOG._replace(name="quick")
"""A large target's cmplog build. It has counters too, to stand in until the fast one is ready."""
TRIAL = FAST._replace(is_optimised=False)
"""For trying out harnesses, which takes less time than optimising them would."""
EXACT = BuildKind("exact", counter_bytes=4)
SANITIZED = BuildKind("sanitized", is_whole_program=False, is_sanitized=True, extra_memory_mb=256)
MEMORY = SANITIZED._replace(name="memory")
"""MemorySanitizer cannot share a build with the others."""
LISTING = BuildKind("listing", is_whole_program=False, makes_code=False)
ROLES = BuildKind("roles", makes_code=False)
"""What passes/roles.py says of each line."""
OPTIONS = BuildKind("options", is_whole_program=False, makes_code=False)
"""What passes/options.py says of each source."""
KINDS = {kind.name: kind for kind in (FAST, CMPLOG, EXACT, SANITIZED, MEMORY)}


def build_key(toolchain: Toolchain, *parts: object) -> str:
    """Changes with each tool that has a hand in a build, pyfuzz's own files included."""
    own = sources_digest("compiler", "passes", "runtime")
    return digest(toolchain.identity, llvmlite.__version__, own, *parts)
