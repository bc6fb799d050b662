"""Cached builds of a project by its own build system, with what each cost."""

import json
import os
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from benchmarks import stopwatch
from benchmarks.cache import CACHE, cached_directory, digest
from benchmarks.clang import clang_version
from benchmarks.debian import require_package, source_tree, source_version
from benchmarks.projects import Project
from benchmarks.tools import announce, run

_PROJECTS = CACHE / "projects"
_SCRIPTS = Path(sys.executable).parent  # Has pyfuzz-cc, and pip's CMake, Meson and Ninja.


@dataclass(frozen=True)
class Compilers:
    label: str
    variables: Mapping[str, str]  # CC and CXX, and whatever else these compilers need.


@dataclass(frozen=True)
class Build:
    directory: Path
    product: Path
    cpu_seconds: float
    reused: bool

    @property
    def config_headers(self) -> dict[Path, bytes]:
        paths = self.directory.rglob("*config.h")
        return {path.relative_to(self.directory): path.read_bytes() for path in paths}


PYFUZZ_CC = Compilers(
    "pyfuzz-cc", {"CC": str(_SCRIPTS / "pyfuzz-cc"), "CXX": str(_SCRIPTS / "pyfuzz-c++")}
)


def sources_of(project: Project) -> Path:
    """The tree to configure. No build writes to it."""
    tree = source_tree(project.package)
    if not project.bootstrap:
        return tree

    def bootstrap(directory: Path) -> None:
        for package in project.bootstrap_packages:
            require_package(package)
        announce(f"Generating the missing files of {project.name}")
        shutil.copytree(tree, directory, symlinks=True, dirs_exist_ok=True)
        run(["sh", "-ec", project.bootstrap], cwd=directory)

    key = digest(project.bootstrap, source_version(project.package))
    return cached_directory(_PROJECTS / f"{project.name}-sources-{key}", bootstrap)


def build(project: Project, compilers: Compilers, *, fresh: bool = False) -> Build:
    """Builds in place, since a build's files name their directory. The receipt comes last."""
    sources = sources_of(project)
    key = digest(
        project.script,
        str(sources),
        source_version(project.package),
        repr(compilers.variables),
        clang_version(Path(compilers.variables["CC"])),
    )
    directory = _PROJECTS / f"{project.name}-{compilers.label}-{key}"
    receipt = directory / "cpu-seconds.json"
    reused = receipt.exists() and not fresh
    if not reused:
        announce(f"Building {project.name} with {compilers.label}")
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)
        path = f"{_SCRIPTS}:{os.environ['PATH']}"
        env = {**compilers.variables, "SOURCE": str(sources), "PATH": path}
        seconds = stopwatch.cpu_seconds(["sh", "-ec", project.script], cwd=directory, env=env)
        receipt.write_text(json.dumps(seconds))
    return Build(directory, directory / project.product, json.loads(receipt.read_text()), reused)
