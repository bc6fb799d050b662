"""For the tests' own code that depends on the processor."""

import pytest

from pyfuzz.passes.processors import PROCESSOR
from pyfuzz.platforms import PROCESSOR_NAMES

(OTHER_MACHINE,) = PROCESSOR_NAMES.keys() - {PROCESSOR.machine}


def pick(**by_machine):
    return by_machine[PROCESSOR.machine]


def only_on(machine, reason):
    return pytest.mark.skipif(PROCESSOR.machine != machine, reason=reason)


LATE_SNAPSHOTS = only_on("x86_64", "the kernel hands system calls to a process only on x86-64")
