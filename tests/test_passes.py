"""Passes of one's own, IR in and out, and narrowing what is counted."""

import subprocess
from pathlib import Path

import llvmlite.binding as llvm
import pytest

from tests.processors import only_on
from tests.project import harness

EXAMPLE = Path(__file__).parents[1] / "examples/rdrand_pass.py"
CRASHES = harness("if (size == 2) abort();")


@only_on("x86_64", "the example adds rdrand")
def test_the_example_pass_runs_and_its_ir_is_written(project):
    words = ["build", "--emit-llvm", project.write("t.c", CRASHES), "-o", "t", "--pass", EXAMPLE]
    run = project.text(*words, "-v")
    before, after = (Path(f"t.{when}.ll").read_text() for when in ("before", "after"))

    assert "rdrand" not in before
    assert all(each in after for each in ("call { i64, i32 } @llvm.x86.rdrand.64()", "+rdrnd"))
    assert b"rdrand" in subprocess.check_output(["objdump", "-d", "t"])
    assert "run the fast passes (" in run.err
    assert project.fuzz("t", runs=500).kinds == ["abort"]


def test_bitcode_can_be_written(project):
    project.json("build", project.write("t.c", CRASHES), "-o", "t", "--emit-llvm", "bitcode")
    module = llvm.parse_bitcode(Path("t.after.bc").read_bytes())
    assert module.get_function("LLVMFuzzerTestOneInput")


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("def run(module):\n  module.nothing", "line 2, in run"),
        ("def run(module):\n  module.functions[0].blocks[0].instructions.pop()", "left invalid IR"),
        ("", "must define run"),
    ],
)
def test_a_broken_pass_is_named(project, code, words):
    run = project.json(
        "edges", project.write("t.c", CRASHES), "--pass", project.write("p.py", code)
    )
    assert words in run["error"]


OBJECTIVE_C = """
__attribute__((objc_root_class)) @interface Parser { Class isa; }
+ (void)check:(int)size;
@end
@implementation Parser
+ (void)check:(int)size { if (size == 2) abort(); }
@end
"""


@pytest.mark.parametrize(("flag", "output"), [("-S", "t.ll"), ("-c", "t.bc")])
def test_any_front_ends_ir_is_a_source(project, flag, output):
    found = subprocess.check_output(["gcc", "-print-file-name=libobjc.so"], text=True)
    if "/" not in found:
        pytest.skip("needs libobjc")
    project.write("t.m", harness("[Parser check:size];", OBJECTIVE_C))
    project.clang("-g", "-emit-llvm", flag, "t.m", "-o", output)
    (finding,) = project.fuzz(output, "-lobjc", runs=500)["findings"]
    assert finding["frames"][0]["line"] == project.line_of("t.m", "size == 2")


@pytest.mark.parametrize(
    ("options", "counted"),
    [
        (["--include", "vendor"], {"crc"}),
        (["--include", "*.cc", "--exclude", "LLVM*"], {"space::pick(int)"}),
        (["--exclude", "pick", "--exclude", "vendor/crc.c"], {"LLVMFuzzerTestOneInput"}),
    ],
)
def test_patterns_narrow_what_is_counted(project, options, counted):
    project.write("vendor/crc.c", "int crc(int n) { return n > 5 ? n / 3 : n * n; }")
    before = (
        'extern "C" int crc(int); namespace space { int pick(int n) { return n > 1 && crc(n); } }'
    )
    project.write("t.cc", harness('if (space::pick(size)) puts("");', before))
    project.json("build", "t.cc", "vendor/crc.c", *options, "-o", "binary")

    assert {each["function"] for each in project.json("edges", "binary")["edges"]} == counted
    assert project.json("cov", "binary", "-i", "t.cc")["functions"] == {"covered": 1, "total": 1}
