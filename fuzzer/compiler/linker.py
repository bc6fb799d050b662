"""Linking: the bitcode into one module, and a program or library with the runtime and its map."""

import json
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pyfuzz import runtime
from pyfuzz.cache import cached, digest
from pyfuzz.compiler import flags
from pyfuzz.compiler.allocators import ALLOCATOR_FUNCTIONS, split_allocators, with_standard_names
from pyfuzz.compiler.builds import build_key
from pyfuzz.compiler.commands import Command, Commands
from pyfuzz.compiler.symbols import SymbolEditor
from pyfuzz.compiler.toolchain import Toolchain
from pyfuzz.compiler.wraps import chain_wrappers, without_wrappers, wrap_flags, wrapped_twice
from pyfuzz.errors import PyfuzzError
from pyfuzz.passes.features import domain_alignment
from pyfuzz.passes.processors import PROCESSOR
from pyfuzz.passes.table import Domain, EdgeTable, MapSymbols
from pyfuzz.runtime import HARNESS, INTERFACE, RUN_DRIVER

_TRACE = re.compile(
    r"^(?!<internal>|.*(?:libclang_rt|/runtime-\w+\.o:))"
    r".*: (?:(?:common )?definition of|reference to|shared definition of(?= LLVMFuzzer)) (\w+)$",
    re.MULTILINE,
)
_REFERENCE = re.compile(r": reference to (?!__pyfuzz_afl|LLVMFuzzerRunDriver)\w+$", re.MULTILINE)
_DRIVER = "runtime-driver.o"
_EXPORTED = ("__pyfuzz_*", "__wrap_*")
"""What the libraries take from the runtime."""


class NoEntryPointError(PyfuzzError):
    def __init__(self) -> None:
        super().__init__(
            "The target has no entry point. Define main(), or\n"
            f"  int {HARNESS}(const uint8_t *data, size_t size)\n"
            'and in C++ declare the latter extern "C". For a library, `pyfuzz harness` writes one.'
        )


@dataclass(frozen=True)
class Linker:
    toolchain: Toolchain
    commands: Commands
    link_flags: Sequence[str]
    is_library: bool = False
    real_entropy: bool = False

    def merge(self, inputs: list[str], output: Path) -> None:
        """Let lld resolve symbols, pull archive members and internalize, and stop there."""
        self._run([*inputs, "-Wl,--plugin-opt=emit-llvm,--lto-O0", "-flto=full"], output)
        if not output.exists():  # No bitcode was needed.
            raise NoEntryPointError

    def link(self, inputs: list[str], output: Path, has_checks: bool = False) -> set[str]:
        """Returns what the target has of the runtime's `INTERFACE`."""
        sources = _runtime_sources(self.real_entropy, has_checks)
        hooked = _hooked_names(sources)
        if self.is_library:
            hooked.remove("main")
            before, after = [], [f"-Wl,-soname,{output.name}"]
        else:
            *before, last = runtime_objects(self.toolchain, self.commands, sources)
            before = [_lazily(each) if each.endswith(_DRIVER) else each for each in before]
            after = [last, *self._exports(), "-static-libgcc"]
        # A section that the target finds by `__start_NAME` has no other reference.
        after.append("-Wl,--gc-sections,-z,nostart-stop-gc")
        editor = SymbolEditor(self.toolchain, self.commands)
        inputs = chain_wrappers(inputs, wrapped_twice(self.link_flags, hooked), editor)
        if split_allocators(self.link_flags)[1]:
            inputs = with_standard_names(inputs, editor)

        traced = [f"-Wl,-y,{name}" for name in {*INTERFACE, *hooked}]
        arguments = [*before, *inputs, *after, *wrap_flags(hooked), *traced]
        trace = self._run(arguments, output).decode(errors="replace")
        present = set(_TRACE.findall(_REFERENCE.sub("", trace)))
        if own := present - set(INTERFACE):  # The target has a `time` or `random` of its own.
            aliases = [f"-Wl,--defsym=__real_{name}={name}" for name in sorted(own)]
            if "malloc" in own:  # A sanitizer's or the runtime's then wins, by coming first.
                inputs = editor.weaken(inputs, ALLOCATOR_FUNCTIONS)
            self._run([*before, *inputs, *after, *wrap_flags(hooked - own), *aliases], output)
        if not self.is_library and present.isdisjoint({"main", HARNESS}):
            raise NoEntryPointError
        return present - own | ({HARNESS} if RUN_DRIVER in present else set())

    def _exports(self) -> list[str]:
        """A version script's `local: *` overrides an export, but yields to a closer pattern."""

        def write_script(directory: Path) -> None:
            names = "; ".join([*_EXPORTED, *ALLOCATOR_FUNCTIONS])
            (directory / "script").write_text(f"{{ {names}; }};")

        exports = [f"-Wl,--export-dynamic-symbol={name}" for name in _EXPORTED]
        if not any("version-script" in flag for flag in self.link_flags):
            return exports
        own = cached(build_key(self.toolchain, "exports"), write_script) / "script"
        lists = self.toolchain.resources.glob("lib/*/libclang_rt.*san*.a.syms")
        scripts = [own, *sorted(each for each in lists if PROCESSOR.machine in str(each))]
        return [*exports, *(f"-Wl,--version-script={each}" for each in scripts)]

    def _run(self, arguments: list[str], output: Path) -> bytes:
        kept = [f"-Wl,--undefined-glob={name}" for name in INTERFACE if name != RUN_DRIVER]
        lld = self.toolchain.tool("ld.lld")
        link_flags, allocators = split_allocators(self.link_flags)
        command = [
            *("--driver-mode=g++", "-fuse-ld=lld", f"--ld-path={lld}", "-w"),
            *(["-shared"] if self.is_library else ["-no-pie", *kept]),
            *arguments,
            *link_flags,
            *("-Wl,--allow-shlib-undefined,--undefined-version,--as-needed", "-pthread", "-ldl"),
            *allocators,
        ]
        return self.commands.run("link the target", [self.toolchain.clang, *command, "-o", output])


