"""Finding a matching clang, lld, LLVM tools and compiler-rt. Run as a program, it installs them."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pyfuzz.errors import PyfuzzError, refuse_other_systems
from pyfuzz.passes.processors import PROCESSOR

VERSIONS = range(22, 13, -1)
"""The supported clang versions, newest first. llvmlite may abort on bitcode from a newer one."""

CONDA_PREFIX = Path(sys.prefix) / "toolchain"
CONDA_PACKAGES = ["clang<23", "clangxx", "lld", "llvm-tools", "compiler-rt"]

_TOOLS = ("ld.lld", "llvm-ar", "llvm-cxxfilt", "llvm-symbolizer")


class Toolchain(NamedTuple):
    clang: Path
    resources: Path

    @property
    def version(self) -> int:
        return int(self.resources.name.split(".")[0])

    @property
    def prefix(self) -> Path:
        return self.resources.parents[2]

    @property
    def identity(self) -> str:
        """A string for cache keys, which changes whenever the compiler does."""
        # The command may be a wrapper such as ccache, which stays the same when clang changes.
        paths = [each.resolve() for each in (self.clang, self.tool("clang")) if each.exists()]
        return " ".join(f"{n} {n.stat().st_size} {n.stat().st_mtime_ns}" for n in paths)

    def tool(self, name: str) -> Path:
        return self.prefix / "bin" / name

    def missing_parts(self) -> list[str]:
        missing = [name for name in _TOOLS if not self.tool(name).exists()]
        if not any(self.resources.glob("lib/*/libclang_rt.asan*.a")):
            missing.append("compiler-rt")
        return missing

    def is_system_file(self, path: str) -> bool:
        own = (f"{self.prefix}/{part}" for part in ("include/", "lib/", f"{PROCESSOR.machine}-"))
        return path.startswith(("/usr/include/", "/usr/lib/", *own))


def apt_packages(version: int | None = None) -> list[str]:
    suffix = f"-{version}" if version else ""
    return [f"clang{suffix}", f"lld{suffix}", f"llvm{suffix}", f"libclang-rt{suffix}-dev"]


def find_toolchain(choice: str | None = None) -> Toolchain:
    """Use the chosen version or command, or else `clang`, or else the newest complete toolchain."""
    refuse_other_systems()
    choice = choice or os.environ.get("PYFUZZ_CLANG")
    if choice:
        command = f"clang-{choice}" if choice.isdigit() else choice
        if choice.isdigit() and int(choice) not in VERSIONS:
            raise PyfuzzError(_unsupported(command, int(choice)))
        commands = [command]
    else:
        commands = [f"{CONDA_PREFIX}/bin/clang", "clang", *(f"clang-{n}" for n in VERSIONS)]

    problems = []
    for toolchain in _installed(commands):
        if toolchain.version not in VERSIONS:
            problems.append(_unsupported(str(toolchain.clang), toolchain.version))
        elif missing := toolchain.missing_parts():
            lacks = f"{toolchain.clang} lacks a matching {', '.join(missing)}."
            problems.append(f"{lacks} {install_advice(toolchain.version)}")
        else:
            return toolchain
    version = int(choice) if choice and choice.isdigit() else None
    absent = f"Found no working {commands[0] if choice else 'clang'}. {install_advice(version)}"
    raise PyfuzzError(problems[0] if problems else absent)


def _installed(commands: list[str]) -> Iterator[Toolchain]:
    for path in filter(None, map(shutil.which, commands)):
        real = Path(path).resolve()
        beside = list(real.parents[1].glob("lib/clang/*/include/stddef.h"))
        if real.name.startswith("clang") and len(beside) == 1:  # No need to run clang and ask.
            yield Toolchain(Path(path).absolute(), beside[0].parents[1])
            continue
        answer = subprocess.run([path, "-print-resource-dir"], capture_output=True, check=False)
        resources = Path(os.fsdecode(answer.stdout.strip()))
        if answer.returncode == 0 and resources.name[:1].isdigit():
            yield Toolchain(Path(path).absolute(), resources.resolve())


def _unsupported(command: str, version: int) -> str:
    return (
        f"{command} is version {version}, and pyfuzz reads the bitcode of clang {VERSIONS[-1]} to "
        f"{VERSIONS[0]}. Choose one of those with --clang or PYFUZZ_CLANG. {install_advice(None)}"
    )


def install_advice(version: int | None) -> str:
    conda = " ".join(f"'{name}'" if "<" in name else name for name in CONDA_PACKAGES)
    return (
        f"To install a whole set:\n  sudo apt-get install {' '.join(apt_packages(version))}\n"
        f"or, without root:\n  micromamba create -p {CONDA_PREFIX} -c conda-forge {conda}"
    )


def demangle(symbols: Sequence[str], toolchain: Toolchain) -> list[str]:
    """Turn C++ symbols into names as they are written in source code."""
    mangled = [symbol for symbol in symbols if symbol.startswith("_Z")]
    if not mangled:
        return list(symbols)
    tool, lines = toolchain.tool("llvm-cxxfilt"), "\n".join(mangled)
    output = subprocess.run([tool], input=lines, capture_output=True, text=True, check=True).stdout
    plain = dict(zip(mangled, output.splitlines(), strict=True))
    return [plain.get(symbol, symbol) for symbol in symbols]


def install_commands() -> list[list[str]]:
    """Prefer apt if it needs no password, then conda-forge, and then apt with a password."""
    apt = [
        ["apt-get", "update"],
        ["apt-get", "install", "--yes", "--no-install-recommends", *apt_packages()],
    ]
    has_apt, has_sudo = shutil.which("apt-get"), shutil.which("sudo")
    conda = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
    if has_apt and os.geteuid() == 0:
        return apt
    sudo_is_free = has_sudo and subprocess.call(["sudo", "-nv"], stderr=subprocess.DEVNULL) == 0
    if conda and not (has_apt and sudo_is_free):
        channel = ["--override-channels", "-c", "conda-forge"]
        return [[conda, "create", "--yes", "-p", str(CONDA_PREFIX), *channel, *CONDA_PACKAGES]]
    return [["sudo", *command] for command in apt] if has_apt and has_sudo else []


def main() -> None:
    try:
        find_toolchain()
    except PyfuzzError:
        for command in install_commands():
            print(f"Installing clang, lld, llvm and compiler-rt: {shlex.join(command)}", flush=True)
            if subprocess.call(command) != 0:
                sys.exit("That failed. `pyfuzz doctor` shows other ways to install them.")


if __name__ == "__main__":
    main()
