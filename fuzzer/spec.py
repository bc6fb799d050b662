"""What a user says about a target. A campaign stores it, to stand for the target later."""

from dataclasses import dataclass, field
from pathlib import Path

from pyfuzz import sanitizers
from pyfuzz.compiler.arguments import parse_arguments
from pyfuzz.executor.options import RunOptions


@dataclass(frozen=True)
class TargetSpec:
    words: tuple[str, ...]
    """Sources, objects, archives or a binary, with compiler flags."""
    directory: Path = field(default_factory=Path.cwd)
    """What relative paths start from."""
    run: RunOptions = field(default_factory=RunOptions)
    sanitizers: tuple[str, ...] = sanitizers.DEFAULT
    real_entropy: bool = False
    clang: str | None = None

    @property
    def files(self) -> list[Path]:
        arguments = parse_arguments(self.words)
        return [self.directory / value for option, value in arguments if value and not option]

    @property
    def name(self) -> str:
        return next((file.stem for file in self.files), "target")
