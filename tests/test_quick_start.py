"""A large target is fuzzed on its quick build until the fast one is ready."""

import threading

import pytest

from pyfuzz.campaign import run
from pyfuzz.compiler import builder
from pyfuzz.compiler.builds import FAST
from tests.project import harness

BODY = "if (size > 8 && *(uint64_t *)data == 0x1122334455667788) abort();"


@pytest.fixture
def optimiser(monkeypatch):
    """Every target is large, and its fast build waits for this event or for its cancelling."""
    may_end, build = threading.Event(), builder.Builder.build

    def slow(own, kind):
        while own._actual(kind).is_optimised and not may_end.wait(0.01):
            own.commands.run("wait", ["true"])
        return build(own, kind)

    monkeypatch.setattr(builder, "LARGE_BYTES", 0)
    monkeypatch.setattr(builder.Builder, "build", slow)
    monkeypatch.setattr(run, "usable_cores", lambda: 2)
    return may_end


def test_a_bug_is_found_before_the_optimiser_ends(project, optimiser):
    source = project.write("t.c", harness(BODY, f"// {project.root}"))
    found = project.json("run", source, "--stop-on-finding", "-j", 1, "--time", 1)
    assert found.kinds == ["abort"]
    assert not project.target("t.c").builder.has(FAST)


def test_the_fast_build_carries_on_for_the_whole_time(project, optimiser, monkeypatch):
    finish = run.Limits.is_out_of_time

    def release_after_some_work(limits):
        if limits.executions > 20_000:
            optimiser.set()
        return finish(limits)

    monkeypatch.setattr(run.Limits, "is_out_of_time", release_after_some_work)
    source = project.write("t.c", harness(BODY, f"// {project.root}"))
    both = project.json("run", source, "-j", 1, "--time", 1, "-o", "out", "--sanitize", "none")
    assert (both.kinds, both["seconds"] > 1) == (["abort"], True)
    assert project.target("t.c").builder.has(FAST)
    assert "ended before" not in both.err


def test_a_seeded_run_waits_and_repeats(project, optimiser):
    optimiser.set()
    source = project.write("t.c", harness(BODY, f"// {project.root}"))
    assert project.fuzz(source).kinds == project.fuzz(source, "-o", "again").kinds == ["abort"]
    assert project.corpus() == project.corpus("again")
