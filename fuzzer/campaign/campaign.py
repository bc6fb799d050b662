"""One run of a campaign. It merges what its workers report, stores it, and has it triaged."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from pyfuzz.campaign.afl_sync import AflSync
from pyfuzz.campaign.directory import CampaignDirectory
from pyfuzz.campaign.health import Warnings, mutator_error
from pyfuzz.campaign.late_builds import LateBuilds
from pyfuzz.campaign.options import CampaignOptions
from pyfuzz.campaign.pool import EXCHANGE_SECONDS, Cursor, Launcher, WorkerPool
from pyfuzz.campaign.queue import Queue
from pyfuzz.campaign.stats import Monitor, Stats, StatsFiles
from pyfuzz.compiler.builds import SANITIZED
from pyfuzz.corpus.inputs import in_chunks
from pyfuzz.errors import PyfuzzError
from pyfuzz.executor.launch import Executable
from pyfuzz.report.lines import LineCounter
from pyfuzz.report.text import plural, short_path
from pyfuzz.sanitizers import DEFAULT
from pyfuzz.search.feedback import Feedback
from pyfuzz.search.messages import OVERSIZED, SEED, Entry, Report, Request, WorkerConfig
from pyfuzz.search.worker import Worker
from pyfuzz.target import Target
from pyfuzz.triage.fault import TIMEOUT
from pyfuzz.triage.known import KnownInputs
from pyfuzz.triage.reproducer import Reproducer
from pyfuzz.triage.triage import Triage

_OWN_EXCHANGE_SECONDS = 0.02
"""Between two reports of the worker in this process."""
_SHOW_SECONDS, _SAVE_SECONDS, _SYNC_SECONDS = 0.25, 1.0, 1.0
_COUNT_SECONDS = 10.0
"""Between two saves of the findings' counts, each of which waits for the disk."""
_MEMORY_BUILD_SECONDS = 1.0
"""How long a run whose time is up waits for MemorySanitizer's build, unless it was asked for."""
_WRAP_UP_SECONDS, _LAST_SECONDS = 1.2, 2.2
"""Once the time is up, all work may go on for so long, and triage's urgent jobs for so long."""
_LAST_INPUT_SECONDS = 0.3
"""How far past the end of the run an input may go on, however long `--timeout` is."""


