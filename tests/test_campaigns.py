"""Many workers, sudden ends, and resuming."""

import json
import os
import random
import shutil
import signal
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

from pyfuzz.compiler.builds import CMPLOG, FAST, SANITIZED
from pyfuzz.search.messages import Entry, Request, WorkerConfig
from pyfuzz.search.worker import Worker
from tests.project import harness, wait_until

ENDLESS = harness(
    """if (!size || data[size - 1] != '$') return -1; /* So a cut input shows. */
       for (size_t n = 0; n + 1 < size && n < 600; n++) sink += step(data[n] * 7 + data[n + 1]);
       if (size == 3) abort();
       if (size == 9 && data[4] == 'x') *(int *)0 = 0;""",
    "volatile int sink;\nstatic int step(int n) { switch (n) {"
    + "".join(f"case {n}: return sink ^ {n};" for n in range(600))
    + "} return 0; }",
)


def start(project, *words):
    return project.spawn(
        "run", "t.c", "-o", "out", "--json", "--sanitize=none", "-i", project.seeds("$"), *words
    )


def status(project):
    run = project.json("status", "out")
    return json.loads(run.out)


def workers_of(process):
    def is_worker(child):
        with suppress(psutil.NoSuchProcess):  # One that was just killed has no command line.
            return "pyfuzz.campaign.local" in child.cmdline()

    return list(filter(is_worker, psutil.Process(process.pid).children()))


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def saved(project):
    files = (project.root / "out/default").glob("*/id:*")
    return {f"{path.parent.name}/{path.name}": path.read_bytes() for path in files}


def test_workers_share_one_campaign_and_a_dead_one_is_replaced(project):
    project.write("t.c", ENDLESS)
    with start(project, "-j", 3) as process:
        stats = project.root / "out/default/fuzzer_stats"
        wait_until(lambda: stats.exists() and "workers           : 3" in stats.read_text())
        assert status(project)["running"]
        first, _ = workers_of(process)
        family = psutil.Process(process.pid).children(recursive=True)
        first.kill()
        wait_until(lambda: len([n for n in workers_of(process) if n != first]) == 2)
        wait_until(lambda: len(status(project)["findings"]) == 2)
        process.terminate()
        out, err = process.communicate()

    result, names = json.loads(out), sorted(n for n in saved(project) if n.startswith("queue"))
    assert "is replaced" in err
    assert [int(name[9:15]) for name in names] == list(range(result["corpus_count"]))
    assert status(project) == result | {"running": False}
    wait_until(lambda: not any(map(is_alive, family)))


def kill_and_see_all_end(process):
    process.send_signal(signal.SIGSTOP)  # So that it starts no process unseen.
    family, folders = psutil.Process(process.pid).children(recursive=True), []
    for each in family:
        with suppress(psutil.Error):
            folders.append(Path(each.cwd()))
    process.kill()
    wait_until(lambda: not any(map(is_alive, family)))
    assert not [each for each in folders if each.name.startswith("pyfuzz-") and each.exists()]


def test_kill_9_at_any_moment_loses_nothing(project, pytestconfig):
    project.write("t.c", ENDLESS)
    rng, instance = random.Random(9), project.root / "out/default"
    project.fuzz("t.c", "-i", project.seeds("$"), runs=100, sanitize="address")
    for number in range(pytestconfig.getoption("kill_rounds")):
        if number % 4 == 0:  # A young campaign writes the most.
            shutil.rmtree("out")
            project.fuzz("t.c", "-i", "seeds", runs=0)
        with start(project, "-j", 2, "--sanitize=address") as process:
            time.sleep(rng.uniform(0.2, 2))
            before, findings = saved(project), status(project)["findings"]
            kill_and_see_all_end(process)
        assert all(data.endswith(b"$") for data in saved(project).values())
        assert all(path.stat().st_size for path in instance.rglob("*.draft"))

        resumed, after = project.fuzz("t.c", runs=0, sanitize="address"), saved(project)
        assert before.keys() <= after.keys()
        assert all(after[name] == before[name] for name in before if name.startswith("queue"))
        assert {n["input"] for n in findings} <= {n["input"] for n in resumed["findings"]}
        assert all(each["reproducible"] for each in resumed["findings"])
        assert resumed["corpus_count"] == len(project.corpus())


