"""The commands that build a target and check the toolchain: build and doctor."""

from argparse import Namespace
from pathlib import Path

from pyfuzz.campaign.doctor import check_toolchain
from pyfuzz.cli.arguments import check_output, open_target, write_output
from pyfuzz.cli.main import Result
from pyfuzz.cli.terminal import Terminal, styled
from pyfuzz.compiler.toolchain import find_toolchain
from pyfuzz.report.text import plural


def build(options: Namespace, terminal: Terminal) -> Result:
    target = open_target(options, terminal)
    check_output(options.output, target.program, target.spec.files)
    write_output(options.output, target.builder.export())
    if options.output.is_file():
        mode = options.output.stat().st_mode
        options.output.chmod(mode | (mode & 0o444) >> 2)  # Whoever may read it may run it.
    if options.emit_llvm:
        suffix = "bc" if options.emit_llvm == "bitcode" else "ll"
        paths = [Path(f"{options.output}.{when}.{suffix}") for when in ("before", "after")]
        for path in paths:
            check_output(path, target.program, target.spec.files)
        target.builder.emit_llvm(*map(Path.absolute, paths))
        terminal.show(f"Wrote {paths[0]} and {paths[1]}.")
    edges = int(target.fast.table.coverable.sum())
    terminal.show(f"Built {options.output}, with {plural(edges, 'edge')}.")
    return Result({"binary": str(options.output.absolute()), "edges_total": edges})


def doctor(options: Namespace, terminal: Terminal) -> Result:
    toolchain = find_toolchain(options.clang)
    passed = [f"clang {toolchain.version} at {toolchain.clang}, with lld and compiler-rt"]
    passed += check_toolchain(toolchain, terminal)
    terminal.show(*(styled("ok  ", "green") + styled(check) for check in passed))
    return Result({"clang": str(toolchain.clang), "version": toolchain.version, "checks": passed})
