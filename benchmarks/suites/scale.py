"""OpenSSL and three of its harnesses: the time to the first execution, cold and after an edit."""

import shlex
import shutil
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from pathlib import Path

from benchmarks import stopwatch
from benchmarks.clang import find_clang
from benchmarks.debian import source_tree, source_version
from benchmarks.fuzzers.pyfuzz import executable
from benchmarks.options import add_selection
from benchmarks.pinning import usable_cores
from benchmarks.project_builds import PYFUZZ_CC
from benchmarks.results import Results, new_table
from benchmarks.tools import announce, run

_HARNESSES = "fuzz/asn1", "fuzz/x509", "fuzz/server"
_EDITED, _OLD, _NEW = "crypto/asn1/a_int.c", "if (blen > sizeof(*pr))", "if (blen > 8)"


@dataclass(frozen=True)
class _Way:
    compiler: str
    flags: str
    link_flags: str
    start: str
    """Runs each harness once."""


def define(parser: ArgumentParser) -> None:
    add_selection(parser, "--fuzzers", ("pyfuzz", "libfuzzer"))


def measure(options: Namespace) -> None:
    results = Results("scale", [], openssl=source_version("openssl"))
    table = new_table(
        "To the first execution",
        labels=("fuzzer", "build"),
        figures=("make", "start", "total", "memory"),
    )
    for name in options.fuzzers:
        tree = shutil.copytree(source_tree("openssl"), results.directory / name, symlinks=True)
        way = _ways(tree)[name]
        for label in ("cold", "after an edit"):
            announce(f"Building OpenSSL for {name}, {label}")
            costs = _build(tree, way, is_cold=label == "cold")
            results.save(**{f"{name}, {label}": costs})
            seconds = [each.seconds for each in costs]
            peak = max(costs, key=lambda each: each.peak_resident_bytes).peak_memory
            table.add_row(
                name, label, *(f"{each:.1f} s" for each in (*seconds, sum(seconds))), peak
            )
        shutil.rmtree(tree)
    table.caption = stopwatch.MEMORY_CAPTION
    results.finish(table)


def _ways(tree: Path) -> dict[str, _Way]:
    # The first entry of each queue follows that harness's first execution.
    seen = " && ".join(f"ls out/targets/{Path(n).name}/default/queue/id* 2>&1" for n in _HARNESSES)
    cache, named = shlex.quote(str(tree / "cache")), " ".join(_HARNESSES)
    start = f"""rm -f out/targets/*/default/queue/*
    PYFUZZ_CACHE={cache} {executable()} run {named} -o out &
    until {{ {seen}; }} > /dev/null; do kill -0 $!; sleep 0.1; done
    kill -KILL $!"""
    alone = "; ".join(f"{each} -runs=1" for each in _HARNESSES)
    sanitized = "-O1 -fsanitize=address,fuzzer-no-link"
    return {
        "pyfuzz": _Way(PYFUZZ_CC.variables["CC"], "", "", start),
        "libfuzzer": _Way(str(find_clang().path), sanitized, "EX_LIBS=-fsanitize=fuzzer", alone),
    }


def _build(tree: Path, way: _Way, is_cold: bool) -> list[stopwatch.Cost]:
    make = f"make -j{len(usable_cores())}"
    script = f"{make} {way.link_flags} {' '.join(_HARNESSES)}"
    if is_cold:
        run([sys.executable, "-m", "pyfuzz", "doctor"])
        configure = f"CC={way.compiler} ./config no-shared enable-fuzz-libfuzzer {way.flags}"
        script = f"{configure}; {make} build_generated; {script}"
    else:
        source = tree / _EDITED
        source.write_text(source.read_text().replace(_OLD, _NEW, 1))
    return [
        stopwatch.cost_of(["env", "-C", tree, "sh", "-ec", each]) for each in (script, way.start)
    ]
