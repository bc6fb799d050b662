"""Finding the user's own feedback, which runtime/annotations.c records."""

import math
import re

from pyfuzz.passes.ir import Module
from pyfuzz.passes.syntax import globals_in
from pyfuzz.passes.table import Domain

_HASHED_FEATURES = 1 << 16
_EXTRA_SECTION = ', section "__libfuzzer_extra_counters"'
_ARRAY = re.compile(r" global ((?:\[\d+ x )*)i(\d+)")
_ALIGNMENT = re.compile(r", align (\d+)")


def find_annotations(module: Module) -> dict[Domain, int]:
    """The number of features that each kind needs."""
    declared = "".join(line for line in module.lines if line.startswith("declare "))
    hooks = set(re.findall(r"@__pyfuzz_ijon_(\w+)", declared))
    counters = [line for line in module.lines if line.startswith("@") and _EXTRA_SECTION in line]
    # Nothing in the program may read them, and the optimiser would then delete them.
    module.lines += (
        f"@pyfuzz.extra.{number} = weak hidden global ptr {globals_in(line)[0]}"
        for number, line in enumerate(counters)
    )
    return {
        Domain.EXTRA: sum(map(_bytes_of, counters)),
        Domain.ANNOTATED: _HASHED_FEATURES * bool(hooks - {"max"}),
        Domain.MAXIMA: _HASHED_FEATURES * ("max" in hooks),
    }


def _bytes_of(variable: str) -> int:
    """With room for its alignment. Any other type than an array gets an ample guess."""
    if not (array := _ARRAY.search(variable)):
        return _HASHED_FEATURES
    elements = math.prod(map(int, re.findall(r"\d+", array[1])))
    return elements * int(array[2]) // 8 + sum(map(int, _ALIGNMENT.findall(variable)))
