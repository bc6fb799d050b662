"""A target can harm neither the machine nor the campaign. Each works on what its test made."""

import errno
import os
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from pyfuzz.executor import confinement
from pyfuzz.executor.outcome import Status
from tests.project import harness, program, wait_until
from tests.test_reset import INCLUDES

needs_landlock = pytest.mark.skipif(not confinement.landlock_version(), reason="needs Landlock")
NETWORK = "#include <arpa/inet.h>\n#include <utime.h>\n"
MEDDLES = """
  const char *file = FOLDER "/precious";
  int fd = open(file, O_RDONLY);
  assert(fd >= 0 && !symlink(file, "link"));
  write(open(file, O_WRONLY | O_TRUNC), "x", 1); truncate(file, 0);
  chmod(file, 0); fchmod(fd, 0); chmod("link", 0); utime(file, &(struct utimbuf){1, 1});
  mkdir(FOLDER "/new", 0700); creat(FOLDER "/other", 0600); rename(file, "taken"); unlink(file);
  struct stat own;
  assert(!mkdir("d", 0700) && !close(creat("d/own", 0600)) && !chmod("d/own", 0444));
  assert(!stat("d/own", &own) && (own.st_mode & 0777) == 0444 && !chmod("d", 0) && tmpfile());
  unlink("link"); chmod("d", 0700); unlink("d/own"); rmdir("d");"""


def guarded_folder(project):
    precious = project.root / project.write("outside/precious", "mine")
    return precious, f'-DFOLDER="{precious.parent}"'


@needs_landlock
@pytest.mark.parametrize(
    ("wrap", "mode"), [(program, "reset"), (program, "fork"), (harness, "auto")]
)
def test_files_outside_the_scratch_directory_are_safe(project, wrap, mode):
    precious, define = guarded_folder(project)
    before = precious.stat()
    words = [project.write("t.c", INCLUDES + wrap(MEDDLES, NETWORK)), define, "--mode", mode]
    run = project.fuzz(*words, runs=100, sanitize=None)
    others = [project.json(name, *words, "-i", "t.c") for name in ("replay", "showmap", "cov")]

    assert [each.status for each in (run, *others)] == [0] * 4, run.out
    assert all(f"changing {precious}. --allow-write" in each.err for each in (run, *others[::2]))
    assert list(precious.parent.iterdir()) == [precious]
    after = precious.stat()
    assert (precious.read_text(), after.st_mode, after.st_ctime_ns) == (
        "mine",
        before.st_mode,
        before.st_ctime_ns,
    )


@needs_landlock
@pytest.mark.parametrize("option", ["--allow-write=outside", "--no-confine"])
def test_options_open_a_path_and_a_refusal_is_explained(project, option):
    precious, define = guarded_folder(project)
    body = 'assert(!chmod(FOLDER "/precious", 0600) && fopen(FOLDER "/new", "w"));'
    words = ["replay", project.write("t.c", INCLUDES + harness(body)), define, "-i", "t.c"]
    assert "--allow-write" in project.json(*words)["findings"][0]["message"]
    assert project.json(*words, option).kinds == []
    assert precious.with_name("new").exists()


@pytest.mark.parametrize("mode", ["reset", "fork"])
def test_a_program_that_the_target_starts_outlives_a_guarded_call(project, mode):
    project.write("t.c", program('assert(!system("touch made && chmod 600 made"));'))
    with project.target("t.c").fast_executor(mode) as executor:
        assert not list(executor.run_all([b"a", b"b"]))


def test_the_network_is_out_of_reach(project):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        body = f"""struct sockaddr_in to = {{AF_INET, htons({listener.getsockname()[1]})}};
          to.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
          connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&to, sizeof to);"""
        project.write("t.c", harness(body, NETWORK))
        assert "--allow-network" in project.fuzz("t.c", runs=20).err
        with pytest.raises(BlockingIOError):
            listener.accept()
        project.json("showmap", "t.c", "-i", "t.c", "--allow-network")
        listener.accept()[0].close()


@pytest.mark.parametrize("old_kernel", [False, True])
def test_other_processes_cannot_be_signalled(project, monkeypatch, old_kernel):
    if old_kernel:
        version = min(confinement.landlock_version(), 1)
        monkeypatch.setattr(confinement, "landlock_version", lambda: version)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        body = f"""assert(kill({bystander.pid}, SIGKILL) && kill(getppid(), SIGKILL));
          int child = fork(); if (!child) pause();
          assert(!kill(child, SIGKILL) && wait(0) == child);"""
        project.write("t.c", INCLUDES + program(body))
        assert project.fuzz("t.c", runs=20).kinds == []
        assert bystander.poll() is None