class Campaign:
    def __init__(
        self,
        target: Target,
        late: LateBuilds,
        directory: CampaignDirectory,
        options: CampaignOptions,
        known: KnownInputs,
        config: WorkerConfig,
        launcher: Launcher,
        monitor: Monitor,
    ) -> None:
        self._target, self._options, self._config, self._monitor = target, options, config, monitor
        self._resources, self._files = ExitStack(), StatsFiles(directory.instance)
        self._late, self._root = late, directory.root
        self._before = self._files.earlier
        self._is_loaded = not self._before.corpus_count
        self._started: float | None = None
        self._ended: float | None = None
        self._last_find, self._last_edge = self._before.last_find, (0.0, 0)
        self._next_show = self._next_save = self._next_count = self._next_sync = 0.0
        self._notes: set[str] = set()
        self._builds: dict[str, Executable] = {}
        self._mode, self._favoured, self._sanitized, self._checked = "", 0, 0, 0
        self._findings_shown = self._given = 0
        self._requested_at = self._overtime = 0.0
        """Since the run should have ended, without the builds and the user's own inputs."""
        self.executions = 0
        self.libraries: set[Path] = set()
        """Libraries from pyfuzz-cc that the target has opened. The run restarts to count them."""

        self.feedback, self._queue = Feedback(target.fast.features), Queue(directory.queue)
        self.triage = Triage(target, directory.findings, self._queue.inputs, self._stamp, known)
        self._lines = LineCounter(target.fast.table, target.toolchain)
        self._sync, self._warnings = AflSync(directory.queue), Warnings(self.feedback)
        self._resources.callback(self._sync.close)
        self._pool, self._cursor = (
            WorkerPool(launcher, config, self._request, monitor.note),
            Cursor(),
        )

    def run(self, seeds: Sequence[Path]) -> Stats:
        """The first worker lives in this process, and takes turns with the campaign."""
        with self._resources, closing(self.triage.jobs):
            config = replace(self._config, checks_corpus=True)
            worker = Worker(config, self._resources, self._poll, self._longest_input)
            try:
                self._merge(worker.take_report())
                for chunk in self._queue.read_seeds(seeds, self._monitor):
                    self._merge(worker.work(Request(chunk)))
                self._is_loaded |= not self._monitor.wants_stop
                self._given = self._cursor.entries = len(self._queue.inputs)
                self._fuzz(worker)
                self._finish(worker)
            except BaseException:
                with suppress(PyfuzzError, OSError):  # Keep what has been found so far.
                    for report in chain([worker.take_report()], self._pool.reports()):
                        self._merge(report)
                self.triage.rescue()
                raise
            finally:
                self._save(self.stats(), is_last=True)
        return self.stats()

    def elapsed(self) -> float:
        return 0.0 if self._started is None else (self._ended or time.monotonic()) - self._started

    def stats(self) -> Stats:
        coverable, feedback = self._target.fast.table.coverable, self.feedback
        kinds = [finding.fault.kind for finding in self.triage.findings.open]
        return Stats(
            name=self._target.spec.name,
            mode=self._mode,
            workers=1 + self._pool.size,
            seconds=self._before.seconds + self.elapsed(),
            execs=self._before.execs + self.executions,
            sanitized=self._before.sanitized + self._sanitized,
            checked_execs=self._before.checked_execs + self._checked,
            muted_checks=len(self.triage.muted),
            edges_total=int(coverable.sum()),
            edges_covered=int((feedback.covered & coverable).sum()),
            edges_unstable=len(feedback.features.edge_ids(feedback.unstable)),
            corpus_count=len(self._queue.inputs),
            favoured=self._favoured,
            crashes=len(kinds) - kinds.count(TIMEOUT),
            hangs=kinds.count(TIMEOUT),
            last_find=self._last_find,
            lines_total=self._lines.total,
            lines_covered=self._lines.covered(feedback.covered),
            seconds_left=0 if self._ended or not self._options.seconds else self._seconds_left(),
        )

    def _fuzz(self, worker: Worker) -> None:
        self._monitor.stage("")
        self._started = time.monotonic()
        self._follow_triage()
        try:
            while True:
                self._requested_at, request = self.elapsed(), self._request(self._cursor)
                request = request._replace(seconds=_OWN_EXCHANGE_SECONDS, runs=self._runs_left())
                if self.elapsed() >= self._next_sync and request.runs != 0:
                    self._next_sync = self.elapsed() + _SYNC_SECONDS
                    self._pool.grow()
                    request = request._replace(inputs=[*request.inputs, *self._sync.new_entries()])
                if self.triage.slow_inputs and request.runs != 0:
                    slow = Entry(self.triage.slow_inputs.popleft(), OVERSIZED)
                    request = request._replace(inputs=[*request.inputs, slow])
                self._merge(worker.work(request))
                self._follow_triage()
                if self._exchange() or self.libraries or self._runs_left() == 0:
                    break
        finally:
            self._ended = time.monotonic()
            self.triage.jobs.hurry()
            self._pool.stop(is_urgent=self._monitor.wants_stop)
        self._exchange()

    def _finish(self, worker: Worker) -> None:
        """The sanitizers see the rest of the corpus. Triage then gets the time that is left."""
        self._check_corpus(worker)
        self._await_builds()
        self._await_triage()
        self.triage.close()
        self.triage.save_counts()
        if (held := self.triage.unexamined) and not self.libraries:
            self._note_undone(f"examined {plural(held, 'failing input')}, which it has saved")

    def _note_undone(self, work: str) -> None:
        command = f"pyfuzz run {short_path(self._root)} --runs 0"
        self._note(f"The run ended before it had {work}. `{command}` takes that up.")

    def _check_corpus(self, worker: Worker) -> None:
        self._await_builds()
        self._await_memory_build()
        while not self._has_enough():
            self._follow_triage()
            started, total = time.monotonic(), len(self._queue.inputs)
            request = self._request(self._cursor)._replace(seconds=0, is_last=True)
            self._merge(report := worker.work(request))
            if self._is_due() and total - report.backlog >= self._given:
                self._overtime += time.monotonic() - started
            if not (report.backlog or request.inputs):
                break
            if self._overtime > _WRAP_UP_SECONDS:
                self._note_undone(f"sanitized {plural(report.backlog, 'input')} of its corpus")
                break
            self._monitor.stage("Checking the corpus", total - report.backlog, total)

    def _await_builds(self) -> None:
        while not self._follow_triage():
            self._late.wait(_OWN_EXCHANGE_SECONDS)

    def _await_memory_build(self) -> None:
        is_optional = self._target.spec.sanitizers == DEFAULT
        deadline = (self._ended or 0) + _MEMORY_BUILD_SECONDS
        while not (self._late.are_done or self._has_enough()):
            if is_optional and self._is_due() and time.monotonic() > deadline:
                self._note("The run ended before its check for uninitialised memory was built.")
                return
            self._late.wait(_OWN_EXCHANGE_SECONDS)

    def _is_due(self) -> bool:
        """Whether the run should have ended by now. One with only `--runs` can take its time."""
        limit, passed = self._options.seconds, time.monotonic() - (self._started or 0)
        is_late = limit is not None and passed >= limit
        return is_late or self._is_out_of_time(self.elapsed()) or self._monitor.wants_stop

    def _await_triage(self) -> None:
        """Checking the findings of earlier runs does not count against its time."""
        jobs = self.triage.jobs
        while not jobs.are_done and self._overtime < _LAST_SECONDS:
            self._monitor.stage("Examining and minimizing the findings")
            started = time.monotonic()
            jobs.wait(_OWN_EXCHANGE_SECONDS)
            self._follow_triage()
            if self._monitor.wants_stop or (self._is_due() and self.triage.findings.is_reconciled):
                self._overtime += time.monotonic() - started
            if self._overtime >= _WRAP_UP_SECONDS:
                self.triage.wrap_up()

    def _request(self, cursor: Cursor) -> Request:
        """What a worker has yet to hear. The pool's threads call this too."""
        inputs, known, builds = self._queue.inputs, len(self._queue.inputs), dict(self._builds)
        entries = next(in_chunks(Entry(inputs[n]) for n in range(cursor.entries, known)), [])
        fresh = {kind: builds[kind] for kind in list(builds)[cursor.builds :]}
        cursor.entries, cursor.builds = cursor.entries + len(entries), len(builds)
        runs = (left := self._runs_left()) and left // (2 * self._pool.size + 2)
        if cursor.entries < known:  # It would only find again what the other entries have.
            runs = 0
        request = Request(entries, EXCHANGE_SECONDS, runs, fresh, self._mode == "fork")
        return request._replace(muted=self.triage.muted, longest_input=self._longest_input())

    def _longest_input(self) -> float:
        if self._monitor.wants_stop:
            return _LAST_INPUT_SECONDS
        if self._started is None or self._options.seconds is None:
            return math.inf
        return max(self._options.seconds - self._requested_at, 0) + _LAST_INPUT_SECONDS

    def _seconds_left(self) -> float:
        limit = self._options.seconds
        return math.inf if limit is None else max(limit - self.elapsed(), 0)

    def _merge(self, report: Report) -> None:
        self.triage.add(report.failures, report.failure_counts)
        self._sanitized += report.sanitized
        self._checked += report.checked + report.sanitized * (
            "address" in self._target.spec.sanitizers
        )
        self._favoured = report.favoured
        self._mode = "fork" if self._mode == "fork" else report.mode
        for entry in report.entries:
            novelty = self.feedback.novel(entry.novelty)
            is_duplicate = len(entry.novelty.features) and not len(novelty.features)
            if entry.stage == SEED or not is_duplicate:  # Two workers often find the same thing.
                self.feedback.learn(novelty)
                self._queue.add(entry, self._stamp(entry.executions))
                if entry.stage != SEED:
                    self._last_find = self._before.seconds + self.elapsed()
        self.feedback.note_reached(report.reached)
        self.feedback.note_unstable(report.unstable)
        self.executions += report.executions
        self.libraries.update(self._target.new_plugins(report.libraries))
        for note in report.notes:
            self._note(note)
        if report.mutator_failure:
            with closing(Reproducer(self._target)) as reproducer:
                raise mutator_error(*report.mutator_failure, reproducer)

    def _follow_triage(self) -> bool:
        """Start it once it has its build, and act on its news. False while a build is awaited."""
        if self.triage.blames_reset and self._mode == "reset":
            self._mode = "fork"
            self._note("Using fork mode: a crash after a reset did not repeat.")
        if not self._config.sanitizes and self.triage.jobs.are_done:
            return True
        self._late.start()
        if is_ready := bool(builds := self._late.ready()):
            self.triage.jobs.run()
            if set(self._target.spec.sanitizers) <= {"memory"}:
                builds = {kind: builds[kind] for kind in builds if kind != SANITIZED.name}
            self._builds = builds
        return is_ready

    def _exchange(self) -> bool:
        """Merge the other workers' reports, and tell whether the run is over."""
        for report in self._pool.reports():
            self._merge(report)
        return self._poll()

    def _poll(self) -> bool:
        """Keep the screen and the files current, and tell whether to stop. Batches poll this."""
        if self._started is None:
            return self._monitor.wants_stop
        if self._ended:
            return False
        elapsed, found = self.elapsed(), len(self.triage.findings.open)
        if (elapsed >= self._next_show or found != self._findings_shown) and self._queue.inputs:
            self._next_show, self._findings_shown = elapsed + _SHOW_SECONDS, found
            self._publish(elapsed)
        return self._is_out_of_time(elapsed) or self._monitor.wants_stop or self._has_enough()

    def _is_out_of_time(self, elapsed: float) -> bool:
        seconds, plateau = self._options.seconds, self._options.plateau
        is_flat = plateau is not None and elapsed - self._last_edge[0] >= plateau
        return is_flat or (seconds is not None and elapsed >= seconds)

    def _runs_left(self) -> int | None:
        return self._options.runs and max(self._options.runs - self.executions, 0)

    def _has_enough(self) -> bool:
        findings = self.triage.findings
        is_wanted = self._options.stop_on_finding and findings.is_reconciled
        return is_wanted and not all(each.known for each in findings.open)

    def _publish(self, elapsed: float) -> None:
        stats, findings = self.stats(), self.triage.findings
        if stats.edges_covered > self._last_edge[1]:
            self._last_edge = elapsed, stats.edges_covered
        self._monitor.show(stats, findings.open if findings.is_reconciled else [])
        if elapsed >= self._next_save:
            self._next_save = elapsed + _SAVE_SECONDS
            self._save(stats)
        if elapsed >= self._next_count:
            self._next_count = elapsed + _COUNT_SECONDS
            self.triage.save_counts()
        for warning in self._warnings.due(stats, elapsed, self.executions):
            self._note(warning)

    def _note(self, message: str) -> None:
        if message not in self._notes:
            self._notes.add(message)
            self._monitor.note(message)

    def _save(self, stats: Stats, is_last: bool = False) -> None:
        if self._is_loaded:  # The figures of a half-read corpus must not replace the true ones.
            self._files.save(stats, is_last)

    def _stamp(self, unmerged: int = 0) -> dict[str, int]:
        milliseconds = int(1000 * (self._before.seconds + self.elapsed()))
        return {"time": milliseconds, "execs": self._before.execs + self.executions + unmerged}
