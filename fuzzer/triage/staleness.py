"""Noticing that the target holds an old build of a source, in which a fix would not show."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pyfuzz.compiler.arguments import LANGUAGES
from pyfuzz.compiler.program import NativeObject
from pyfuzz.project import Project
from pyfuzz.target import Target
from pyfuzz.triage.finding import Finding


def warn_of_changed_sources(project: Project) -> None:
    """Objects, libraries and binaries from pyfuzz-cc tell exactly what they were built from."""
    for name, content in project.texts.items():
        with suppress(OSError):  # It need not be on this machine.
            if Path(name).read_bytes() != content:
                _warn(project.first, Path(name), "the target's object, library or binary")
                return


def warn_of_stale_objects(target: Target, findings: Sequence[Finding]) -> None:
    """Of a native object, only the time is known. Stacks and its own name suggest its sources."""
    compiled = target.program.files
    frames = {frame.file for each in findings for frame in each.fault.frames} - compiled.keys()
    for native, members in _native_files(target) if findings else ():
        stems = {native.stem, *(Path(each).stem for each in members)}
        siblings = [native.with_name(stem + end) for stem in stems for end in LANGUAGES]
        sources = [Path(n) for n in frames if not members or Path(n).stem in stems]
        for source in filter(Path.is_file, sorted({*sources, *siblings})):
            if str(source) not in compiled and source.stat().st_mtime > native.stat().st_mtime:
                _warn(target, source, str(native))
                break


def _native_files(target: Target) -> Iterator[tuple[Path, list[str]]]:
    """Each with the names of its objects. A shared library's are not known."""
    names = [part.name for part in target.program.parts if isinstance(part, NativeObject)]
    for file in filter(Path.is_file, target.spec.files):
        members = [n.removesuffix(")").rpartition("(")[2] for n in names if file.name in n]
        if members or str(file) in target.program.link_flags:
            yield file, members


def _warn(target: Target, source: Path, product: str) -> None:
    target.progress.note(
        f"{source} has changed since {product} was built from it. Build that again, or a fix "
        "there will not show."
    )
