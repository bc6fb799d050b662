"""Each example of the user docs runs, taken from the Markdown as it stands."""

import json
import os
import re
import shlex
import shutil
import subprocess
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import pyfuzz
from pyfuzz.corpus.grammar import load_grammar
from tests.project import PYFUZZ, harness, program

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES.remove(ROOT / "docs/pull-requests.md")  # test_diff.py runs its script.

NOT_RUN = {
    r"^make (demo|test)$": "They install packages. The demo's own command is run below.",
    r"^make test-arm$": "It takes most of an hour.",
    r"^\. \.venv/bin/activate$": "The tests already run in that environment.",
    r"^pip install ": "It would change the environment of the tests.",
    r"^enable_testing": "test_project.py has a CMake project.",
    r" --ray ": "Ray may start only in the network namespace of test_cluster.py.",
}

# The first match wins. As a command's first word, DIR is a campaign; elsewhere it is an output.
PLACEHOLDERS = {
    r"\b(TARGET|SOURCES)\b|(?<= )\.\.\.": "harness.c library.c -Iinclude",
    r"^(pyfuzz \w+) DIR\b": r"\1 crashed",
    r"-i PATH\b": "-i seeds",
    r"-i FILE\b": "-i seeds/000",
    r"--mutator FILE\.py": "--mutator mutator.py",
    r"\bCRASH\b": "crash",
    r"\bDICT\b": "tokens.dict",
    r"\bOPTIONS\b": "--seed 1",
    r"\bARGS\b": "--quiet",
    r"\bPERCENT\b": "50",
    r"\bSECONDS\b": "1",
    r"(-\w+) (DIR|FILE|NAME|BINARY)\b": r"\1 {command}\1",
}
OUTPUT_OPTIONS = ("-o", "--html", "--lcov", "--sarif")

HEADER = "int parse(const unsigned char *text, unsigned long size);\n"
LIBRARY = """int parse(const unsigned char *text, unsigned long size) {
  int depth = 0;
  for (unsigned long at = 0; at < size; at++)
    if (text[at] == '{') depth++;
  return depth;
}
"""
BUGGY_LIBRARY = LIBRARY.replace("return depth;", "return depth ? depth : size ? text[size] : 0;")
CONFIGURE = """#!/bin/sh
cat > Makefile <<END
all:
\tmkdir -p lib/.libs
\t$CC -c lib/parse.c -o lib/parse.o
\tar rc lib/.libs/libexpat.a lib/parse.o
\t$CC xmlwf/xmlwf.c lib/.libs/libexpat.a -o xmlwf/xmlwf
END
"""
HARNESS = harness("parse(data, size);", '#include "parse.h"')
TOOL = program(
    """FILE *file = fopen(argv[argc - 1], "rb");
    if (!file) abort();
    parse(data, fread(data, 1, sizeof data, file));
    fclose(file);""",
    HEADER,
)
FILES = {
    "include/parse.h": HEADER,
    "harness.c": HARNESS,
    "second.c": harness("parse(data, size / 2);", HEADER),
    "build/compile_commands.json": json.dumps(
        [
            {"directory": "..", "file": n, "command": "cc -Iinclude"}
            for n in ("harness.c", "library.c")
        ]
    ),
    "library.c": LIBRARY,
    "lib.c": BUGGY_LIBRARY,
    "tool.c": TOOL + LIBRARY,
    "seeds/000": "{a}",
    "regressions/old": "{}",
    "crash": "x",
    "tokens.dict": 'open="{"\n',
    "mutator.py": "def fuzz(data, other, max_size):\n    return (data + other)[:max_size]\n",
    "expat/configure": CONFIGURE,
    "expat/lib/parse.h": HEADER,
    "expat/lib/parse.c": LIBRARY,
    "expat/xmlwf/xmlwf.c": TOOL,
    "expat/harness.c": HARNESS,
}


def examples(page):
    """The language and text of each Python block, shell line and command quoted with its words."""
    found = re.finditer(
        r"^```(\w*)\n(.*?)^```|`(pyfuzz \w+ (?:[A-Z]{3}|\.\.\.)[^`]*)`",
        page.read_text(),
        re.M | re.S,
    )
    for language, block, quoted in (match.groups() for match in found):
        if quoted:
            yield "sh", " ".join(quoted.split())
        elif language == "sh":
            lines = (re.sub(r"(^|\s+)#.*", "", n) for n in block.replace("\\\n", "").splitlines())
            yield from (("sh", line) for line in lines if line)
        elif language or "pyfuzz " in block:  # A block with neither is a drawing.
            yield language, block


def runnable(page):
    return [each for each in examples(page) if not any(re.search(n, each[1]) for n in NOT_RUN)]


def fill_in(line):
    """A synopsis becomes a command with all of its optional parts, and the first of each choice."""
    line = re.sub(r"(?<=\S)\.\.\.|\|[\w|]+(?=\])|[][]", "", line)
    for placeholder, value in PLACEHOLDERS.items():
        line = re.sub(placeholder, value.format(command=line.split()[1]), line)
    assert not re.search(r"(?<!\S)[A-Z]+(?!\S)", line), f"add to PLACEHOLDERS for: {line}"
    return line


def shorten(words):
    """Of two values for one option the later counts. One worker spares the others' start."""
    end = words.index("--") if "--" in words else len(words)
    limits = ["--time", "0.2", *["-j", "1"] * ("-j" not in words)]
    return [*words[:end], *limits, *words[end:]] if words[0] == "run" else words


