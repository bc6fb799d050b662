"""Writing a generation's harnesses and reports into a directory."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pyfuzz.compiler.arguments import join_arguments, parse_arguments
from pyfuzz.corpus.inputs import numbered
from pyfuzz.corpus.store import write_atomically
from pyfuzz.errors import PyfuzzError
from pyfuzz.harness.generate import Dropped, Generation
from pyfuzz.harness.library import Library
from pyfuzz.harness.parsing import errors
from pyfuzz.harness.plan import Plan
from pyfuzz.harness.text import harness_text, skeleton
from pyfuzz.report.text import plural, preview

_MAX_EXAMPLES = 8


class Harness(NamedTuple):
    file: Path
    functions: list[str]
    """The first takes the input."""


@dataclass(frozen=True)
class Harnesses:
    files: list[Harness]
    flags: list[str]
    """What the compiler needs for them."""
    headers: list[Path]
    skipped: dict[str, str]
    dropped: list[tuple[Dropped, Path]]
    """Each with the file that holds its input."""

    def as_json(self) -> dict[str, Any]:
        return {
            "harnesses": [{"file": str(n.file), "functions": n.functions} for n in self.files],
            "flags": self.flags,
            "skipped": [{"function": name, "reason": why} for name, why in self.skipped.items()],
            "dropped": [
                {"function": each.function, "input": str(path)}
                | {"kind": each.fault.kind, "message": each.fault.message}
                | {"frames": [frame._asdict() for frame in each.fault.frames]}
                for each, path in self.dropped
            ],
        }


class NoHarnessError(PyfuzzError):
    def __init__(self, generation: Generation) -> None:
        library, skipped = generation.library, generation.skipped
        # The rarer reasons are those of the functions that came nearest.
        counts = Counter(skipped.values())
        nearest = sorted(
            skipped, key=lambda n: (skipped[n].startswith("takes no"), counts[skipped[n]])
        )
        lines = [f"  {name} {skipped[name]}." for name in nearest[:_MAX_EXAMPLES]]
        lines += [f"  and {len(nearest) - len(lines):,} more."] * (len(nearest) > len(lines))
        lines += [line for each in generation.dropped for line in describe_dropped(each)]
        place = ", ".join(each.name for each in library.headers) or "the sources"
        cause = f"none of the {plural(len(skipped), 'public function')} in {place} will do:"
        super().__init__(
            "The target has no entry point, and pyfuzz cannot write a harness for it, since "
            + (cause if skipped else f"it finds no public function in {place}.")
            + "".join(f"\n{each}" for each in lines)
            + "\nName other headers with --api, or fill this in and give it with the sources:\n\n"
            + skeleton(library)
        )


def describe_dropped(dropped: Dropped) -> list[str]:
    fault = dropped.fault
    stack = [f"    in {n.function} at {n.file}:{n.line}" for n in fault.frames[:_MAX_EXAMPLES]]
    return [f"  {dropped.function} on {preview(dropped.data)}: {fault.kind}", *stack]


def write_harnesses(generation: Generation, directory: Path, *, is_home: bool) -> Harnesses:
    """If the directory `is_home` to them, they name headers by the way from there."""
    library = generation.library
    if not generation.plans:
        raise NoHarnessError(generation)
    directory.mkdir(parents=True, exist_ok=True)
    includes, folders = _includes(library, directory if is_home else None)
    files = []
    for plan in generation.plans:
        stem, ending = f"fuzz_{_file_name(plan.name)}", ".cc" if library.api.is_cxx else ".c"
        spelt = [includes[each] for each in _needed_headers(plan, library)]
        path = _write(directory, stem, ending, harness_text(plan, library, spelt).encode())
        files.append(Harness(path, list(dict.fromkeys(each.name for each in plan.functions))))
    dropped = []
    for each in generation.dropped:
        (directory / "dropped").mkdir(exist_ok=True)
        dropped.append(
            (each, _write(directory / "dropped", _file_name(each.function), "", each.data))
        )
    flags = [*library.dialect.flags, *(word for each in folders for word in ("-iquote", str(each)))]
    flags = join_arguments(dict.fromkeys(parse_arguments(flags)))
    return Harnesses(files, flags, library.headers, generation.skipped, dropped)


def _needed_headers(plan: Plan, library: Library) -> list[Path]:
    """Those that declare its functions, if it compiles with no others."""
    own = {each.header for each in plan.functions}
    fewer = [each for each in library.headers if each in own]
    if fewer != library.headers:
        text = harness_text(plan, library, [f'"{each}"' for each in fewer])
        if not errors(library.dialect.parse([], text)):
            return fewer
    return library.headers


def _includes(library: Library, home: Path | None) -> tuple[dict[Path, str], Sequence[Path]]:
    """The headers as a harness spells them, and the further directories that it then needs."""
    spelt, needed = [], []
    for header in library.headers:
        if roots := [each for each in library.dialect.folders if each in header.parents]:
            spelt.append(str(header.relative_to(max(roots, key=lambda each: len(each.parts)))))
        else:
            spelt.append(os.path.relpath(header.resolve(), home.resolve()) if home else header.name)
            needed += [header.parent] * (not home)
    return {path: f'"{each}"' for path, each in zip(library.headers, spelt, strict=True)}, needed


def _file_name(function: str) -> str:
    return "_".join(dict.fromkeys(re.findall(r"\w+", function)[-2:]))[:100]


def _write(directory: Path, stem: str, ending: str, content: bytes) -> Path:
    """A file with other content may hold the user's edits, and stays."""
    paths = (directory / f"{each}{ending}" for each in numbered(stem, "_"))
    path = next(
        n for n in paths if not os.path.lexists(n) or (n.is_file() and n.read_bytes() == content)
    )
    write_atomically(path, content)
    return path
