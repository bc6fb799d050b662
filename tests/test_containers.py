"""What containers take away. Each restriction is made for one child process."""

import ctypes
import errno
import json
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

from pyfuzz.campaign import local
from pyfuzz.executor import confinement, syscalls
from tests.project import PYFUZZ, harness, program
from tests.test_reset import INCLUDES

LEAKS_AND_OVERFLOWS = harness(
    "if (size == 1) kept = malloc(9), kept = 0;\nif (size == 2) return data[size];", "void *kept;"
)
CAN_UNSHARE = shutil.which("unshare") and not subprocess.call(["unshare", "-Urm", "true"])


def deny(*names):
    """A seccomp filter, as a container's runtime installs it."""
    tests = [(0x15, len(names) - at, 0, syscalls.NUMBERS[name]) for at, name in enumerate(names)]
    steps = [(0x20, 0, 0, 0), *tests, (0x06, 0, 0, 0x7FFF0000), (0x06, 0, 0, 0x50000 | errno.EPERM)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in steps))
    prctl, word = ctypes.CDLL(None).prctl, ctypes.c_ulong
    prctl(38, word(1), word(0), word(0), word(0))
    assert not prctl(22, word(2), struct.pack("HP", len(steps), ctypes.addressof(code)))


def test_without_ptrace_and_personality_there_is_no_false_finding(project):
    project.write("t.c", LEAKS_AND_OVERFLOWS)
    words = "replay", "t.c", "-i", project.seeds("", "a", "ab"), "--sanitize", "address,leak"
    with project.spawn(
        *words, "--json", preexec_fn=lambda: deny("ptrace", "personality")
    ) as process:
        out, err = process.communicate()
    assert process.returncode == 1, err
    assert [each["kind"] for each in json.loads(out)["findings"]] == ["heap-buffer-overflow"]
    assert "ptrace" in err


@pytest.mark.skipif(not CAN_UNSHARE, reason="needs user namespaces")
def test_a_small_dev_shm_and_no_temporary_directory_or_list_of_locks(project):
    project.write("t.c", program("fseek(stdin, 0, SEEK_END);\nif (ftell(stdin) > 1e6) abort();"))
    project.seeds("a", bytes(3_000_000))
    Path("locked").mkdir()
    script = f"""mount -t tmpfs -o size=1m none /dev/shm && mount -t tmpfs -o ro none locked &&
      mount --bind /dev/null /proc/locks && export TMPDIR=$PWD/locked
      {PYFUZZ} run t.c -i seeds -o out --runs 10 --sanitize none; {PYFUZZ} status out --json"""
    run = subprocess.run(["unshare", "-Urm", "sh", "-c", script], capture_output=True, text=True)
    status = json.loads(run.stdout.splitlines()[-1])
    assert [each["kind"] for each in status["findings"]] == ["abort"], run.stderr
    assert not status["running"]


def test_the_first_landlock_lets_files_move_within_scratch(project, monkeypatch):
    version = min(confinement.landlock_version(), 1)
    monkeypatch.setattr(confinement, "landlock_version", lambda: version)
    body = (
        'mkdir("d", 0700); close(creat("f", 0600));\nassert(!rename("f", "d/f") && access("f", 0));'
    )
    assert project.fuzz(project.write("t.c", INCLUDES + program(body)), runs=20).kinds == []


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/a/b", {"a/cpu.max": "150000 100000", "a/b/cpu.max": "max 100000"}),
        ("4:cpu,cpuacct:/x", {"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"}),
    ],
)
def test_the_workers_follow_a_quota(project, monkeypatch, groups, files):
    project.write("proc/self/cgroup", groups)
    for name, text in files.items():
        project.write(f"sys/fs/cgroup/{name}", text)
    monkeypatch.setattr(local, "Path", lambda first, *rest: Path(f".{first}", *rest))
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64))
    assert local.usable_cores() == 1
