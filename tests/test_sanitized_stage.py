"""The sanitizers get past known leaks and checksums."""

from contextlib import ExitStack

import numpy as np
import pytest

from pyfuzz.compiler.builds import CMPLOG, FAST, SANITIZED
from pyfuzz.executor.executor import Executor
from pyfuzz.search.messages import Entry, Request, WorkerConfig
from pyfuzz.search.worker import Worker
from tests.project import harness

LEAKS = harness("kept = malloc(8);\nif (size) kept = malloc(9);\nkept = 0;", "void *volatile kept;")
BEHIND_A_SUM = harness(
    """if (size < 6) return 0;
       uint32_t stored, sum = 77777;
       memcpy(&stored, data, 4);
       for (size_t n = 4; n < size; n++) sum = sum * 1000003 ^ data[n];
       if (stored != sum) return 0;
       sink = 2147483647 - 200 + (data[4] ^ data[5]) % 202;""",
    "volatile int sink;",
)


def test_a_known_leak_is_seldom_suspected_and_a_new_one_at_once(project):
    target = project.target(project.write("t.c", LEAKS), sanitizers=("address", "leak"))
    with Executor(target.executable(SANITIZED)) as executor:
        executor.run_batch(executor.channel.load([b""] * 1000))
        assert (executor.channel.unfreed[:1000] == 2).sum() == 5
        executor.restart_child()
        executor.run_batch(executor.channel.load([b"", b"new"]))
        assert np.array_equal(executor.channel.unfreed[:2], [1, 2])


@pytest.mark.slow
def test_mutants_are_repaired_for_the_sanitizers(project):
    """The overflow takes no edge of its own, so no corpus entry is likely to show it."""
    target = project.target(project.write("t.c", BEHIND_A_SUM), sanitizers=("undefined",))
    builds = {kind.name: target.executable(kind) for kind in (FAST, CMPLOG, SANITIZED)}
    with ExitStack() as resources:
        worker = Worker(WorkerConfig(builds, seed=1, sanitizes=True), resources)
        worker.work(Request([Entry(b"abcdefg")]))
        reports = (worker.work(Request(seconds=60, runs=100_000)) for _ in range(2000))
        assert any("overflow" in each.report for report in reports for each in report.failures)
