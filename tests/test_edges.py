"""Every edge has an ID of its own, and its counter is right."""

import random
import subprocess
from collections import Counter

import numpy as np
import pytest

from pyfuzz.compiler.builds import EXACT
from pyfuzz.executor.executor import EVERY_OUTCOME, BatchOptions, Executor
from pyfuzz.executor.outcome import BUCKET_FLOORS, Reporting
from pyfuzz.passes.table import EdgeKind
from pyfuzz.report.edges import map_input
from tests.project import harness


@pytest.mark.slow
def test_no_collisions_among_100_000_edges(project):
    files, functions, cases = 4, 128, 200
    switch = "".join(f"case {n}: break;" for n in range(cases - 1))
    names, declarations, calls = [], "", ""
    for file in range(files):
        numbers = range(file * functions, (file + 1) * functions)
        code = "".join(f"void f{n}(int x) {{ switch (x) {{ {switch} }} }}\n" for n in numbers)
        names.append(project.write(f"part{file}.c", code))
        declarations += "".join(f"__attribute__((noinline)) void f{n}(int);" for n in numbers)
        calls += "".join(f"case {n}: f{n}(data[2]); break;" for n in numbers)
    main = harness(f"switch (data[0] | data[1] << 8) {{ {calls} }}", declarations)
    target = project.target(project.write("main.c", main), *names)
    inputs = [bytes([n & 255, n >> 8, x]) for n in range(files * functions) for x in range(cases)]

    with target.fast_executor() as executor:
        maps = {each.edges.tobytes() for each in executor.run_all(inputs, EVERY_OUTCOME)}

    assert len(maps) == len(inputs) > 100_000
    assert project.json("edges", "main.c", *names)["afl_collisions"] > 40_000


def random_graph(rng, size):
    return [[rng.randrange(size) for _ in range(rng.choice([2, 2, 3, 5]))] for _ in range(size)]


def graph_as_ir(graph):
    """Each node takes a byte of the input, and leaves by the successor that the byte picks."""
    blocks = []
    for node, successors in enumerate(graph):
        cases = " ".join(f"i8 {n}, label %n{to}" for n, to in enumerate(successors) if n)
        arrivals = [f"[ %next{n}, %go{n} ]" for n, each in enumerate(graph) for _ in
                    range(each.count(node))] + ["[ 0, %entry ]"] * (node == 0)  # fmt: skip
        position = f"phi i64 {', '.join(arrivals)}" if arrivals else "add i64 0, 0"
        blocks.append(f"""
            n{node}:
              %at{node} = {position}
              %more{node} = icmp ult i64 %at{node}, %size
              br i1 %more{node}, label %go{node}, label %done
            go{node}:
              %next{node} = add i64 %at{node}, 1
              %p{node} = getelementptr i8, i8* %data, i64 %at{node}
              %byte{node} = load i8, i8* %p{node}
              %way{node} = urem i8 %byte{node}, {len(successors)}
              switch i8 %way{node}, label %n{successors[0]} [ {cases} ]""")
    head = "define i32 @LLVMFuzzerTestOneInput(i8* %data, i64 %size) {\nentry:\n br label %n0"
    return f"{head}{''.join(blocks)}\ndone:\n ret i32 0\n}}"


def predicted_counts(graph, data):
    first_ids = np.cumsum([0, *(2 + len(successors) for successors in graph)]).tolist()
    counts, node = Counter([first_ids[-1]]), 0
    for byte in data:
        way = byte % len(graph[node])
        counts.update([first_ids[node], first_ids[node] + 2 + way])
        node = graph[node][way]
    return counts + Counter([first_ids[node] + 1])


@pytest.mark.parametrize("seed", range(3))
def test_maps_of_random_graphs_equal_the_model(project, seed):
    rng = random.Random(seed)
    graph = random_graph(rng, 40)
    target = project.target(project.write("graph.ll", graph_as_ir(graph)))
    with target.fast_executor() as fast, Executor(target.executable(EXACT)) as exact:
        for _ in range(100):
            data = rng.randbytes(rng.choice([0, 3, 50, 5000]))
            expected = predicted_counts(graph, data)
            outcome = exact.run(data)
            counts = dict(zip(outcome.edges.tolist(), outcome.counts.tolist(), strict=True))
            assert {n: counts[n] for n in counts if n < len(target.fast.table.edges)} == expected
            outcome = fast.run(data)
            assert outcome.edges.tolist() == sorted(expected)
            assert outcome.counts.tolist() == [min(expected[n], 254) for n in sorted(expected)]


@pytest.mark.parametrize("edges", [8, 64, 4096])
def test_the_last_id_is_inside_the_map(project, edges):
    cases = "".join(f"case {n}: break;" for n in range(edges - 2))
    target = project.target(project.write("t.c", harness(f"switch (size) {{ {cases} }}")))
    with target.fast_executor() as executor:
        assert len(executor.channel.counters) == edges
        assert executor.run(b"").edges[-1] == edges - 1


NESTED = harness(
    """if (setjmp(out)) return 0;
       for (size_t n = 0; n < size; n++) {
         if (data[n] & 1 && data[n] & 2 && odd(data[n] >> 2)) continue;
         if (data[n] == 8) { leave(size); if (size > 9) sink++; }
         else """
    + " else ".join(f"if (data[n] == {10 + n}) sink += {n};" for n in range(20))
    + "}",
    """#include <setjmp.h>
       static jmp_buf out; volatile int sink;
       static int odd(int n) { return n && (n == 1 || !odd(n - 1)); }
       static void leave(int n) { if (n % 3) longjmp(out, 1); }""",
)


