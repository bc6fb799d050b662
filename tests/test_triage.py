"""Triage works beside the search, by priority, and ends on time."""

import threading
import time
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest

from pyfuzz.campaign.late_builds import LateBuilds
from pyfuzz.compiler.builds import FAST, SANITIZED
from pyfuzz.executor.executor import BatchOptions
from pyfuzz.executor.failure import Failure
from pyfuzz.executor.outcome import Status
from pyfuzz.progress import SILENT
from pyfuzz.triage.finding_store import FindingStore
from pyfuzz.triage.jobs import Jobs, Priority
from pyfuzz.triage.known import KnownInputs
from pyfuzz.triage.reproducer import Reproducer
from pyfuzz.triage.triage import Triage
from tests.project import harness, wait_until

HANG_AND_CRASH = harness("while (size && *data == 'h') {}\nif (size && *data == 'c') abort();")
FOR_EVER = 3_600_000


def hang(data):
    return Failure(data, data, Status.TIMEOUT, build=FAST.name)


def crash(data):
    return Failure(data, data, Status.CRASH, build=FAST.name)


@contextmanager
def triaging(project, timeout_ms):
    target = project.target(project.write("t.c", HANG_AND_CRASH), timeout_ms=timeout_ms)
    target.build(FAST, SANITIZED)
    store = FindingStore(project.root)
    with closing(Triage(target, store, [], dict, KnownInputs([], SILENT))) as triage:
        triage.jobs.run()
        yield triage, store


def test_a_hang_neither_delays_a_crash_nor_is_lost_at_the_end(project):
    with triaging(project, FOR_EVER) as (triage, store):
        triage.add([hang(b"h"), crash(b"c and more")], {})
        wait_until(store.load)
        assert [each.fault.kind for each in store.load()] == ["abort"]
    assert b"h" in [path.read_bytes() for path in store.held_inputs()]


def test_a_finding_is_saved_before_it_is_minimized(project):
    with triaging(project, FOR_EVER) as (triage, store):
        triage.jobs.drop(Priority.MINIMIZING)
        triage.add([crash(b"c and more")], {})
        wait_until(lambda: triage.jobs.are_done)
    assert [each.input.read_bytes() for each in store.load()] == [b"c and more"]


def test_a_known_hang_does_not_get_the_whole_limit_again(project, monkeypatch):
    examined, examine = [], Reproducer.examine
    monkeypatch.setattr(Reproducer, "examine", lambda *n: examined.append(n[1]) or examine(*n))
    with triaging(project, 200) as (triage, store):
        triage.add([hang(b"h"), hang(b"h1"), hang(b"h2")], {})
        triage.jobs.hurry()
        wait_until(lambda: triage.jobs.are_done)
    assert [case.data for case in examined] == [b"h"]
    assert (len(store.load()), store.held_inputs()) == (1, [])


def test_only_urgent_jobs_run_once_the_budget_is_spent(project):
    done, urgent = [], threading.Event()
    with closing(Jobs(project.target(project.write("t.c", HANG_AND_CRASH)))) as jobs:
        jobs.add(Priority.MINIMIZING, lambda _: done.append("last"))
        jobs.add(Priority.REPEAT, lambda _: time.sleep(0.8) or done.append("dear"))
        jobs.run()
        wait_until(lambda: done)
        jobs.add(Priority.NEW_SIGNATURE, lambda _: urgent.set())
        assert urgent.wait(60)
        jobs.wait(0.2)
        assert done == ["dear"]
        jobs.hurry()
        wait_until(lambda: done == ["dear", "last"])


def test_a_run_whose_time_is_up_says_what_it_has_not_examined(project, monkeypatch):
    monkeypatch.setattr("pyfuzz.campaign.loop._LAST_SECONDS", 0)
    monkeypatch.setattr(Jobs, "run", bool)
    project.write("t.c", HANG_AND_CRASH)
    words = "t.c", "-o", "out", "-i", project.seeds("a", "c"), "--sanitize", "none"
    assert "`pyfuzz run out --runs 0`" in project.json("run", *words, "--runs", 0).err
    monkeypatch.undo()
    assert project.json("run", project.root / "out", "--runs", 0).kinds == ["abort"]


def test_a_cached_sanitized_build_is_ready_from_the_start(project):
    project.target(project.write("t.c", HANG_AND_CRASH)).build(SANITIZED)
    with closing(LateBuilds()) as late:
        late.start(target := project.target("t.c"))
        assert SANITIZED.name in late.ready(target)


def test_a_write_to_the_input_is_a_kind_of_its_own(project):
    target = project.target(project.write("t.c", harness("*(int *)0 = 0; // BUG")))
    with closing(Reproducer(target)) as reproducer:
        outcome = reproducer.executor(FAST).run(b"")
        report = outcome.report.replace("== signal at", "== overwrites-input at")
        (fault,) = reproducer.read(replace(outcome, report=report), FAST.name)
    assert (fault.kind, fault.frames[0].line) == ("overwrites-input", project.line_of("t.c"))


def test_a_run_after_earlier_inputs_can_be_abandoned_within_their_batch(project):
    def abandon():
        raise KeyboardInterrupt

    project.write("t.c", harness("usleep(20000);"))
    with project.target("t.c").fast_executor("fork") as executor, pytest.raises(KeyboardInterrupt):
        executor.run_after([b"a"] * 20, b"b", BatchOptions(interrupted=abandon))
