"""Records what a released commit makes and says, for tests/test_release.py.

python tests/releases/make.py COMMIT
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
# Binaries and campaigns hold the paths that they were made under, so these name no one's machine.
ROOT = Path("/tmp/pyfuzz-release")
PROJECT, BIN = ROOT / "project", ROOT / "venv/bin"

HARNESS = """\
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include "words.h"

static int armed;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size == 0) return 0;
  volatile int sum = 2147483647, zero = 0;
  if (size == LONG_INPUT) sum /= zero;
  if (data[0] == 'O') sum = data[size];
  if (data[0] == 'U') sum += data[0];
  if (data[0] == 'L') sum = *strdup("lost");
  if (data[0] == 'H') for (;;) sum = 0;
  if (data[0] == 'A') armed = 1;
  if (data[0] == 'E' && armed) abort();
  if (data[0] == 'F') *(volatile int *)8 = 0;
  sum = count_words(data, size);
  return 0;
}
"""
FIXED_LINE = "*(volatile int *)8 = 0;"
HEADER = "int count_words(const unsigned char *text, unsigned long size);\n"
LIBRARY = """\
#include "words.h"

int count_words(const unsigned char *text, unsigned long size) {
  int words = 0;
  for (unsigned long at = 0; at < size; at++) {
    if (text[at] == '#') break;
    if (text[at] == ' ') words++;
  }
  return words;
}
"""
FLAGS = ["-Iinclude", "-DLONG_INPUT=40"]
TARGET = ["harness.c", "words.c", *FLAGS]
RUN = ["run", *TARGET, "-o", "campaign", "--seed", "1", "--max-len", "8", "--timeout", "150"]


def install(commit):
    archive = ROOT / "pyfuzz.tar"
    subprocess.run(["git", "archive", "-o", archive, commit], cwd=HERE.parents[1], check=True)
    subprocess.run([sys.executable, "-m", "venv", BIN.parent], check=True)
    subprocess.run([BIN / "pip", "install", "--quiet", archive], check=True)


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)


def pyfuzz(*words):
    run = subprocess.run([BIN / "pyfuzz", *words, "--json"], stdout=subprocess.PIPE)
    assert run.returncode in (0, 1), words
    return json.loads(run.stdout)


def make_campaign():
    write("harness.c", HARNESS)
    write("words.c", LIBRARY)
    write("include/words.h", HEADER)
    pyfuzz(*RUN, "--runs", "10000")
    write("harness.c", HARNESS.replace(FIXED_LINE, "sum = 0;"))
    pyfuzz(*RUN, "--runs", "2000")

    # With an empty cache, a failing seed is held for as long as the sanitized build takes.
    shutil.rmtree(os.environ["PYFUZZ_CACHE"])
    write("../long", "x" * 40)
    with subprocess.Popen([BIN / "pyfuzz", *RUN, "--runs", "2000", "-i", "../long"]) as run:
        while b"x" * 40 not in map(Path.read_bytes, Path().glob("campaign/*/*/unexamined/*")):
            assert run.poll() is None, "the run ended before it held the input"
            time.sleep(0.002)
        run.kill()


def make_binaries():
    pyfuzz("build", *TARGET, "-o", "built")
    compiler = [BIN / "pyfuzz-cc", *FLAGS]
    subprocess.run([*compiler, "-c", "words.c"], check=True)
    link = ["-fsanitize=fuzzer", "harness.c", "words.o", "-o", "wrapped"]
    subprocess.run([*compiler, *link], check=True)


def record_answers():
    answers = {
        "status": pyfuzz("status", "campaign"),
        "findings": pyfuzz("findings", "campaign", "--sarif", "../sarif"),
        "sarif": json.loads(Path("../sarif").read_text()),
        "cov": pyfuzz("cov", "campaign"),
        "cmin": pyfuzz("cmin", "campaign", "--edges-only", "-o", "../smallest"),
    }
    write("answers.json", json.dumps(answers, indent=1))


def pack(path):
    def without_owner(member):
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        return member

    with tarfile.open(path, "w:xz") as archive:
        for name in sorted(Path().iterdir()):
            archive.add(name, filter=without_owner)


def main(commit):
    PROJECT.mkdir(parents=True)
    try:
        os.chdir(PROJECT)
        os.environ["PYFUZZ_CACHE"] = str(ROOT / "cache")
        install(commit)
        make_campaign()
        make_binaries()
        record_answers()
        pack(HERE / f"{commit}.tar.xz")
    finally:
        shutil.rmtree(ROOT)  # The tests rely on the sources being gone.


if __name__ == "__main__":
    main(*sys.argv[1:])
