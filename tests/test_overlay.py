"""The target sees the user's directory, and can change nothing in it."""

import os
import subprocess
from pathlib import Path

import pytest

from pyfuzz.executor import confinement
from tests.project import PYFUZZ, harness, program
from tests.test_reset import INCLUDES

HELPERS = """#include <dirent.h>
#include <glob.h>
#include <libgen.h>
#include <sys/syscall.h>
#include <utime.h>
static int holds(const char *path, const char *text) {
  char got[64] = {0};
  FILE *file = fopen(path, "r");
  if (file) fread(got, 1, sizeof got - 1, file), fclose(file);
  return file && !strcmp(got, text);
}
static void put(const char *path, const char *mode, const char *text) {
  FILE *file = fopen(path, mode);
  assert(file && fputs(text, file) >= 0 && !fclose(file));
}
static int entries(const char *path) {
  DIR *directory = opendir(path);
  int count = -2;
  while (readdir(directory)) count++;
  return closedir(directory), count;
}"""

READS = """
  struct stat status; glob_t found; char path[4096];
  assert(holds("input", "mine") && holds("data/rules", "rules") && holds("../above", "above"));
  assert(holds("./data//../link", "rules"));
  assert(!stat("data/deep", &status) && S_ISDIR(status.st_mode));
  assert(access("absent", F_OK) && entries("data") == 2 && entries("data/deep") == 1);
  assert(!glob("data/r*", 0, 0, &found) && !strcmp(found.gl_pathv[0], "data/rules"));
  globfree(&found);
  assert(holds(realpath("data/rules", path), "rules"));
  assert(holds(strcat(getcwd(path, 4000), "/input"), "mine"));
  assert(holds(strcat(dirname(getcwd(path, 4000)), "/above"), "above"));
  assert(!chdir("data") && holds("rules", "rules") && !chdir(".."));"""

CHANGES = """
  char path[4096];
  FILE *again = freopen(NULL, "w", fopen("../above", "r"));
  assert(again && !fclose(again) && holds("../above", "") && !system("./tidy.sh"));
  assert(mkstemp(strcpy(path, "../XXXXXX")) >= 0 && !unlink(path));
  put("data/rules", "a", "!"); put("data/new", "w", "new"); put("../above", "w", "other");
  assert(holds("data/rules", "rules!") && holds("../above", "other") && entries("data") == 3);
  assert(!close(open("input", O_WRONLY | O_CREAT | O_EXCL, 0600)) && holds("input", ""));
  put("link", "w", "through"); put(realpath("data/deep/file", path), "r+", "F");
  assert(!chmod("data/deep", 0700) && !utime("t.c", 0) && !truncate("t.c", 1));
  assert(!rename("t.c", "data/moved") && access("t.c", F_OK) && holds("data/moved", "#"));
  int deep = open("data/deep", O_RDONLY);
  assert(!unlinkat(deep, "file", 0) && !entries("data/deep") && !rmdir("data/deep"));
  syscall(SYS_unlinkat, open("data", O_RDONLY), "rules", 0); /* Past the library. */
  assert(access("data/deep/file", F_OK) && !fopen("absent/file", "w"));
  assert(!mkdir("v1..v2", 0700) && !system("rm -r data link && test ! -e data/rules"));"""


@pytest.fixture
def home(project, monkeypatch):
    project.write("above", "above")
    for name, text in {"input": "mine", "data/rules": "rules", "data/deep/file": "file"}.items():
        project.write(f"home/{name}", text)
    monkeypatch.chdir("home")
    Path("tidy.sh").write_text('#!/bin/sh\nrm "$(dirname "$0")/tidy.sh"\n')
    Path("tidy.sh").chmod(0o755)
    Path("link").symlink_to("data/rules")
    return Path.cwd()


def state(root):
    paths = [root, *root.rglob("*")]
    return {
        path: (path.lstat().st_ctime_ns, path.is_file() and path.read_bytes()) for path in paths
    }


@pytest.mark.parametrize("wrap", [harness, program])
def test_relative_paths_lead_to_the_users_files(project, home, wrap):
    (home / "t.c").write_text(INCLUDES + wrap(READS + "\nif (size == 2) abort(); // BUG", HELPERS))
    (finding,) = project.fuzz("t.c", runs=200, sanitize=None)["findings"]
    assert finding["frames"][0]["line"] == project.line_of("home/t.c")


