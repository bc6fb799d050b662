"""The other processor, as far as it can be tested from this one, and those that are refused."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import system_calls
from elftools.elf.elffile import ELFFile

import pyfuzz
from pyfuzz import runtime
from pyfuzz.compiler import flags, linker, preload
from pyfuzz.compiler.toolchain import find_toolchain
from pyfuzz.compiler.wraps import wrap_flags
from pyfuzz.executor import syscalls
from pyfuzz.passes.processors import PROCESSOR
from tests.processors import OTHER_MACHINE, only_on
from tests.project import harness

ROOT = Path(__file__).parents[1]
CROSS = f"--target={OTHER_MACHINE}-linux-gnu"
INSTRUMENTING = f"""
import os, re
from pathlib import Path
real = os.uname()
os.uname = lambda: os.uname_result([*real[:4], "{OTHER_MACHINE}"])
from llvmlite import binding
from pyfuzz.compiler import backend, builds, jobs, linker, toolchain
from pyfuzz.passes.table import EdgeTable
binding.initialize_all_targets()
binding.initialize_all_asmprinters()
binding.Target.from_default_triple = lambda: binding.Target.from_triple("{OTHER_MACHINE}-linux-gnu")
def as_text(machine, module):  # llvmlite has only this processor's assembler.
    lines = re.compile(r'^module asm "(.*)"$', re.MULTILINE)
    rest = machine.emit_assembly(binding.parse_assembly(lines.sub("", str(module))))
    return ";".join([*lines.findall(str(module)), rest]).encode()
binding.TargetMachine.emit_object = as_text
job = jobs.Job(builds.FAST, Path("t.bc"), Path("t.s"), toolchain.find_toolchain())
backend.run(job)
Path("map.s").write_text(linker.map_assembly([(job.symbols, EdgeTable.load(Path(jobs.TABLE)))], 1))
"""


@only_on("x86_64", "it compiles for ARM")
@pytest.mark.skipif(not Path("/usr/aarch64-linux-gnu/include").exists(), reason="needs ARM's libc")
def test_the_runtime_and_an_instrumented_target_link_for_arm(project):
    body = """uint64_t ticks; asm volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks));
      char copy[8]; memcpy(copy, data, size);
      for (size_t at = 0; at < size; at++) if (ticks / copy[at] == 3) abort();"""
    project.clang(CROSS, *flags.BITCODE, "-c", project.write("t.c", harness(body)), "-o", "t.bc")
    subprocess.run([sys.executable, "-c", INSTRUMENTING], check=True)
    code = Path("t.s").read_text()
    assert "cntvct" not in code
    assert all(f"__pyfuzz_{n}" in code for n in ("nanoseconds", "saw_poison"))
    assert "brk\t#0x5503" in code

    clang, sources = find_toolchain().clang, runtime.sources(OTHER_MACHINE)
    for library, names in preload._SOURCES.items():
        files = [runtime.DIRECTORY / "preload" / f"{name}.c" for name in names]
        subprocess.run([clang, CROSS, *flags.PRELOAD, *files, "-o", library], check=True)
    strict = [clang, CROSS, *flags.RUNTIME, '-DPYFUZZ_COMMAND=""']
    subprocess.run([*strict, "-c", *sources], check=True)
    wraps = wrap_flags(linker._hooked_names(sources))
    objects = [f"{each.stem}.o" for each in sources]
    project.clang(CROSS, "-fuse-ld=lld", "-no-pie", "map.s", "t.s", *objects, *wraps, "-o", "t")
    with Path("t").open("rb") as binary:
        assert ELFFile(binary).get_machine_arch() == "AArch64"


def test_each_named_system_call_exists_somewhere():
    tables = syscalls.OPENS, syscalls.DIRECTORY_CHANGES, syscalls.METADATA_CHANGES
    tables += syscalls.TRACELESS, syscalls.FORBIDDEN, syscalls.OBSTACLES
    assert {name for table in tables for name in table} <= set(system_calls.syscalls().names())


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("sys.platform", "darwin"),
        ("os.uname", lambda: os.uname_result(["Linux", "", "", "", "riscv64"])),
    ],
)
def test_another_platform_gets_one_message(project, monkeypatch, name, value):
    monkeypatch.setattr(name, value)
    monkeypatch.chdir(ROOT)
    run = project.text("status", "out")
    assert (run.status, run.err.count("\n")) == (2, 1)
    assert "Use a Linux container" in run.err
    with pytest.raises(pyfuzz.PyfuzzError, match="Use a Linux container"):
        pyfuzz.build("t.c")
    with pytest.raises(SystemExit, match="Use a Linux container"):
        runpy.run_path("setup.py")


@pytest.mark.parametrize("operation", ["/ (data[0] - 'B')", "% (data[0] == 'B' ? -1 : 2)"])
def test_a_bad_division_is_found_without_sanitizers(project, operation):
    body = f"if (size) sink = least {operation}; // BUG"
    project.write("t.c", harness(body, "volatile int sink, least = -2147483647 - 1;"))
    run = project.fuzz("t.c", "-i", project.seeds(b"B", b"C"), runs=0)
    assert [(n["kind"], n["frames"][0]["line"]) for n in run["findings"]] == [
        ("fpe", project.line_of("t.c"))
    ]


@pytest.mark.parametrize("sanitize", ["address", "address,undefined"])
def test_nothing_runs_on_after_a_division_by_zero(project, sanitize):
    body = "char *p = malloc(8);\nint n = 8 / size; // BUG\np[8 - n] = 1; free(p);"
    project.write("t.c", harness(body))
    run = project.json("replay", "t.c", "--sanitize", sanitize, "-i", project.write("empty", b""))
    assert run.kinds == ["fpe"]
    assert run["findings"][0]["frames"][0]["line"] == project.line_of("t.c")


def test_a_helper_that_takes_a_small_structure_does_not_merge_its_callers_bugs(project):
    before = """struct span { char *start; size_t size; };
      __attribute__((noinline)) char at(struct span text, size_t n) { return text.start[n]; }"""
    body = """if (size == 1) return at((struct span){0, 0}, size);
      if (size == 2) return at((struct span){(char *)16, 0}, size);"""
    project.write("t.c", harness(body, before))
    assert project.json("replay", "t.c", "-i", project.seeds("a", "bb")).kinds == ["segv"] * 2


def test_a_finding_from_the_other_processor_counts_as_fixed_only_once_it_has_shown_here(project):
    def fixed_after(body):
        project.write("t.c", harness(body))
        run = project.json("replay", "out")
        return json.loads(report.read_text())["fixed"], "This processor is not" in run.err

    bug = "if (size == 2) abort();"
    project.fuzz(project.write("t.c", harness(bug)), runs=500)
    (report,) = project.root.glob("out/default/findings/*.json")
    report.write_text(report.read_text().replace(PROCESSOR.machine, OTHER_MACHINE))
    assert fixed_after("") == (False, True)
    assert fixed_after(bug) == (False, False)
    assert fixed_after("") == (True, False)
