"""One adapter for each fuzzer that is measured."""

from benchmarks.fuzzers.aflplusplus import AflPlusPlus
from benchmarks.fuzzers.interface import Fuzzer
from benchmarks.fuzzers.libfuzzer import LibFuzzer
from benchmarks.fuzzers.pyfuzz import Pyfuzz

FUZZERS: dict[str, Fuzzer] = {
    fuzzer.name: fuzzer for fuzzer in (Pyfuzz(), LibFuzzer(), AflPlusPlus())
}
_VALUE_PROFILE = LibFuzzer(value_profile=True)
SEARCHERS = FUZZERS | {_VALUE_PROFILE.name: _VALUE_PROFILE}
"""Value profile costs speed, but often gains coverage."""