def test_edges_without_a_counter_are_counted_as_in_the_exact_build(project):
    target, rng = project.target(project.write("t.c", NESTED)), random.Random(0)
    table = target.fast.table
    assert len(table.implied) > len(table.edges) // 4
    with target.fast_executor() as fast:
        for _ in range(60):
            data = bytes(rng.choices(range(32), k=rng.choice([1, 5, 40, 700])))
            outcome, exact = fast.run(data), map_input(target, data).counts
            assert outcome.edges.tolist() == np.flatnonzero(exact).tolist()
            assert outcome.counts.tolist() == np.minimum(exact[outcome.edges], 254).tolist()


def test_hit_counts_never_wrap_and_each_bucket_is_news_once(project):
    code = harness("for (size_t n = 0; n < size; n++) sink++;", "volatile int sink;")
    target = project.target(project.write("t.c", code))
    sizes = [*range(1, 258), 65536]
    with target.fast_executor() as executor:
        novel = executor.run_all([bytes(size) for size in sizes], BatchOptions(Reporting.NOVEL))
        assert tuple(sizes[each.index] for each in novel) == BUCKET_FLOORS
        for size in (256, 65536):
            assert executor.run(bytes(size)).buckets.max() == 128
    assert map_input(target, bytes(65536)).counts.max() == 65536


def test_indirect_calls_are_told_apart_by_caller_and_callee(project):
    code = harness(
        "table[data[0] & 1](1);\ntable[data[1] & 1](2);",
        "static void a(int x) {} static void b(int x) {} void (*table[])(int) = {a, b};",
    )
    target = project.target(project.write("t.c", code))
    with target.fast_executor() as executor:
        maps = [set(executor.run(each).edges.tolist()) for each in (b"01", b"10")]
    kinds = target.fast.table.edges["kind"]
    assert [kinds[edge] for edge in maps[0] ^ maps[1]] == [EdgeKind.CALL] * 4


def test_the_table_names_functions_and_lines_and_showmap_uses_its_ids(project):
    project.write("t.cc", harness("return pick(size);", "static int pick(int n) {\n"
                  "if (n > 2) // BUG\n return 0;\n return -1; }"))  # fmt: skip
    edges = project.json("edges", "t.cc")["edges"]
    picks = {str(each["id"]): each for each in edges if each["function"] == "pick(int)"}
    places = [(each["file"], each["line"]) for each in picks.values()]
    assert places == [(str(project.root / "t.cc"), project.line_of("t.cc"))] * 2

    taken = [project.json("showmap", "t.cc", "-i", project.write("in", x)) for x in ("", "abc")]
    assert set(taken[0]["edges"]) ^ set(taken[1]["edges"]) == set(picks)


WHOLE_PROGRAM = harness(
    "if (armed) far_away(size);\nlive_helper();",
    "void far_away(int); void live_helper(void); static int armed;\n"
    "void never_called(void) { armed = 1; }",
)
OTHER_FILE = """
    #include <stdio.h>
    void far_away(int n) { if (n > 3) puts("far marker"); }
    void live_helper(void) { puts("live marker"); }
    void also_dead(int n) { if (n) puts("dead marker"); }
"""


def test_code_that_the_whole_program_cannot_reach_is_gone(project):
    sources = project.write("a.c", WHOLE_PROGRAM), project.write("b.c", OTHER_FILE)
    project.json("build", *sources, "-o", "binary", "--sanitize", "none")
    binary = (project.root / "binary").read_bytes()
    edges = project.json("edges", *sources)["edges"]

    assert b"live marker" in binary
    assert not [word for word in (b"far marker", b"dead marker", b"never_called") if word in binary]
    assert {each["function"] for each in edges} == {"LLVMFuzzerTestOneInput"}
    assert [each["kind"] for each in edges] == ["branch", "entry"]


@pytest.mark.parametrize("native", ["b.o", "libb.a", "-lb"])
def test_native_code_runs_and_the_rest_is_still_pruned(project, native):
    project.clang("-c", project.write("b.c", OTHER_FILE))
    subprocess.run(["ar", "rc", "libb.a", "b.o"], check=True)
    project.json(
        "build",
        project.write("a.c", WHOLE_PROGRAM),
        "-L.",
        native,
        "-o",
        "binary",
        "--sanitize",
        "none",
    )

    assert subprocess.check_output(["./binary", "a.c"]) == b"live marker\n"
    assert b"never_called" not in (project.root / "binary").read_bytes()


def test_cases_that_share_a_target_keep_their_own_counts(project):
    cases = "case -3: case -1: case 2: sink++; break; case 5: case 900: default: sink--;"
    body = f"""for (size_t n = 0; n < size; n++) switch ((signed char)data[n] * 1L) {{ {cases} }}
               switch (7) {{ case 6: inside: case 7: case 8: if (sink == 99) goto inside; }}"""
    target = project.target(project.write("t.c", harness(body, "volatile int sink;")))
    with target.fast_executor() as fast:
        counts = sorted(fast.run(b"\xfd" * 2 + b"\xff" * 3 + b"\2" * 4 + b"\5" * 5).counts)
    assert [each for each in counts if each > 1] == [2, 3, 4, 5, 14]