def run_command(project, line):
    words = shorten(shlex.split(fill_in(line))[1:])
    has_bug = words[1:2] == ["crashed"]
    if has_bug and not Path("crashed").exists():
        project.json("run", "harness.c", "lib.c", "-Iinclude", "-i", "crash", "-o", "crashed",
                     "--runs", 0)  # fmt: skip
    if "--gdb" in words:
        if shutil.which("gdb"):
            with project.spawn(*words, stdin=subprocess.PIPE) as process:
                assert "lib.c:5" in process.communicate("")[0], line
        return
    run = project.text(*words)
    assert run.status == int(has_bug), f"{line}\n{run.out}{run.err}"
    assert run.out, line
    for option, value in pairwise(words):
        assert option not in OUTPUT_OPTIONS or Path(value).exists(), line


@pytest.fixture
def project(project, monkeypatch):
    for name, content in FILES.items():
        project.write(name, content)
    Path("expat/configure").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path(PYFUZZ).parent), prepend=os.pathsep)
    return project


@pytest.mark.parametrize("page", list(filter(runnable, PAGES)), ids=lambda page: page.name)
def test_the_examples_of_a_page_run_in_order(project, monkeypatch, capsys, page):
    for language, text in runnable(page):
        assert language in ("sh", "python", "lark"), f"nothing runs this example:\n{text}"
        if language == "lark":
            assert load_grammar(Path(project.write("example.lark", text))).rules
        elif language == "python":
            exec(re.sub(r"seconds=\d+", "seconds=1", text), {})
            assert "finding" not in text or "heap-buffer-overflow" in capsys.readouterr().out
        elif text.startswith("pyfuzz "):
            run_command(project, text)
        elif text.startswith("cd "):
            monkeypatch.chdir(text.removeprefix("cd "))
        else:
            subprocess.run(["sh", "-ec", text], check=True, timeout=120)


@pytest.mark.parametrize("pattern", NOT_RUN)
def test_each_excuse_is_still_needed(pattern):
    assert any(re.search(pattern, text) for page in PAGES for _, text in examples(page))


def test_the_demo_installs_no_extras_and_finds_its_bug(project):
    def recipe(goal):
        words = ["make", "--dry-run", "--always-make", "-C", ROOT, goal]
        return subprocess.check_output(words, text=True)

    extras = [
        re.findall(r"--editable '?\.(\[\w+\])?", recipe(n)) for n in ("demo", "test", "bench")
    ]
    assert extras == [[""], ["", "[dev]"], ["", "[bench]"]]
    shutil.copytree(ROOT / "examples", "examples")
    command = re.search(r"/pyfuzz (run [^;]*)", recipe("demo"))[1]
    assert project.json(*command.split(), "-j", 1).kinds == ["stack-buffer-overflow"]


def test_the_api_gives_what_its_table_says(project):
    table = (ROOT / "docs/extending.md").read_text().partition("## Mutators")[0]
    assert re.findall(r"^\| `(\w+)\(", table, re.M) == [
        "build", "run_input", "check_input", "fuzz", "minimize", "minimize_corpus", "coverage",
        "write_harnesses",
    ], "check the new function here"  # fmt: skip
    words = ("harness.c", "lib.c", "-Iinclude")
    target = pyfuzz.build(*words, run=pyfuzz.RunOptions(), sanitize="address")
    assert isinstance(target, pyfuzz.Target)

    execution = pyfuzz.run_input(target, b"{" * 300)
    assert execution.status is pyfuzz.Status.OK
    assert execution.map.max() >= 300
    same = pyfuzz.run_input(pyfuzz.Target(pyfuzz.TargetSpec(words)), b"{" * 300)
    assert np.array_equal(same.map, execution.map)

    assert pyfuzz.check_input(target, b"{}") == []
    (fault,) = pyfuzz.check_input(target, b"plain")
    assert (fault.kind, fault.frames[0].line) == ("heap-buffer-overflow", 5)

    smaller, same_fault = pyfuzz.minimize(target, b"plain")
    assert (smaller, same_fault.kind) == (b"0", fault.kind)
    assert pyfuzz.minimize(target, b"{{{{{{{{") == (b"{", None)

    result = pyfuzz.fuzz(target, "campaign", pyfuzz.CampaignOptions(runs=500, seed=1))
    assert result.stats.execs == 500
    assert [finding.fault.kind for finding in result.findings] == [fault.kind]
    assert result.findings[0].input.read_bytes() == b"0"

    inputs = project.seeds("{a", "{b", "{c", folder="alike")
    assert len(pyfuzz.minimize_corpus(target, [inputs]).kept) == 1
    coverage = pyfuzz.coverage(target, [inputs])
    assert coverage.ratios()["functions"] == (2, 2)
    assert len(coverage.files) == 2
    assert [blocker.line for blocker in coverage.blockers] == [5]

    library = pyfuzz.Target(pyfuzz.TargetSpec(("library.c",)))
    written = pyfuzz.write_harnesses(library, "fuzz", ["include/parse.h"])
    assert ([each.functions for each in written.files], written.skipped) == ([["parse"]], {})

    with pytest.raises(pyfuzz.PyfuzzError, match=r"missing\.c"):
        pyfuzz.build("missing.c")


def test_a_kept_executor_gives_status_edges_and_counts(project):
    project.write(
        "t.c",
        harness(
            "if (size == 1) abort();\nsink = parse(data, size);", "volatile int sink;" + HEADER
        ),
    )
    target = pyfuzz.build("t.c", "library.c")
    with target.fast_executor() as executor:
        for data in (b"{ab", b"{" * 300, b""):
            outcome, exact = executor.run(data), pyfuzz.run_input(target, data).map
            assert outcome.status is pyfuzz.Status.OK
            counts = dict(zip(outcome.edges.tolist(), outcome.counts.tolist(), strict=True))
            assert counts == {edge: min(exact[edge], 254) for edge in np.flatnonzero(exact)}
            assert executor.run(b"x").status is pyfuzz.Status.CRASH
