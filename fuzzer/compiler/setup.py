"""Installing a toolchain where there is none. The Makefile runs this."""

import os
import shlex
import shutil
import subprocess
import sys

from pyfuzz.compiler.toolchain import CONDA_PACKAGES, CONDA_PREFIX, apt_packages, find_toolchain
from pyfuzz.errors import PyfuzzError


def install_commands() -> list[list[str]]:
    """apt where root is to be had without asking, then conda-forge, then apt with a password."""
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
