from argparse import Namespace

from pyfuzz.campaign.doctor import check_toolchain
from pyfuzz.cli.main import Result
from pyfuzz.cli.terminal import Terminal, styled
from pyfuzz.compiler.toolchain import find_toolchain


def execute(options: Namespace, terminal: Terminal) -> Result:
    toolchain = find_toolchain(options.clang)
    passed = [f"clang {toolchain.version} at {toolchain.clang}, with lld and compiler-rt"]
    passed += check_toolchain(toolchain, terminal)
    terminal.show(*(styled("ok  ", "green") + styled(check) for check in passed))
    return Result({"clang": str(toolchain.clang), "version": toolchain.version, "checks": passed})
