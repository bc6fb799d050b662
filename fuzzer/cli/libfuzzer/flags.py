"""libFuzzer's flags, with its defaults."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from pyfuzz.errors import PyfuzzError


def _flag(default: int | str, text: str) -> Any:
    return field(default=default, metadata={"help": text})


@dataclass
class Flags:
    runs: int = _flag(-1, "Executions, or -1 for no limit. 0 only runs the corpus.")
    max_total_time: int = _flag(0, "Seconds of fuzzing or minimizing, or 0 for no limit.")
    max_len: int = _flag(0, "The longest mutant.")
    dict: str = _flag("", "A dictionary.")
    seed: int = _flag(0, "The random seed, or 0 for any.")
    seed_inputs: str = _flag("", "More seeds, with commas between, or @FILE with such a list.")
    timeout: int = _flag(1200, "An input that takes more seconds is a hang.")
    rss_limit_mb: int = _flag(2048, "The limit on memory, or 0 for none.")
    detect_leaks: int = _flag(1, "Whether a leak is a failure.")
    jobs: int = _flag(0, "Make so many runs, each with its output in fuzz-N.log.")
    workers: int = _flag(0, "How many of the jobs run at once.")
    fork: int = _flag(0, "Fuzz on so many cores.")
    ignore_crashes: int = _flag(0, "With -fork, go on after a crash.")
    ignore_timeouts: int = _flag(1, "With -fork, go on after a hang.")
    ignore_ooms: int = _flag(1, "With -fork, go on after an input over the memory limit.")
    merge: int = _flag(0, "Add to the first directory what the others have beyond it.")
    minimize_crash: int = _flag(0, "Minimize the one failing input that is given.")
    artifact_prefix: str = _flag("", "What the paths of failing inputs start with.")
    exact_artifact_path: str = _flag("", "The whole path for the failing or minimized input.")
    error_exitcode: int = _flag(77, "The exit status for an abort, an exit or a leak.")
    timeout_exitcode: int = _flag(70, "The exit status for a hang.")
    print_final_stats: int = _flag(0, "Print the stat:: lines at the end.")
    verbosity: int = _flag(1, "With 0, progress is not printed.")
    close_fd_mask: int = _flag(0, "Has no effect, since the target's output is never shown.")
    ignore_remaining_args: int = _flag(0, "The words after it are the harness's own.")
    help: int = _flag(0, "Print this.")


@dataclass
class CommandLine:
    binary: Path
    words: Sequence[str]
    flags: Flags = field(default_factory=Flags)
    paths: list[Path] = field(default_factory=list)
    own: list[str] = field(default_factory=list)
    """The words that are the harness's, for LLVMFuzzerInitialize."""


def parse(binary: Path, words: Sequence[str], warn: Callable[[str], None]) -> CommandLine:
    line, known = CommandLine(binary, words), {each.name for each in fields(Flags)}
    for word in words:
        name, equals, value = word[1:].partition("=")
        if line.flags.ignore_remaining_args or word.startswith("--"):
            line.own.append(word)
        elif not word.startswith("-"):
            line.paths.append(Path(word))
        elif name in known and equals:
            try:
                setattr(line.flags, name, type(getattr(Flags, name))(value))
            except ValueError:
                raise PyfuzzError(f"-{name} needs a whole number, not {value!r}.") from None
        else:
            warn(f"WARNING: pyfuzz ignores the flag {word}.")
            line.own.append(word)
    return line


def usage(binary: Path) -> str:
    rows = (f" {n.name:<22}{n.default!s:<6}{n.metadata['help']}" for n in fields(Flags))
    return (
        f"Usage:\n{binary.name} [-flag=value ...] [DIRECTORY ...]    to fuzz, with pyfuzz\n"
        f"{binary.name} [-flag=value ...] FILE ...           to replay\n\n"
        "Flags: (strictly in form -flag=value)\n" + "\n".join(rows)
    )
