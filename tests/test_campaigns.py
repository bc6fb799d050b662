"""Many workers, sudden ends, and other fuzzers in the same directory."""

import json
import random
import shutil
import subprocess
import time

import psutil
import pytest

from tests.project import harness, wait_until

ENDLESS = harness(
    """for (size_t n = 0; n + 1 < size && n < 600; n++) sink += step(data[n] * 7 + data[n + 1]);
       if (size == 3) abort();
       if (size == 9 && data[4] == 'x') *(int *)0 = 0;""",
    "volatile int sink;\nstatic int step(int n) { switch (n) {"
    + "".join(f"case {n}: return sink ^ {n};" for n in range(600))
    + "} return 0; }",
)


def start(project, *words):
    return project.spawn("run", "t.c", "-o", "out", "--json", "--sanitize=none", *words)


def status(project):
    run = project.json("status", "out")
    return json.loads(run.out)


def workers_of(process):
    children = psutil.Process(process.pid).children()
    return [each for each in children if "campaign.worker" in " ".join(each.cmdline())]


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
    wait_until(lambda: not any(n.is_running() and n.status() != "zombie" for n in family))


def test_kill_9_at_any_moment_loses_nothing(project, rounds=4):
    project.write("t.c", ENDLESS)
    project.fuzz("t.c", runs=100)
    rng = random.Random(9)
    for _ in range(rounds):
        before, findings = saved(project), len(status(project)["findings"])
        with start(project, "-j", 2) as process:
            time.sleep(rng.uniform(0.2, 2))
            process.kill()
        after = saved(project)
        assert all(after[name] == before[name] for name in before if name.startswith("queue"))
        assert before.keys() <= after.keys()
        assert len(status(project)["findings"]) >= findings
    resumed = project.fuzz("t.c", runs=20_000)
    assert resumed["corpus_count"] == len(project.corpus())
    assert all(project.json("replay", "t.c", "-i", n["input"]).status for n in resumed["findings"])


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
    manifest.write_text(newer := manifest.read_text().replace('"version": 1', '"version": 99'))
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
def test_an_unpromising_target_is_named_early(project, body, words):
    project.write("t.c", harness(body, ENDLESS.partition("#ifdef __cplusplus")[0]))
    with start(project, "-j", 1, "--time", 60) as process:
        warning = next(line for line in process.stderr if words in line)
        process.terminate()
    assert "BUG" not in body or f"t.c:{project.line_of('t.c')}" in warning


def test_another_fuzzers_finds_are_taken_in(project):
    project.write("t.c", harness('if (size == 500 && !data[499]) puts("");'))
    project.write("out/afl/queue/id:000007,src:000001", bytes(500))
    project.fuzz("t.c", "--max-len", 9, runs=100)
    assert any(",sync:afl,src:000007," in name for name in saved(project))


@pytest.mark.skipif(not shutil.which("afl-whatsup"), reason="needs AFL++")
def test_afl_whatsup_reads_the_campaign(project):
    project.fuzz(project.write("`touch pwned`.c", ENDLESS), runs=3000)
    said = subprocess.run(["afl-whatsup", "-d", "out"], capture_output=True, text=True, check=True)
    assert f"Crashes saved : {len(status(project)['findings'])}" in said.stdout
    assert not list(project.root.rglob("pwned"))
