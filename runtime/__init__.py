"""The C that is linked into targets. It runs the inputs that the engine chooses."""

from pathlib import Path

DIRECTORY = Path(__file__).parent

HARNESS = "LLVMFuzzerTestOneInput"
CUSTOM_MUTATOR, CUSTOM_CROSS_OVER = "LLVMFuzzerCustomMutator", "LLVMFuzzerCustomCrossOver"
AFL_INIT, AFL_LOOP, AFL_LENGTH = "__pyfuzz_afl_init", "__pyfuzz_afl_loop", "__pyfuzz_afl_length"
RUN_DRIVER = "LLVMFuzzerRunDriver"
INTERFACE = (
    *("main", HARNESS, "LLVMFuzzerInitialize", CUSTOM_MUTATOR, CUSTOM_CROSS_OVER),
    *(AFL_INIT, AFL_LOOP, AFL_LENGTH, "__pyfuzz_afl_starts_off", RUN_DRIVER),
)
"""The symbols that change how a target is run, if it defines or calls them."""

OVERLAY, PEER = "libpyfuzz-overlay.so", "libpyfuzz-peer.so"
"""The libraries that are built from preload/."""


def sources(machine: str) -> list[Path]:
    return [*sorted(DIRECTORY.glob("*.c")), DIRECTORY / "processors" / f"{machine}.c"]
