"""A target's files and settings. A campaign stores them, so that it can reopen the target."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pyfuzz import sanitizers
from pyfuzz.compiler.arguments import parse_arguments
from pyfuzz.compiler.program import Settings
from pyfuzz.corpus.inputs import read_input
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
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    passes: tuple[str, ...] = ()
    """The files of the user's own passes."""
    plugins: tuple[str, ...] = ()
    """Libraries that the target has been seen to open."""

    def settings(self) -> Settings:
        texts = ((name, read_input(self.directory / name)) for name in self.passes)
        passes = tuple((name, text.decode("utf-8-sig", "replace")) for name, text in texts)
        return Settings(self.include, self.exclude, passes, self.real_entropy)

    @property
    def files(self) -> list[Path]:
        arguments = parse_arguments(self.words)
        return [self.directory / value for option, value in arguments if value and not option]

    @property
    def name(self) -> str:
        return next((file.stem for file in self.files), "target")

    def encode(self) -> dict[str, Any]:
        return asdict(self) | {"directory": str(self.directory)}

    @classmethod
    def decode(cls, stored: dict[str, Any]) -> "TargetSpec":
        def tupled(values: dict[str, Any]) -> dict[str, Any]:
            return {key: tuple(v) if isinstance(v, list) else v for key, v in values.items()}

        directory, run = Path(stored["directory"]), RunOptions(**tupled(stored["run"]))
        return cls(**tupled(stored | {"directory": directory, "run": run}))