def test_a_further_worker_runs_the_sanitizers_too(project):
    """The bug takes no edge of its own, so only a sanitized mutant can show it."""
    project.write(
        "t.c",
        harness(
            "sink = 2147483647 - 199 + (size ? *data : 0);",
            "volatile int sink;",
        ),
    )
    target = project.target("t.c", sanitizers=("undefined",))
    builds = {kind.name: target.executable(kind) for kind in (FAST, CMPLOG)}
    request = Request([Entry(b"a")], 0.2, builds={SANITIZED.name: target.executable(SANITIZED)})
    with ExitStack() as resources:
        worker = Worker(WorkerConfig(builds, seed=1, sanitizes=True), resources)
        failure = next(each for _ in range(200) for each in worker.work(request).failures)
    assert (failure.build, failure.data[0] >= 200) == ("sanitized", True)


def test_a_crash_that_waits_for_the_sanitized_build_outlives_a_kill(project):
    slow = "#if __has_feature(address_sanitizer)\n" + "int f@(int n) { return n + 1; }\n" * 3000
    for number in range(3000):
        slow = slow.replace("@", str(number), 1)
    project.write("t.c", harness("if (size == 3) abort();", f"{slow}#endif"))
    with start(project, "-j", 1, "--sanitize=address") as process:
        wait_until(lambda: any(project.root.glob("out/default/*/unexamined/*")))
        kill_and_see_all_end(process)
    assert project.fuzz("t.c", runs=0).kinds == ["abort"]
    assert not any(project.root.glob("out/default/*/unexamined/*"))


def test_a_bug_that_shows_now_and_then_does_not_pass_for_fixed(project):
    project.write("t.c", harness("if (size == 3 && getpid() % 3 == 0) abort();"))
    found = project.fuzz(
        "t.c", "--mode=fork", "--real-entropy", "-i", project.seeds("abc"), runs=300
    )
    assert found.kinds == ["abort"]
    for _ in range(4):
        assert project.fuzz("t.c", "--mode=fork", "--real-entropy", runs=0).kinds == ["abort"]


def test_a_mutator_works_in_further_workers_as_in_the_first(project):
    """Only another process's mutator lets an input through, with a file of the user's folder."""
    project.write("t.c", harness("if (size == 3) abort();"))
    project.write("word", "abc")
    project.write(
        "m.py",
        "import numpy, os\ninit = numpy.random.seed\n"
        f"def post_process(data): return b'' if os.getpid() == {os.getpid()} else "
        "open('word', 'rb').read()",
    )
    words = "t.c", "--mutator", "m.py", "--sanitize=none", "--stop-on-finding"
    assert project.json("run", *words, "-j", 1, "--runs", 2000).kinds == []
    assert project.json("run", *words, "-j", 2, "--time", 60).kinds == ["abort"]


def test_a_queued_input_that_now_crashes_is_a_finding_and_deleted_files_are_no_harm(project):
    project.write("t.c", harness('if (size > 4) puts("");'))
    project.fuzz("t.c", "-i", project.seeds("a", "bb", "ccc"), runs=200)
    next((project.root / "out/default/queue").glob("id:000001*")).unlink()
    (project.root / "out/default/fuzzer_stats").unlink()
    project.write("t.c", harness("if (size == 3 && *data == 'c') abort();"))
    assert project.fuzz("t.c", runs=0).kinds == ["abort"]


def test_a_newer_format_is_refused_and_left_alone(project):
    project.fuzz(project.write("t.c", harness("")), runs=1)
    manifest = project.root / "out/default/campaign.json"
    manifest.write_text(newer := manifest.read_text().replace('"version": 2', '"version": 99'))
    assert "newer pyfuzz" in project.fuzz("t.c")["error"]
    assert manifest.read_text() == newer


def test_a_plateau_ends_the_run(project):
    project.write("t.c", harness('if (size > 4) puts("");'))
    run = project.json("run", "t.c", "--stop-on-plateau", 0.5, "-j", 1, "--sanitize", "none")
    assert run["edges_covered"] == run["edges_total"]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("usleep(20000);", "is slow"),
        ('static int n; if (++n % 2) puts(""); // BUG', "is unstable"),
        ('if (!getenv("NO_SUCH_NAME")) return 0; // BUG\nreturn step(size);', "rejects nearly"),
    ],
)
@pytest.mark.slow
def test_an_unpromising_target_is_named_early(project, body, words):
    project.write("t.c", harness(body, ENDLESS.partition("#ifdef __cplusplus")[0]))
    with start(project, "-j", 1, "--time", 60) as process:
        warning = next(line for line in process.stderr if words in line)
        process.terminate()
    assert "BUG" not in body or f"t.c:{project.line_of('t.c')}" in warning
