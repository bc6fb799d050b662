"""The clang that builds libFuzzer's binaries and the judge's."""

import re
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from benchmarks.tools import missing, run

# The upper bound holds libFuzzer's figures steady when a newer clang is installed.
_MAJOR_VERSIONS = range(14, 20)


@dataclass(frozen=True)
class Clang:
    path: Path
    major: int

    def llvm_tool(self, name: str) -> Path:
        """The program of that name from the same release: profile formats differ between them."""
        tool = self.path.resolve().with_name(name)
        if not tool.exists():
            raise missing(f"{name} {self.major}", f"llvm-{self.major}")
        return tool

    def require_runtime(self, name: str) -> None:
        """Check for a part of compiler-rt, such as `fuzzer`."""
        resources = Path(run([self.path, "-print-resource-dir"]).strip())
        if not any(resources.glob(f"lib/*/libclang_rt.{name}*.a")):
            raise missing(f"clang's {name} runtime", f"libclang-rt-{self.major}-dev")


@cache
def find_clang() -> Clang:
    for major in reversed(_MAJOR_VERSIONS):
        if path := shutil.which(f"clang-{major}"):
            return Clang(Path(path), major)
    wanted = f"A clang from {_MAJOR_VERSIONS[0]} to {_MAJOR_VERSIONS[-1]}"
    raise missing(wanted, "clang llvm libclang-rt-dev")


@cache
def clang_version(compiler: Path) -> str:
    """The version of clang, or of the clang behind a wrapper."""
    banner = run([compiler, "--version"])
    match = re.search(r"clang version (\S+)", banner)
    return match[1] if match else banner.strip()
