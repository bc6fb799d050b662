"""The runtime's files depend on one another one way, and few files know the processor."""

import re
import subprocess
from graphlib import TopologicalSorter
from pathlib import Path

from pyfuzz import runtime
from pyfuzz.compiler.flags import RUNTIME
from pyfuzz.compiler.toolchain import find_toolchain
from pyfuzz.passes.processors import PROCESSOR
from pyfuzz.platforms import PROCESSOR_NAMES

ROOT = Path(__file__).parents[1]
PROCESSOR_FILES = {
    "fuzzer/platforms.py",
    *(f"passes/processors/{name}.py" for name in ("__init__", *PROCESSOR_NAMES)),
    *(f"runtime/processors/{name}.c" for name in PROCESSOR_NAMES),
}
PROCESSOR_WORDS = re.compile(
    r"x86|amd64|\bx32\b|rdtsc|rdrand|rdseed|avx|\bs?sse\d|intrin\.h|\b_mm\d*_|\bREG_R"
    r"|\b(?:cmp|adc)b\b|aarch64|arm64|neon|rndr|cntvct",
    re.IGNORECASE,
)


def symbols(path, option):
    command = [find_toolchain().tool("llvm-nm"), "--extern-only", "--just-symbol-name", option]
    return set(subprocess.check_output([*command, path], text=True).split())


def runtime_dependencies(project):
    """For each C file, the other files whose symbols it uses."""
    sources = runtime.sources(PROCESSOR.machine)
    subprocess.run(
        [find_toolchain().clang, *RUNTIME, '-DPYFUZZ_COMMAND=""', "-c", *sources], check=True
    )
    objects = {source.stem: project.root / f"{source.stem}.o" for source in sources}
    # The linker sends a call of `open` to `__wrap_open`, also within the runtime.
    owners = {
        symbol.removeprefix("__wrap_"): name
        for name, path in objects.items()
        for symbol in symbols(path, "--defined-only")
    }
    return {
        name: {owners[each] for each in symbols(path, "--undefined-only") if each in owners}
        - {name}
        for name, path in objects.items()
    }


def test_the_runtime_has_no_cycle_and_its_header_gives_the_order(project):
    uses = runtime_dependencies(project)
    assert {"base", "libfuzzer"} <= uses["server"]
    TopologicalSorter(uses).prepare()  # This raises an error that names the files of a cycle.

    header = (runtime.DIRECTORY / "runtime.h").read_text()
    order = [PROCESSOR.machine, *re.findall(r"^/\* (\w+)\.c \*/$", header, re.MULTILINE)]
    for place, name in enumerate(order):
        assert uses[name].isdisjoint(order[place:]), name


def test_only_the_processors_own_files_name_it():
    naming = {
        str(path.relative_to(ROOT))
        for folder in ("corpus", "fuzzer", "passes", "runtime")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".py", ".c", ".h", ".cpp") and PROCESSOR_WORDS.search(path.read_text())
    }
    assert naming == PROCESSOR_FILES
