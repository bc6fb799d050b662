"""The entry point: run a command, and turn its result or its failure into output."""

import errno
import gc
import importlib
import json
import signal
import sys
import traceback
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from pyfuzz.cli.parser import parse
from pyfuzz.errors import PyfuzzError, refuse_other_systems
from pyfuzz.interpreter import tune_python
from pyfuzz.report.text import printable

if TYPE_CHECKING:
    from pyfuzz.triage.finding import Finding

CLEAN, FINDINGS, ERROR = 0, 1, 2
_INTERRUPTED = 128 + signal.SIGINT
_MODULES = {
    **dict.fromkeys(("run", "status"), "campaigns"),
    **dict.fromkeys(("cov", "edges", "showmap"), "coverage"),
    **dict.fromkeys(("build", "doctor", "cmin", "tmin"), "prepare"),
    **{name: name for name in ("findings", "replay", "harness")},
}


class Result(NamedTuple):
    """What `--json` prints, and the exit status."""

    data: dict[str, Any]
    status: int = CLEAN

    @classmethod
    def of(
        cls, data: dict[str, Any], findings: Sequence[Finding], is_damaged: bool = False
    ) -> Result:
        """Known findings do not set the status. One whose input is damaged still counts."""
        has_news = is_damaged or not all(each.known for each in findings)
        listed = [finding.as_json() for finding in findings]
        return cls(data | {"findings": listed}, FINDINGS if has_news else CLEAN)

    def despite(self, errors: Mapping[str, PyfuzzError]) -> Result:
        """With the harnesses that were left out. They are an error, unless there are findings."""
        if not errors:
            return self
        data = self.data | {
            "failed": [{"name": name, "error": str(errors[name])} for name in errors]
        }
        if self.status == FINDINGS:
            return self._replace(data=data)
        return Result(
            data | {"error": f"These harnesses failed, as told above: {', '.join(errors)}."}, ERROR
        )


def main() -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    tune_python()
    status = execute(sys.argv[1:] or ["--help"])
    gc.freeze()  # This skips a slow last garbage collection of numba's objects.
    sys.exit(status)


def execute(words: list[str]) -> int:
    if words[0] == "--libfuzzer" and len(words) > 1:
        from pyfuzz.cli.libfuzzer.main import main as libfuzzer

        return libfuzzer(words[1], words[2:])
    try:
        options = parse(words)
        refuse_other_systems()
    except PyfuzzError as error:
        print(f"pyfuzz: error: {printable(str(error))}", file=sys.stderr)
        if "--json" in words:
            print(json.dumps({"error": str(error)}))
        return ERROR
    from pyfuzz.cli.terminal import Terminal

    terminal = Terminal(quiet_output=options.json, verbose=options.verbose)
    try:
        # Ray and users' plug-ins print, and standard output is for the one JSON object.
        with terminal, redirect_stdout(sys.stderr if options.json else sys.stdout):
            module = importlib.import_module(f"pyfuzz.cli.commands.{_MODULES[options.command]}")
            result: Result = getattr(module, options.command)(options, terminal)
    except KeyboardInterrupt:
        result = Result({"error": "Interrupted."}, _INTERRUPTED)
    except PyfuzzError as error:
        result = Result({"error": str(error)}, ERROR)
    except OSError as error:
        result = Result({"error": _explain(error)}, ERROR)
    except Exception as error:  # Python's own exit status, 1, would mean findings.
        terminal.detail(traceback.format_exc())
        message = f"This is a fault in pyfuzz: {error!r}. Please report it, with the output of -v."
        result = Result({"error": message}, ERROR)
    if "error" in result.data:
        terminal.error(result.data["error"])
    if options.json:
        terminal.write_out(json.dumps(result.data))
    return result.status


def _explain(error: OSError) -> str:
    cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{cause}. What was saved is whole: free some space, and run the same command again."
    return f"{cause}. Check the path and its permissions."