def test_a_kernel_that_cannot_confine_is_named_once(project, monkeypatch):
    monkeypatch.setattr(confinement, "landlock_version", lambda: 0)
    run = project.fuzz(project.write("t.c", harness("if (size == 1) abort();")), runs=100)
    assert (run.err.count("no Landlock"), run.kinds) == (1, ["abort"])


def targets_alive(cache_key):
    processes = psutil.process_iter(["cmdline", "status"])
    return [p for p in processes if cache_key in " ".join(p.info["cmdline"] or [])]


UNRULY = """
  if (size == 1) for (int fd = 0; fd < 1100; fd++) close(fd);
  if (size == 2 && !fork()) { setsid(); if (fork()) _exit(0); for (;;) pause(); }
  if (size == 3) fork();
  if (size == 4) kill(getppid(), SIGKILL);
  if (size == 5) kill(0, SIGUSR1);
  if (size == 6 && data[0] == 'x') *(int *)0 = 0;"""


@pytest.mark.parametrize(
    ("wrap", "options"), [(harness, []), (program, []), (program, ["--no-confine"])]
)
def test_an_unruly_target_neither_stops_the_campaign_nor_outlives_it(project, wrap, options):
    seeds = project.seeds(*("a" * size for size in range(7)), "xxxxxx")
    project.write("t.c", wrap(UNRULY))
    run = project.fuzz("t.c", "-i", seeds, *options, "--", project.root.name, runs=150)
    assert (run["execs"], run.kinds) == (150, ["abort", "segv"])
    assert not targets_alive(f"./t {project.root.name}")


def test_endless_output_and_files_are_capped(project):
    body = """static char block[1 << 16];
      while (size == 1) write(1, block, sizeof block);
      for (int n = 0; size == 2; n++) {
        char name[20]; sprintf(name, "%d", n); FILE *file = fopen(name, "w");
        for (int i = 0; i < 99; i++) fwrite(block, 1, sizeof block, file);
        fclose(file);
      }"""
    target = project.target(project.write("t.c", program(body)), timeout_ms=500, memory_mb=50)
    with target.fast_executor(keep_output=True) as executor:
        assert executor.run(b"a").status is Status.TIMEOUT
        assert len(executor.server.take_output()) < (1 << 20) + 100
        assert executor.run(b"ab").status is Status.OUT_OF_MEMORY
        executor.run(b"")
        assert list(executor.server.scratch.iterdir()) == [executor.server.input_path]


def test_a_full_disk_is_a_clear_stop_that_can_be_resumed(project, monkeypatch):
    project.write("t.c", harness('for (size_t n = 0; n < size; n++) if (data[n] > 99) puts("");'))
    write = os.write

    def fill_up(descriptor, data):
        if (
            "/queue/" in str(Path(f"/proc/self/fd/{descriptor}").readlink())
            and len(project.corpus()) == 3
        ):
            write(descriptor, data[:1])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(descriptor, data)

    with monkeypatch.context() as patch:
        patch.setattr(os, "write", fill_up)
        assert "free some space" in project.fuzz("t.c")["error"]
    saved = project.corpus()
    assert project.fuzz("t.c").status == 0
    assert project.corpus()[:3] == saved


@pytest.mark.parametrize("mode", ["reset", "fork"])
def test_kill_9_leaves_no_process_and_no_file(project, mode):
    project.write("t.c", program(f'fopen("{mode}", "w"); if (size == 2 && !fork()) pause();'))
    with project.spawn("run", "t.c", "-o", "out", "--mode", mode, "--sanitize=none") as engine:
        wait_until((project.root / "out/default/fuzzer_stats").exists)
        wait_until(lambda: len(project.corpus()) > 1)
        scratches, binaries = [], set()
        for child in psutil.Process(engine.pid).children():
            with suppress(psutil.Error):  # An idle backend may end just now.
                if "PYFUZZ_CHANNEL" in (environment := child.environ()):
                    scratches.append(Path(environment["TMPDIR"]))
                    binaries.add(child.exe())
        engine.kill()
    assert scratches
    wait_until(lambda: not any(scratch.exists() for scratch in scratches), 10)
    wait_until(lambda: not binaries & {n.info["exe"] for n in psutil.process_iter(["exe"])})