@pytest.mark.parametrize("guard", ["all", "no Landlock", "none"])
def test_writes_land_in_scratch(project, home, guard, monkeypatch):
    """The overlay alone must keep the originals whole, without the kernel's help."""
    if guard == "no Landlock":
        monkeypatch.setattr(confinement, "landlock_version", lambda: 0)
    (home / "t.c").write_text(INCLUDES + program(CHANGES, HELPERS))
    before, options = state(project.root), ["--no-confine"] * (guard == "none")
    run = project.json("replay", "t.c", "-i", "data", "--sanitize", "address", *options)
    assert (run.kinds, run["inputs"]) == ([], 2)
    assert state(project.root) == before


def test_an_old_output_file_hides_no_bug(project):
    body = """if (strcmp(argv[1], "out.txt") || !access(argv[1], F_OK)) return 1;
      if (fopen(argv[1], "w") && fopen(argv[2], "r") && size == 2) abort();"""
    project.write("t.c", program(body))
    project.write("out.txt", "old")
    assert project.fuzz("t.c", "--", "out.txt", "t.c", runs=100).kinds == ["abort"]
    assert Path("out.txt").read_text() == "old"


def test_an_allowed_path_is_written_by_its_relative_name(project):
    project.write("t.c", INCLUDES + program('put("logs/one", "w", "x");', HELPERS))
    Path("logs").mkdir()
    project.json("replay", "t.c", "-i", "t.c", "--sanitize", "none", "--allow-write", "logs")
    assert Path("logs/one").read_text() == "x"


def test_a_program_finds_the_files_beside_itself(project):
    body = """char own[4096] = {0};
      readlink("/proc/self/exe", own, 4000);
      assert(!strcmp(strrchr(own, '/'), "/a.out"));
      assert(holds(strcat(dirname(own), "/../share/rules"), "rules"));
      assert(holds(strcat(dirname(strcpy(own, argv[0])), "/beside"), "beside"));
      put(own, "w", "changed");
      assert(!system("grep -q changed bin/beside && grep -q rules share/rules"));"""
    project.write("t.c", INCLUDES + program(body, HELPERS))
    project.write("bin/beside", "beside"), project.write("share/rules", "rules")
    subprocess.run(
        [Path(PYFUZZ).with_name("pyfuzz-cc"), "-w", "t.c", "-o", "bin/a.out"], check=True
    )
    assert project.json("replay", project.root / "bin/a.out", "-i", "t.c").kinds == []
    assert Path("bin/beside").read_text() == "beside"


def test_a_thread_with_a_small_stack_can_open_files(project):
    before = '#include <pthread.h>\nvoid *work(void *path) { assert(fopen(path, "r")); return 0; }'
    body = """pthread_attr_t small; pthread_t thread;
      pthread_attr_init(&small), pthread_attr_setstacksize(&small, 16384);
      pthread_create(&thread, &small, work, "t.c"), pthread_join(thread, 0);"""
    project.write("t.c", program(body, before))
    assert project.json("replay", "t.c", "-i", "t.c", "--sanitize", "none").kinds == []


def test_cxx_streams_read_relative_paths(project):
    body = 'std::string word; std::ifstream("rules") >> word;\nif (word == "yes") abort();'
    project.write("t.cc", harness(body, "#include <fstream>")), project.write("rules", "yes")
    assert project.json("replay", "t.cc", "-i", "rules", "--sanitize", "none").kinds == ["abort"]


def test_shared_memory_is_private(project):
    name = f"/pyfuzz-test-{os.getpid()}"
    body = f'assert(shm_open("{name}", O_RDWR | O_CREAT | O_EXCL, 0600) >= 0);'
    project.write("t.c", INCLUDES + program(body, "#include <sys/mman.h>"))
    assert project.fuzz("t.c", runs=20).kinds == []
    assert not Path(f"/dev/shm{name}").exists()


def test_openmp_runs(project):
    body = "#pragma omp parallel for num_threads(2)\nfor (int n = 0; n < 2; n++) sink = n;"
    project.write("t.c", harness(body, "volatile int sink;"))
    run = project.json("replay", "t.c", "-fopenmp", "-i", "t.c", "--sanitize", "address")
    if "-lomp" in run.err:
        pytest.skip("needs libomp")
    assert (run.status, run.kinds) == (0, [])
