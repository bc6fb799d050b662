"""Working beside AFL++, in one output directory."""

import os
import shutil
import subprocess

import pytest

from tests.project import harness, program, wait_until
from tests.test_campaigns import ENDLESS, saved, status


def needs(*tools):
    return pytest.mark.skipif(not all(map(shutil.which, tools)), reason=f"needs {tools}")


@pytest.mark.slow
def test_another_fuzzers_finds_are_taken_in(project):
    project.write("t.c", harness('if (size == 500 && !data[499]) puts("");'))
    project.write("out/afl/queue/id:000007,src:000001", bytes(500))
    project.fuzz("t.c", "--max-len", 9, runs=100)
    assert any(",sync:afl,src:000007," in name for name in saved(project))


@pytest.mark.slow
def test_another_fuzzers_finds_do_not_count_as_executions(project):
    for number in range(50):
        project.write(f"out/afl/queue/id:{number:06}", str(number))
    assert project.fuzz(project.write("t.c", harness("")), runs=20)["execs"] == 20


@needs("afl-whatsup")
def test_afl_whatsup_reads_the_campaign(project):
    project.fuzz(project.write("`touch pwned`.c", ENDLESS), "-i", project.seeds("$"), runs=3000)
    said = subprocess.run(["afl-whatsup", "-d", "out"], capture_output=True, text=True, check=True)
    assert len(status(project)["findings"]) > 0
    assert f"Crashes saved : {len(status(project)['findings'])}" in said.stdout
    assert "last_crash      : none" not in said.stdout
    assert not list(project.root.rglob("pwned"))


@needs("afl-plot", "gnuplot")
@pytest.mark.slow
def test_afl_plot_draws_the_campaign(project):
    project.write("t.c", ENDLESS)
    project.json("run", "t.c", "-i", project.seeds("$"), "-o", "out", "--time", 2.1, "-j", 1)
    subprocess.run(["afl-plot", "out/default", "plots"], capture_output=True, check=True)
    pictures = list(project.root.glob("plots/*.png"))
    assert len(pictures) >= 3
    assert all(each.stat().st_size > 1000 for each in pictures)


@needs("afl-fuzz", "afl-clang-fast")
@pytest.mark.slow
def test_a_secondary_instance_and_pyfuzz_take_each_others_finds(project):
    """Each is given a password that the other cannot guess, as only its hash is compared."""
    project.write(
        "t.c",
        program(
            """uint64_t hash = 0;
               for (size_t n = 0; n < size; n++) hash = (hash ^ data[n]) * 0x9E3779B97F4A7C15u;
               if (hash == sum("known to pyfuzz")) puts("one");
               if (hash == sum("known to afl")) fputs("two", stderr);""",
            """static uint64_t sum(const char *text) {
                 uint64_t hash = 0;
                 while (*text) hash = (hash ^ *text++) * 0x9E3779B97F4A7C15u;
                 return hash;
               }""",
        ),
    )
    subprocess.run(["afl-clang-fast", "t.c", "-o", "theirs"], capture_output=True, check=True)
    ours, theirs = project.seeds("known to pyfuzz"), project.seeds("known to afl", folder="other")
    relaxed = ("NO_UI", "NO_AFFINITY", "SKIP_CPUFREQ", "I_DONT_CARE_ABOUT_MISSING_CRASHES")
    environment = os.environ | {f"AFL_{name}": "1" for name in (*relaxed, "IMPORT_FIRST")}

    def imports(instance, data):
        return any(
            n.read_bytes() == data for n in project.root.glob(f"out/{instance}/queue/*sync*")
        )

    with project.spawn("run", "t.c", "-i", ours, "-o", "out", "-j", 1, "--sanitize=none") as first:
        try:
            wait_until(lambda: saved(project))
            command = ["afl-fuzz", "-S", "afl", "-i", theirs, "-o", "out", "--", "./theirs"]
            with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as second:
                try:
                    wait_until(lambda: imports("default", b"known to afl"))
                    wait_until(lambda: imports("afl", b"known to pyfuzz"))
                finally:
                    second.terminate()
        finally:
            first.terminate()
