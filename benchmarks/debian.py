"""Library sources from the distribution's archive, fetched without changing the system."""

import shutil
from functools import cache
from pathlib import Path

from benchmarks.cache import CACHE, cached_directory
from benchmarks.tools import BenchmarkError, announce, missing, require, run

_APT_STATE = CACHE / "apt"


def source_tree(package: str) -> Path:
    """The unpacked and patched tree of a source package."""

    def download(directory: Path) -> None:
        require("dpkg-source", "dpkg-dev")
        announce(f"Downloading the source of {package}")
        run([*_apt_get_with_sources(), "source", "--only-source", package], cwd=directory)
        (tree,) = (path for path in directory.iterdir() if path.is_dir())
        tree.rename(directory / "tree")

    return cached_directory(CACHE / "sources" / package, download) / "tree"


def upstream_tree(package: str) -> Path:
    """The same tree without the distribution's patches, so with the bugs that they fix."""

    def unpack(directory: Path) -> None:
        (description,) = source_tree(package).parent.glob("*.dsc")
        run(["dpkg-source", "--skip-patches", "--no-copy", "-x", description, directory / "tree"])

    return cached_directory(CACHE / "sources" / f"{package}-upstream", unpack) / "tree"


def source_version(package: str) -> str:
    """The version of `source_tree(package)`, from a line like `zlib (1:1.2.13-1) unstable; …`."""
    changelog = source_tree(package) / "debian" / "changelog"
    return changelog.read_text(errors="replace").split(maxsplit=2)[1].strip("()")


def require_package(package: str) -> None:
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}", package]
    if run(query, statuses=(0, 1)) != "installed":
        raise missing(package, package)


@cache
def _apt_get_with_sources() -> tuple[str, ...]:
    """An apt-get command with source indexes of its own: most systems list no `deb-src`."""
    if shutil.which("apt-get") is None:
        raise BenchmarkError("The libraries come from `apt-get source`: use Debian or Ubuntu.")
    for directory in ("lists/partial", "archives/partial", "sources.list.d"):
        (_APT_STATE / directory).mkdir(parents=True, exist_ok=True)
    (_APT_STATE / "sources.list").write_text(_source_list())
    settings = {
        "Dir::Etc::SourceList": _APT_STATE / "sources.list",
        "Dir::Etc::SourceParts": _APT_STATE / "sources.list.d",
        "Dir::State::Lists": _APT_STATE / "lists",
        "Dir::Cache": _APT_STATE,
    }
    # The system's update hooks write to the system's own caches. Only a file can clear a list.
    overrides = _APT_STATE / "apt.conf"
    hooks = ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success")
    overrides.write_text("".join(f"#clear APT::Update::{hook};\n" for hook in hooks))
    command = ("apt-get", f"-c={overrides}", *(f"-o={k}={v}" for k, v in settings.items()))
    run([*command, "update"])
    return command


def _source_list() -> str:
    """A `deb-src` line for each archive of the distribution itself that the system uses."""
    query = ["apt-get", "indextargets", "--format", "deb-src $(REPO_URI) $(RELEASE) main"]
    lines = {
        line
        for origin in ("Debian", "Ubuntu")
        for line in run([*query, "Identifier: Packages", f"Origin: {origin}"]).splitlines()
    }
    if not lines:
        raise BenchmarkError("apt knows no Debian or Ubuntu archive. Try: sudo apt update")
    return "".join(f"{line}\n" for line in sorted(lines))
