"""Fuzzing as libFuzzer does: new inputs go to the first directory, and a failure ends the run."""

import tempfile
import time
from pathlib import Path

from pyfuzz import api
from pyfuzz.cache import temporary_directory
from pyfuzz.campaign.directory import CampaignDirectory
from pyfuzz.campaign.options import CampaignOptions
from pyfuzz.campaign.stats import Monitor, Stats
from pyfuzz.cli.commands.campaigns import stopping_cleanly
from pyfuzz.cli.libfuzzer import output
from pyfuzz.cli.libfuzzer.flags import CommandLine
from pyfuzz.cli.terminal import PLAIN_LINE_SECONDS
from pyfuzz.corpus.inputs import read_input
from pyfuzz.corpus.store import write_atomically
from pyfuzz.target import Target
from pyfuzz.triage.fault import OUT_OF_MEMORY, TIMEOUT
from pyfuzz.triage.finding import Finding

INTERRUPTED_STATUS = 72


class Fuzzing(Monitor):
    """The campaign's own directory is temporary, so its news is copied out as it comes."""

    def __init__(self, line: CommandLine, target: Target) -> None:
        self._line, self._flags, self._target = line, line.flags, target
        self._temporary = tempfile.TemporaryDirectory(dir=temporary_directory())
        self._directory = CampaignDirectory(Path(self._temporary.name))
        self._copied: set[Path] = set()
        self._reported: set[str] = set()
        self._stats, self._added, self._next_line = Stats(), 0, 0.0
        self._has_failed = False

    def run(self) -> int:
        flags = self._flags
        with self._temporary, stopping_cleanly(self):
            try:
                findings = self._fuzz()
            finally:
                self._copy_corpus()
            fatal = [each for each in findings if not self._is_ignored(each)][:1]
            for finding in fatal or findings:
                self._report(finding)
        was_interrupted = self.wants_stop and not self._has_failed
        if not (fatal or was_interrupted):
            output.say(output.status_line("DONE  ", self._stats))
            output.say(f"Done {self._stats.execs} runs in {self._stats.seconds:.0f} second(s)")
        if flags.print_final_stats:
            output.say(output.final_stats(self._stats, self._added))
        if fatal:
            return output.exit_status(flags, fatal[0].fault)
        return INTERRUPTED_STATUS if was_interrupted else 0

    def note(self, message: str) -> None:
        output.say(f"INFO: {message}")

    def show(self, stats: Stats, findings: list[Finding]) -> None:
        if self._flags.verbosity and time.monotonic() > self._next_line:
            self._next_line = time.monotonic() + PLAIN_LINE_SECONDS
            output.say(output.status_line("pulse " if self.has_begun else "INITED", stats))
        self.has_begun = True
        self._copy_corpus()
        for finding in findings:
            if not self._is_ignored(finding):
                self._has_failed = self.wants_stop = True
            elif finding.is_minimized:
                self._report(finding)

    def _fuzz(self) -> list[Finding]:
        flags, root = self._flags, self._directory.root
        options = CampaignOptions(
            seeds=(*self._line.paths, *self._seed_inputs()),
            dictionaries=tuple(map(Path, filter(None, [flags.dict]))),
            seconds=flags.max_total_time if flags.max_total_time > 0 else None,
            runs=flags.runs if flags.runs >= 0 else None,
            seed=flags.seed % 2**32 or None,
            max_length=max(flags.max_len, 0) or None,
            stop_on_finding=not flags.fork,
            jobs=max(flags.fork, 1),
        )
        result = api.fuzz(self._target, root, options, self)
        self._stats = result.stats
        if self._directory.findings.held_inputs() and not (result.findings or self.wants_stop):
            # No later run will take these up. A hang may need far more than the time that was left.
            result = api.fuzz(self._target, root, CampaignOptions(runs=0), self)
        return result.findings

    def _seed_inputs(self) -> list[Path]:
        listed = self._flags.seed_inputs
        if listed.startswith("@"):
            listed = read_input(Path(listed[1:])).decode(errors="surrogateescape").strip()
        return [Path(each) for each in listed.split(",") if each]

    def _is_ignored(self, finding: Finding) -> bool:
        flags = self._flags
        limits = {TIMEOUT: flags.ignore_timeouts, OUT_OF_MEMORY: flags.ignore_ooms}
        return bool(flags.fork and limits.get(finding.fault.kind, flags.ignore_crashes))

    def _report(self, finding: Finding) -> None:
        if finding.id not in self._reported:
            self._reported.add(finding.id)
            output.report_failure(self._flags, finding.fault, finding.input.read_bytes())

    def _copy_corpus(self) -> None:
        fresh = set(self._directory.queue.glob("id:*,src:*")) - self._copied
        self._copied |= fresh
        self._added += len(fresh)
        for data in map(Path.read_bytes, fresh) if self._line.paths else ():
            write_atomically(self._line.paths[0] / output.sha1(data), data)
