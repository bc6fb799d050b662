"""Choosing what libFuzzer's command line asks for, and the jobs other than fuzzing."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from pyfuzz.campaign.local import usable_cores
from pyfuzz.cli.libfuzzer import output
from pyfuzz.cli.libfuzzer.flags import CommandLine, parse, usage
from pyfuzz.cli.libfuzzer.fuzzing import INTERRUPTED_STATUS, Fuzzing
from pyfuzz.cli.libfuzzer.output import say
from pyfuzz.cmin import Minimizer
from pyfuzz.compiler.program import Program
from pyfuzz.compiler.sections import embedded_program
from pyfuzz.corpus.cases import Case
from pyfuzz.corpus.inputs import find_inputs, read_input
from pyfuzz.corpus.store import write_atomically
from pyfuzz.errors import PyfuzzError
from pyfuzz.executor.options import RunOptions
from pyfuzz.executor.outcome import Status
from pyfuzz.progress import Progress
from pyfuzz.sanitizers import parse_choice
from pyfuzz.spec import TargetSpec
from pyfuzz.target import Target
from pyfuzz.triage.tmin import minimize_input

_ERROR, _NO_LIMIT = 1, 2**31
_SET_ASIDE = {Status.CRASH: "crash", Status.TIMEOUT: "timeout", Status.OUT_OF_MEMORY: "oom"}


class _Notes(Progress):
    def note(self, message: str) -> None:
        say(f"INFO: {message}")


def main(binary: str, words: list[str]) -> int:
    try:
        line = parse(Path(binary), words, say)
        if line.flags.help:
            say(usage(line.binary))
            return 0
        _check_paths(line)
        if line.flags.minimize_crash:
            return _minimize(line)
        if line.flags.merge:
            return _merge(line)
        return _run_jobs(line) if line.flags.jobs > 0 else Fuzzing(line, _open(line)).run()
    except KeyboardInterrupt:
        return INTERRUPTED_STATUS
    except (PyfuzzError, OSError) as error:
        say(f"ERROR: {error}")
        return _ERROR


def _check_paths(line: CommandLine) -> None:
    """A failing input must have somewhere to go before the search begins."""
    flags = line.flags
    artifact = Path(flags.exact_artifact_path or f"{flags.artifact_prefix}crash")
    for directory in (artifact.parent, *line.paths[: not flags.minimize_crash]):
        if not directory.is_dir():
            raise PyfuzzError(f'The required directory "{directory}" does not exist')
    if missing := [path for path in line.paths if not path.exists()]:
        raise PyfuzzError(f'The required directory "{missing[0]}" does not exist')


def _open(line: CommandLine) -> Target:
    flags, program = line.flags, embedded_program(line.binary.read_bytes(), str(line.binary))
    if program is None:
        raise PyfuzzError(f"{line.binary} has lost its .pyfuzz section. Build it again.")
    limits = 1000 * flags.timeout, flags.rss_limit_mb
    timeout, memory = (min(each, _NO_LIMIT) if each > 0 else _NO_LIMIT for each in limits)
    chosen = parse_choice(os.environ.pop("PYFUZZ_SANITIZERS", "") or _sanitizers_of(program))
    spec = TargetSpec((str(line.binary),), run=RunOptions(tuple(line.own), timeout, memory))
    chosen = tuple(each for each in chosen if each != "leak" or flags.detect_leaks)
    return Target(replace(spec, sanitizers=chosen), _Notes(), program)


def _sanitizers_of(program: Program) -> str:
    """Those that it was compiled with, so that it fails by itself on what the search finds."""
    flags = {flag for source in program.sources for flag in source.flags}
    lists = (each.partition("=")[2] for each in flags if each.startswith("-fsanitize="))
    named = {name for each in lists for name in each.split(",")}
    named |= {"leak"} if "address" in named else set()
    return ",".join(named & {"address", "leak", "memory", "thread", "undefined"}) or "none"


def _minimize(line: CommandLine) -> int:
    if len(line.paths) != 1:
        raise PyfuzzError("-minimize_crash should be given one input file")
    path, flags, target = line.paths[0], line.flags, _open(line)
    original = read_input(path)
    target.find_plugins([original])
    data, fault = minimize_input(target, Case(original), max(flags.max_total_time, 0) or None)
    if fault is None:
        raise PyfuzzError(f"the input {path} did not crash")
    written = output.write_artifact(flags, data, f"minimized-from-{output.sha1(original)}")
    say(f"CRASH_MIN: failed to minimize beyond {written} ({len(data)} bytes), exiting")
    return 0


def _merge(line: CommandLine) -> int:
    if len(line.paths) < 2:
        raise PyfuzzError("Merge requires two or more corpus dirs")
    target, first = _open(line), line.paths[0]
    present, others = (find_inputs(each, say) for each in ([first], line.paths[1:]))
    say(f"MERGE-OUTER: {len(present) + len(others)} files, {len(present)} in the initial corpus")
    target.find_plugins_in(others)
    result = Minimizer(target, given=frozenset(present)).minimize([*present, *others])
    for path, status in result.survey.set_aside.items():
        if status in _SET_ASIDE:
            data = path.read_bytes()
            output.write_artifact(line.flags, data, f"{_SET_ASIDE[status]}-{output.sha1(data)}")
    for each in result.kept:
        write_atomically(first / output.sha1(each.data), each.data)
    say(
        f"MERGE-OUTER: {len(result.kept)} new files with {result.features} new features added; "
        f"{result.edges_out} new coverage edges"
    )
    return 0


def _run_jobs(line: CommandLine) -> int:
    words = [word for word in line.words if not word.startswith(("-jobs=", "-workers="))]
    command = [sys.executable, "-Pm", "pyfuzz", "--libfuzzer", str(line.binary), *words]

    def run_job(number: int) -> int:
        log = Path(f"fuzz-{number}.log")
        with log.open("wb") as file:
            status = subprocess.call(command, stdout=file, stderr=file)
        say(f"================== Job {number} exited with exit code {status} ============")
        say(log.read_text(errors="replace"))
        return status

    workers = max(line.flags.workers, 0) or max(usable_cores() // 2, 1)
    with ThreadPoolExecutor(workers) as threads:
        return int(any(list(threads.map(run_job, range(line.flags.jobs)))))
