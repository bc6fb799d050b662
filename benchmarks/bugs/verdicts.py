"""Which bug an input shows, judged on an ASan build that no fuzzer uses.

A planted bug is named for its edit. Any other is named for its error's family and the innermost
function of the library. Only memory errors count.
"""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from benchmarks.binaries import build_binary, build_helper
from benchmarks.bugs import switches
from benchmarks.bugs.edits import Edit, Kind
from benchmarks.bugs.subjects import Subject
from benchmarks.cache import CACHE, digest
from benchmarks.clang import clang_version, find_clang
from benchmarks.tools import attempt, run

_REPLAY_ONE = Path(__file__).resolve().with_name("replay_one.c")
_ASAN_OPTIONS = "symbolize=0:detect_leaks=0:max_allocation_size_mb=2048"
# One stray access gets any of several names, by where it happens to land.
_FAMILIES = {
    "access": r".*-(?:buffer-(?:over|under)flow|use-after-.*|param(?:-overlap)?)"
    r"|SEGV|BUS|unknown-crash|use-after-poison|container-overflow",
    "free": r"double-free|bad-free|alloc-dealloc-mismatch|new-delete-type-mismatch",
    "recursion": r"stack-overflow",
}
_FRAME = re.compile(r"^ +#\d+ 0x\w+ +\((?P<module>.+?)\+(?P<offset>0x\w+)\)", re.MULTILINE)
_FRAMES_COMPARED = 4


@dataclass(frozen=True)
class _Report:
    family: str
    # Addresses in the binary: of the error, and then of the block's release and allocation.
    stacks: tuple[tuple[str, ...], ...]

    @property
    def signature(self) -> tuple[object, ...]:
        return self.family, *(stack[:_FRAMES_COMPARED] for stack in self.stacks)


def version() -> str:
    clang = find_clang()
    clang.llvm_tool("llvm-symbolizer")
    clang.require_runtime("asan")
    return f"ASan of clang {clang_version(clang.path)}"


class Judge:
    """Runs each input once, ever. Inputs with the same stacks are taken to show the same bug."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._by_signature: dict[tuple[object, ...], str] = {}
        key = digest(version(), subject.judged.fingerprint, Path(__file__).read_text())
        self._file = CACHE / "verdicts" / f"{subject.target.name}-{key}.jsonl"
        self._file.parent.mkdir(parents=True, exist_ok=True)
        lines = self._file.read_text().splitlines() if self._file.exists() else []
        self._by_content: dict[str, str | None] = dict(map(json.loads, lines))

    def bug_of(self, path: Path) -> str | None:
        content = hashlib.sha256(path.read_bytes()).hexdigest()
        if content not in self._by_content:
            self._by_content[content] = self._judge(path)
            with self._file.open("a") as file:
                print(json.dumps([content, self._by_content[content]]), file=file)
        return self._by_content[content]

    @cached_property
    def _binary(self) -> Path:
        # Unoptimized, since the optimizer may remove a bad access.
        main = build_helper(_REPLAY_ONE, ".o", ["-c"])
        flags = ["-O0", "-gline-tables-only", "-fsanitize=address", str(main)]
        return build_binary(self._subject.judged, "judge", find_clang().path, flags)

    def _judge(self, path: Path) -> str | None:
        report = self._replay(path, self._subject.edits)
        if report is None:
            return None
        if report.signature not in self._by_signature:
            self._by_signature[report.signature] = self._name(path, report)
        return self._by_signature[report.signature]

    def _name(self, path: Path, report: _Report) -> str:
        function = self._innermost_function(report)

        def fails_alike(on: Sequence[Edit]) -> bool:
            other = self._replay(path, on)
            return other is not None and other.stacks == report.stacks

        # An input may also need a harmless edit to get there, so the likeliest causes come last.
        suspects = sorted(
            self._subject.edits,
            key=lambda edit: (edit.kind is not Kind.WEAKEN, edit.function == function),
        )
        edit = switches.last_needed(suspects, fails_alike)
        return edit.name if edit else f"{report.family} in {function}"

    def _replay(self, path: Path, on: Sequence[Edit]) -> _Report | None:
        env = {"ASAN_OPTIONS": _ASAN_OPTIONS, **switches.environment(self._subject.edits, set(on))}
        output = attempt([self._binary, path], env=env).stderr
        error = re.search(r"^SUMMARY: AddressSanitizer: (\S+)", output, re.MULTILINE)
        for family, pattern in _FAMILIES.items():
            if error and re.fullmatch(pattern, error[1]):
                return _Report(family, self._stacks_in(output))
        return None

    def _stacks_in(self, output: str) -> tuple[tuple[str, ...], ...]:
        own = str(self._binary.resolve())
        stacks = re.split(r"^(?= +#0 )", output, flags=re.MULTILINE)[1:] or [""]
        return tuple(
            tuple(frame["offset"] for frame in _FRAME.finditer(stack) if frame["module"] == own)
            for stack in stacks
        )

    def _innermost_function(self, report: _Report) -> str:
        symbolizer = find_clang().llvm_tool("llvm-symbolizer")
        command = [str(symbolizer), f"--obj={self._binary}", "--output-style=JSON"]
        addresses = json.loads(run([*command, *report.stacks[0]])) if report.stacks[0] else []
        functions = [
            str(symbol["FunctionName"]).partition("(")[0]
            for address in addresses
            for symbol in address["Symbol"]
            if self._subject.judged.library.name in symbol["FileName"]
        ]
        if not functions:
            return "no function of the library"
        # Which function of a recursion runs out of stack is chance.
        if report.family == "recursion":
            return min(functions[len(functions) // 2 :])
        return functions[0]
