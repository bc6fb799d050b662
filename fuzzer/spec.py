"""The files and settings that describe a target."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pyfuzz import sanitizers
from pyfuzz.compiler.arguments import LANGUAGES, parse_arguments
from pyfuzz.compiler.database_entries import is_database
from pyfuzz.compiler.gather import Gatherer
from pyfuzz.compiler.program import Program, Settings
from pyfuzz.corpus.inputs import read_input
from pyfuzz.executor.options import RunOptions


@dataclass(frozen=True)
class TargetSpec:
    """A campaign stores this, so that it can open its target again."""

    words: tuple[str, ...]
    """Sources, objects, archives or a binary, with compiler flags."""
    directory: Path = field(default_factory=Path.cwd)
    """What relative paths start from."""
    run: RunOptions = field(default_factory=RunOptions)
    sanitizers: tuple[str, ...] = sanitizers.DEFAULT
    real_entropy: bool = False
    clang: str | None = None
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    passes: tuple[str, ...] = ()
    """The files of the user's own passes."""
    plugins: tuple[str, ...] = ()
    """Libraries that the target has been seen to open."""
    harnesses: tuple[str, ...] = ()
    """The whole paths of those that pyfuzz has written for a library."""
    harness_flags: tuple[str, ...] = ()
    api: tuple[str, ...] = ()
    """The headers that the user named for them."""

    def settings(self) -> Settings:
        texts = ((name, read_input(self.directory / name)) for name in self.passes)
        passes = tuple((name, text.decode("utf-8-sig", "replace")) for name, text in texts)
        return Settings(self.include, self.exclude, passes, self.real_entropy)

    @property
    def files(self) -> list[Path]:
        arguments = parse_arguments(self.words)
        return [self.directory / value for option, value in arguments if value and not option]

    @property
    def own_files(self) -> list[Path]:
        """In a project, the first is what sets it apart."""
        return [*map(Path, self.harnesses), *self.files]

    @property
    def name(self) -> str:
        return next(filter(None, map(_name_of, self.own_files)), "target")

    def gather(self, gatherer: Gatherer) -> Program:
        return self.with_harnesses(gatherer.gather(self.words, self.directory), gatherer)

    def with_harnesses(self, library: Program, gatherer: Gatherer) -> Program:
        if not self.harnesses:
            return library
        return Program.join(
            [gatherer.gather([*self.harnesses, *self.harness_flags], Path("/")), library]
        )

    @property
    def binary(self) -> Path:
        """The program that the user has named, or else where a compiler might put it."""
        first, *others = self.files or [self.directory]
        is_program = not others and first.suffix not in LANGUAGES and os.access(first, os.X_OK)
        return first if is_program else self.directory / self.name

    def encode(self) -> dict[str, Any]:
        return asdict(self) | {"directory": str(self.directory)}

    @classmethod
    def decode(cls, stored: dict[str, Any]) -> TargetSpec:
        def tupled(values: dict[str, Any]) -> dict[str, Any]:
            return {key: tuple(v) if isinstance(v, list) else v for key, v in values.items()}

        directory, run = Path(stored["directory"]), RunOptions(**tupled(stored["run"]))
        return cls(**tupled(stored | {"directory": directory, "run": run}))


def _name_of(file: Path) -> str:
    """A database has that of its folder."""
    folder = file.parent if is_database(file) else file
    return folder.resolve().name if folder.is_dir() else file.stem
