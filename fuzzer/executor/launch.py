"""The command and the environment with which a build starts, in a scratch directory."""

import os
import re
import secrets
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pyfuzz.cache import temporary_directory
from pyfuzz.executor.options import ARGUMENT, INPUT_PLACEHOLDER, SOCKET, RunOptions
from pyfuzz.passes.features import FeatureMap
from pyfuzz.runtime import OVERLAY, PEER

_ROOMY_BYTES = 512 << 20
"""Twice the largest input. A container's /dev/shm often has only 64 MB."""
_ENDING = re.compile(rf"{INPUT_PLACEHOLDER}((?:\.\w+)*)")


@dataclass(frozen=True)
class Executable:
    """A build, and all that is needed to run it on any machine."""

    kind: str
    path: Path
    interface: frozenset[str]
    """Which names of the runtime's `INTERFACE` it defines or calls."""
    options: RunOptions
    stack_bytes: int
    home: Path
    """The user's working directory, where its relative paths start."""
    binary: Path
    """Where the user has the program, or would have it."""
    has_libraries: bool
    features: FeatureMap | None = None
    has_checks: bool = False
    checks_accesses: bool = False
    """Without this, the checks see only indexes and calls such as `memcpy`."""
    scanned_features: int = 0
    """How many features, from the first, the runtime reports on."""
    environment: Mapping[str, str] = field(default_factory=dict)


class Launch:
    """It makes the scratch directory, which its user removes."""

    def __init__(self, executable: Executable) -> None:
        self._executable, options = executable, executable.options
        self.via, _, self.name = options.input_via.partition(":")
        # Only digits differ, so that a target which parses its input's path takes the same edges.
        self.scratch = _scratch_parent() / f"pyfuzz-{secrets.randbelow(10**18):018}"
        self.scratch.mkdir(0o700)
        endings = [ending for each in options.arguments for ending in _ENDING.findall(each)]
        self._stem = self.scratch / "pyfuzz-input"
        self.input_path = Path(f"{self._stem}{'' if '' in endings else ''.join(endings[:1])}")
        if self.via == "file" and self.name:
            self.input_path = self._stem = self.scratch / Path(self.name).name

    @property
    def command(self) -> list[str]:
        """Its first word is relative, so that what the target writes beside it lands in scratch."""
        executable = self._executable
        own = os.path.relpath(executable.binary, executable.home)
        path = INPUT_PLACEHOLDER if self.via == ARGUMENT else str(self._stem)
        arguments = (each.replace(INPUT_PLACEHOLDER, path) for each in executable.options.arguments)
        return [own if "/" in own else f"./{own}", *arguments]

    @property
    def environment(self) -> dict[str, str]:
        """What is added to the user's. runtime/preload reads most of it."""
        executable, home = self._executable, os.path.realpath(self._executable.home)
        libraries = [PEER] * (self.via == SOCKET) + [OVERLAY]
        searched = [str(executable.path.with_name("preload")), os.getenv("LD_LIBRARY_PATH")]
        own = {
            "TMPDIR": str(self.scratch),
            "PWD": f"{self.scratch}/.pyfuzz/outside{home}",
            "LD_BIND_NOW": "1",  # Or else each input would bind the libraries' symbols again.
            "LD_PRELOAD": ":".join(filter(None, [*libraries, os.getenv("LD_PRELOAD")])),
            "LD_LIBRARY_PATH": ":".join(filter(None, searched)),
            "PYFUZZ_SCRATCH": str(self.scratch),
            "PYFUZZ_HOME": home.rstrip("/"),
            "PYFUZZ_WRITABLE": "\n".join(map(os.path.realpath, executable.options.writable)),
            "PYFUZZ_HIDDEN": "\n".join(executable.options.hidden),
            "PYFUZZ_INPUT": str(self.input_path),
            "PYFUZZ_BUILD": os.path.realpath(executable.path),
            "PYFUZZ_BINARY": os.path.realpath(executable.binary),
        }
        if self.via == "file" and self.name:
            own["PYFUZZ_INPUT_NAME"] = os.path.normpath(Path(home, self.name))
        if self.via == SOCKET:
            own["PYFUZZ_PEER"] = "1"
        return {**executable.environment, **own}


def _scratch_parent() -> Path:
    """In memory if there is room, or else wherever there is more."""
    in_memory = Path("/dev/shm")
    free = shutil.disk_usage(in_memory).free if os.access(in_memory, os.W_OK) else -1
    is_best = free >= _ROOMY_BYTES or free >= shutil.disk_usage(temporary_directory()).free
    return (in_memory if is_best else temporary_directory()).resolve()