def runtime_objects(toolchain: Toolchain, commands: Commands, sources: list[Path]) -> list[str]:
    own_command = json.dumps(str(Path(sys.executable).with_name("pyfuzz")), ensure_ascii=False)
    chosen = [*flags.RUNTIME, f"-DPYFUZZ_COMMAND={own_command}"]
    key = build_key(toolchain, chosen)

    def compile_one(source: Path) -> str:
        name = f"runtime-{source.stem}.o"

        def produce(directory: Path) -> None:
            command: Command = [toolchain.clang, *chosen, "-c", source, "-o", name]
            commands.run("compile pyfuzz's runtime", command, directory)

        return str(cached(digest(key, name), produce) / name)

    return commands.each("Linking", compile_one, sources)


def standalone_flags(toolchain: Toolchain, has_driver: bool, link_flags: list[str]) -> list[str]:
    """What a native link needs for a harness to run by itself, and for AFL++'s macros to work."""
    sources = _runtime_sources(real_entropy=True, has_checks=False)
    objects = runtime_objects(toolchain, Commands(), sources)
    objects = [each for each in objects if has_driver or not each.endswith(_DRIVER)]
    hooked, editor = _hooked_names(sources), SymbolEditor(toolchain, Commands())
    objects = without_wrappers(objects, wrapped_twice(link_flags, hooked), editor)
    return [*objects, *wrap_flags(hooked), "-pthread", "-ldl"]


def _lazily(object_file: str) -> str:
    return f"-Wl,--start-lib,{object_file},--end-lib"


def _runtime_sources(real_entropy: bool, has_checks: bool) -> list[Path]:
    """In the order of the link, where only the last follows the target."""
    sources = sorted(runtime.sources(PROCESSOR.machine), key=lambda each: each.stem == "no_main")
    is_wanted = {"entropy": not real_entropy, "heap": has_checks}
    return [each for each in sources if is_wanted.get(each.stem, True)]


def _hooked_names(sources: list[Path]) -> set[str]:
    return set(re.findall(r"\b__wrap_(\w+)\(", "".join(map(Path.read_text, sources))))


def map_assembly(modules: Sequence[tuple[MapSymbols, EdgeTable]], counter_bytes: int) -> str:
    """The one map that a program and its libraries share.

    It holds each domain's counters for all modules in turn, as in `FeatureMap`, then their flags.
    Counters and flags each fill whole pages, over which the runtime maps shared memory.
    """
    text = f".bss\n.balign {PROCESSOR.max_page_bytes}\n{_label('__pyfuzz_counters')}"
    for domain in Domain:
        text += f".balign {domain_alignment(counter_bytes)}\n"
        for symbols, table in modules:
            text += _label(symbols.counters(domain), counter_bytes * table.domain_sizes[domain])
        text += _label(f"{MapSymbols('', False).counters(domain)}_end")
    flags = "".join(_label(symbols.flags, len(table.comparisons)) for symbols, table in modules)
    page = f".zero 1\n.balign {PROCESSOR.max_page_bytes}\n"
    return f"{text}{page}{_label('__pyfuzz_flags')}{flags}{page}"


def libraries_assembly(builds: Sequence[tuple[str, str]]) -> str:
    """For runtime/dlopened_libraries.c: each library's original path, and its build's."""
    text = b"".join(os.fsencode(path) + b"\0" for pair in builds for path in pair) + b"\0"
    return (
        f".section .rodata\n{_label('__pyfuzz_libraries')}.byte {','.join(map(str, text))}\n"
        '.section .note.GNU-stack, "", @progbits\n'
    )


def sanitizers_assembly(sanitizers: Sequence[str]) -> str:
    """For runtime/libfuzzer.c, which fuzzes with those that its binary has."""
    listed = ",".join(sanitizers) or "none"
    return f'.section .rodata\n{_label("__pyfuzz_sanitizers")}.asciz "{listed}"\n'


def _label(name: str, size: int = 0) -> str:
    return f".globl {name}\n.type {name}, @object\n{name}:\n.zero {size}\n"
