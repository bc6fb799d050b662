"""The files that a user asks a command to write."""

from collections.abc import Iterable
from pathlib import Path

from pyfuzz.compiler.program import Program
from pyfuzz.corpus.store import write_atomically
from pyfuzz.errors import PyfuzzError


def check_output(output: Path | None, program: Program, inputs: Iterable[Path]) -> None:
    """Refuse, before any work, a name that cannot be written or that would cost the user a file."""
    if output is None:
        return
    if output.is_dir():
        raise PyfuzzError(f"{output} is a directory, and a file's name is needed here.")
    if not output.parent.is_dir():
        raise PyfuzzError(f"There is no directory {output.parent}. Create it first.")
    if output.is_file():
        for path in filter(Path.exists, (*program.paths, *inputs)):
            if output.samefile(path) or output.resolve().is_relative_to(path.resolve()):
                raise PyfuzzError(f"{output} is one of the command's inputs. Choose another name.")


def write_output(output: Path, data: bytes) -> None:
    """Links are followed, and pipes and devices are written to rather than replaced."""
    if output.exists() and not output.is_file():
        output.write_bytes(data)
    else:
        write_atomically(output.resolve(), data)
