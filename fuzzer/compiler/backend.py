"""The LTO stage, as a program: LLVM's memory and options stay out of the fuzzing process."""

import argparse
import gc
import os
from pathlib import Path

from pyfuzz.passes import llvm, pipelines
from pyfuzz.passes.entropy import replace_entropy

_PIPELINES = {
    "fast": pipelines.fast,
    "exact": pipelines.exact,
    "uncounted": pipelines.uncounted,
    "listing": pipelines.listing,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipeline", choices=_PIPELINES)
    parser.add_argument("bitcode", type=Path)
    parser.add_argument("object", type=Path, help="the edge table is written beside it")
    parser.add_argument("--real-entropy", action="store_true")
    arguments = parser.parse_args()

    gc.disable()  # The model is millions of objects that all live to the end.
    llvm.keep_crash_sites_apart()
    is_listing = arguments.pipeline == "listing"
    module = llvm.read_bitcode(arguments.bitcode.read_bytes(), keep_dead_code=is_listing)
    if not arguments.real_entropy:
        replace_entropy(module)
    code, table = _PIPELINES[arguments.pipeline](module)
    arguments.object.write_bytes(code)
    if table:
        table.save(arguments.object.with_name("table.npz"))
    os._exit(0)  # Freeing those objects one by one would take longer than a small build.


if __name__ == "__main__":
    main()
