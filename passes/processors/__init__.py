"""What depends on the processor. runtime/processors is the counterpart in C.

pyfuzz-cc loads this for every file of a build, so it must import nothing slow.
"""

from pyfuzz.passes.processors import aarch64, x86_64
from pyfuzz.platforms import machine

ORIGINAL = x86_64.PROCESSOR
"""Stored findings that name no processor were made on this one."""

PROCESSOR = {each.machine: each for each in (ORIGINAL, aarch64.PROCESSOR)}.get(machine(), ORIGINAL)
"""On any other, pyfuzz stops before it builds."""
