"""Run the tests that depend on the processor or the kernel, in one guest for each core."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from tests.arm import image
from tests.arm.guest import CACHE, Guest
from tests.arm.selection import pytest_arguments

EXCHANGE = "tests/test_exchange.py"
_DEMO = "(pyfuzz run examples/demo.c --stop-on-finding --time 60; test $? -eq 1)"
_TOOLS = {
    "qemu-system-aarch64": "qemu-system-arm",
    "mmdebstrap": "mmdebstrap",
    "mke2fs": "e2fsprogs",
    "cpio": "cpio",
    "micromamba": "micromamba, from conda-forge",
}
_MAX_GUESTS, _MAX_SECONDS = 4, 2 * 3600


def main():
    parser = argparse.ArgumentParser(prog="make test-arm", description=__doc__)
    parser.add_argument("--pages", choices=image.KERNELS, help="boot only that kernel")
    parser.add_argument("--cache", type=Path, default=image.ROOT / ".arm-guest")
    parser.add_argument("tests", nargs="*", help="for pytest, in the place of the usual ones")
    options = parser.parse_args()
    if missing := [package for tool, package in _TOOLS.items() if not shutil.which(tool)]:
        sys.exit(f"Install these, and try again: {'; '.join(missing)}")

    built = image.build(options.cache.absolute())
    count = min(os.process_cpu_count(), _MAX_GUESTS)
    guests = [Guest(built, number) for number in range(count)]
    with tempfile.TemporaryDirectory() as exchange, ThreadPoolExecutor(count) as threads:
        results = [_test_here(exchange, "is_left")]
        print("The guests' output goes to", *(each.log for each in guests), sep="\n  ", flush=True)

        for pages in [options.pages] if options.pages else image.KERNELS:
            tests = options.tests or pytest_arguments(pages)
            results += threads.map(partial(_test_in, guests, pages, tests, exchange), range(count))
        results.append(_test_here(exchange, "resumes"))
    sys.exit(not all(results))


def _test_here(exchange, which):
    words = "-q", "-rs", EXCHANGE, "-k", which, "--exchange", exchange
    return subprocess.call([sys.executable, "-m", "pytest", *words], cwd=image.ROOT) == 0


def _test_in(guests, pages, tests, exchange, number):
    guest = guests[number]
    shutil.copytree(exchange, guest.share / "exchange", dirs_exist_ok=True)
    words = [
        *("python", "-m", "pytest", "-v", "-rfs", "--tb=short", "--durations=10", "-m", "not slow"),
        *(f"--pyfuzz-cache={CACHE}", "--exchange=/share/exchange"),
        *(f"--shard={number}/{len(guests)}", *tests),
    ]
    script = " && ".join(["uname -a", *[_DEMO] * (number == 0), shlex.join(words)])
    passed = guest.run(pages, script, _MAX_SECONDS)
    shutil.copytree(guest.share / "exchange", exchange, dirs_exist_ok=True)
    output = guest.log if guest.log.exists() else guest.share / "console"
    print(output.read_text(errors="replace"), flush=True)
    return passed


if __name__ == "__main__":
    main()
