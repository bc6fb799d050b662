"""A user's folder, and pyfuzz run in it."""

import contextlib
import io
import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from pyfuzz.cli.main import execute
from pyfuzz.compiler.toolchain import find_toolchain
from pyfuzz.executor.options import RunOptions
from pyfuzz.spec import TargetSpec
from pyfuzz.target import Target

PYFUZZ = str(Path(sys.executable).with_name("pyfuzz"))
HEADERS = "".join(
    f"#include <{name}.h>\n"
    for name in ("assert", "signal", "stdint", "stdio", "stdlib", "string", "unistd")
)


def harness(body, before=""):
    return f"""{HEADERS}{before}
#ifdef __cplusplus
extern "C"
#endif
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {{
{body}
  return 0;
}}
"""


def program(body, before=""):
    """A main() that has read its standard input into `data` and `size`."""
    return f"""{HEADERS}{before}
int main(int argc, char **argv) {{
  uint8_t data[256] = {{0}};
  size_t size = fread(data, 1, sizeof data - 1, stdin);
{body}
  return 0;
}}
"""


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)


@dataclass
class Run:
    status: int
    out: str
    err: str

    def __getitem__(self, key):
        return json.loads(self.out)[key]

    @property
    def kinds(self):
        return sorted(finding["kind"] for finding in self["findings"])


@dataclass
class Project:
    root: Path

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    def seeds(self, *inputs, folder="seeds"):
        for number, data in enumerate(inputs):
            self.write(f"{folder}/{number:03}", data)
        return folder

    def line_of(self, name, marker="BUG"):
        lines = (self.root / name).read_text().splitlines()
        return next(number for number, line in enumerate(lines, 1) if marker in line)

    def text(self, *words):
        """Runs a command in this process, which spares each test numba's import."""
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            try:
                status = execute([str(word) for word in words])
            except SystemExit as ending:
                status = ending.code
        assert "fault in pyfuzz" not in err.getvalue(), err.getvalue()
        return Run(status, out.getvalue(), err.getvalue())

    def json(self, command, *words):
        return self.text(command, "--json", *words)

    def fuzz(self, *words, runs=20_000, sanitize="none"):
        chosen = ["--sanitize", sanitize] if sanitize else []
        return self.json("run", "--seed", 1, "--runs", runs, "-o", "out", *chosen, *words)

    @contextlib.contextmanager
    def spawn(self, *words, **options):
        """A failing test ends the process, since it might otherwise wait for it for ever."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([PYFUZZ, *map(str, words)], **pipes | options) as process:
            try:
                yield process
            except BaseException:
                process.kill()
                raise

    def target(self, *words, sanitizers=(), **run):
        return Target(TargetSpec(words, run=RunOptions(**run), sanitizers=sanitizers))

    def clang(self, *words):
        subprocess.run([find_toolchain().clang, "-w", *words], check=True)

    def corpus(self, campaign="out"):
        queue = self.root / campaign / "default" / "queue"
        return [path.read_bytes() for path in sorted(queue.iterdir())]
