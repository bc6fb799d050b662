"""Where pyfuzz runs. setup.py reads this too, so it imports nothing of pyfuzz."""

import os
import sys

PROCESSOR_NAMES = {"x86_64": "x86-64", "aarch64": "64-bit ARM"}
OLDEST_GLIBC = (2, 28)
"""The runtime stands on glibc's allocator and on some of its internal names."""


def machine() -> str:
    return os.uname().machine if sys.platform == "linux" else ""


def obstacle() -> str:
    """Why pyfuzz cannot run here, and the way out. It is empty if pyfuzz can."""
    if machine() not in PROCESSOR_NAMES or sys.maxsize < 2**32:
        import platform

        width = " with a 32-bit Python" * (sys.maxsize < 2**32)
        return (
            f"pyfuzz runs on Linux on {' or '.join(PROCESSOR_NAMES.values())}, and this is "
            f"{platform.system()} on {platform.machine()}{width}. Use a Linux container or virtual "
            "machine for one of those processors."
        )
    try:
        libc = os.confstr("CS_GNU_LIBC_VERSION") or ""
    except (ValueError, OSError) as _:  # An older Python must get as far as pip's version check.
        libc = ""
    if tuple(map(int, libc.removeprefix("glibc ").split(".")[:2] if libc else ())) < OLDEST_GLIBC:
        return (
            f"pyfuzz needs glibc {'.'.join(map(str, OLDEST_GLIBC))} or later, and this system has "
            f"{libc or 'another C library, such as musl'}. Use a Debian or Ubuntu container."
        )
    return ""
