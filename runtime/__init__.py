"""The C that is linked into targets. It runs what it is handed, and holds no policy."""

from pathlib import Path

DIRECTORY = Path(__file__).parent

HARNESS = "LLVMFuzzerTestOneInput"
CUSTOM_MUTATOR, CUSTOM_CROSS_OVER = "LLVMFuzzerCustomMutator", "LLVMFuzzerCustomCrossOver"
AFL_INIT, AFL_LOOP, AFL_LENGTH = "__pyfuzz_afl_init", "__pyfuzz_afl_loop", "__pyfuzz_afl_length"
INTERFACE = (
    *("main", HARNESS, "LLVMFuzzerInitialize", CUSTOM_MUTATOR, CUSTOM_CROSS_OVER),
    *(AFL_INIT, AFL_LOOP, AFL_LENGTH),
)
"""What a target defines for the runtime, or calls in it, that changes how it is run."""
