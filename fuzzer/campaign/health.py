"""Noticing early that a target cannot be fuzzed as it is."""

import os
from contextlib import closing

from pyfuzz.errors import PyfuzzError
from pyfuzz.executor.confinement import describe_denial
from pyfuzz.executor.executor import Executor
from pyfuzz.executor.options import INPUT_PLACEHOLDER
from pyfuzz.executor.outcome import Status
from pyfuzz.runtime import AFL_LENGTH, HARNESS
from pyfuzz.target import Target
from pyfuzz.triage.examiner import Examiner

_PROBE = b"probe\n"
_LAST_WORDS_BYTES = 2000


def check_target(target: Target) -> None:
    """Raise if the target dies before its first input, or never reads it."""
    target.find_plugins([_PROBE])
    with target.fast_executor("fork", keep_output=True) as executor:
        executor.timeout_seconds = min(executor.timeout_seconds, 0.2)
        outcome = executor.run_watched(_PROBE)
        said = executor.server.take_output()[-_LAST_WORDS_BYTES:].decode(errors="replace").rstrip()
        said = f"\nIt printed:\n{said}" if said else ""
        if denial := describe_denial(outcome.report):
            said += f"\n{denial}"
        if outcome.status is Status.NO_START:
            with closing(Examiner(target)) as examiner:
                frames = examiner.read(outcome, executor)[-1].frames
            where = (
                f", in {frames[0].function} at {frames[0].file}:{frames[0].line}" if frames else ""
            )
            raise PyfuzzError(
                f"The target ends before it takes an input{where}. Look at its constructors and "
                f"LLVMFuzzerInitialize. It runs in an empty directory, so it must name its own "
                f"files by their whole paths.{said}"
            )
        if (
            target.fast.interface.isdisjoint({HARNESS, AFL_LENGTH})
            and not outcome.failed
            and _ignores_input(executor)
        ):
            if any(INPUT_PLACEHOLDER in each for each in target.options.arguments):
                advice = (
                    "the file named by @@. Check its arguments, or leave @@ out for standard input"
                )
            else:
                advice = "standard input. If it takes a file's name, end the command with: -- @@"
            raise PyfuzzError(f"The target never reads its input: it did not read {advice}{said}")


def _ignores_input(executor: Executor) -> bool:
    """Every way of reading a file, mmap included, moves its access time."""
    path = executor.server.input_path
    try:
        os.utime(path, (0, 0))
        path.read_bytes()
        if not path.stat().st_atime:  # This file system does not keep it.
            return False
        os.utime(path, (0, 0))
        executor.run(_PROBE)
        return not path.stat().st_atime
    except OSError:  # The target has removed it.
        return False
