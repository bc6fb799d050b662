"""One harness's campaign. It merges what the workers report, stores it, and has it triaged."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import count
from pathlib import Path

from pyfuzz.campaign.afl_sync import AflSync
from pyfuzz.campaign.directory import CampaignDirectory
from pyfuzz.campaign.health import Warnings, mutator_error
from pyfuzz.campaign.late_builds import LateBuilds
from pyfuzz.campaign.limits import Limits
from pyfuzz.campaign.pool import Cursor
from pyfuzz.campaign.queue import Queue
from pyfuzz.campaign.stats import Monitor, Stats, StatsFiles
from pyfuzz.compiler.builds import SANITIZED
from pyfuzz.corpus.inputs import in_chunks
from pyfuzz.executor.launch import Executable
from pyfuzz.report.lines import LineCounter
from pyfuzz.search.feedback import Feedback
from pyfuzz.search.messages import OVERSIZED, SEED, Entry, Report, Request, WorkerConfig
from pyfuzz.search.worker import Worker
from pyfuzz.target import Target
from pyfuzz.triage.fault import TIMEOUT
from pyfuzz.triage.known import KnownInputs
from pyfuzz.triage.reproducer import Reproducer
from pyfuzz.triage.triage import Triage

_SYNC_SECONDS = 1.0
_SEED_STEP = 0x9E3779B9


class Campaign:
    """Its first worker lives in this process. Close it, to end that and triage."""

    def __init__(
        self,
        name: str,
        target: Target,
        directory: CampaignDirectory,
        config: WorkerConfig,
        known: KnownInputs,
        late: LateBuilds,
        limits: Limits,
        note: Callable[[str], None],
    ) -> None:
        self.name, self.target, self.config, self.note = name, target, config, note
        self._late, self._limits = late, limits
        self._resources, self._files = ExitStack(), StatsFiles(directory.instance)
        self._before = self._files.earlier
        self._is_loaded = not self._before.corpus_count
        self._last_find, self._next_sync = self._before.last_find, 0.0
        self._builds: dict[str, Executable] = {}
        self._mode, self._favoured, self._sanitized, self._checked = "", 0, 0, 0
        self._worker: Worker | None = None
        self._cursor, self._seeds = Cursor(), count(config.seed + _SEED_STEP, _SEED_STEP)
        self.executions = self.given = 0
        """Of this run. `given` is how many entries it began with."""
        self.libraries: set[Path] = set()
        """Libraries from pyfuzz-cc that the target has opened. The run restarts to count them."""

        self.feedback, self.queue = Feedback(target.fast.features), Queue(directory.queue)
        self.triage = Triage(target, directory.findings, self.queue.inputs, self._stamp, known)
        self._lines = LineCounter(target.fast.table, target.toolchain)
        self._sync, self.warnings = AflSync(directory.queue), Warnings(self.feedback)
        self._resources.callback(self._sync.close)

    def close(self) -> None:
        with self._resources:
            self.triage.jobs.close()

    def load(
        self, seeds: Sequence[Path], monitor: Monitor, interrupted: Callable[[], bool]
    ) -> None:
        """Start the worker, and run the corpus and the seeds."""
        config = replace(self.config, checks_corpus=True)
        self._worker = Worker(config, self._resources, interrupted, self._limits.longest_input)
        self.collect()
        for chunk in self.queue.read_seeds(seeds, monitor):
            self.merge(self._worker.work(Request(chunk)))
        self._is_loaded |= not monitor.wants_stop
        self.given = self._cursor.entries = len(self.queue.inputs)

    def search(self, seconds: float, runs: int | None) -> int:
        """Give the first worker a turn. Returns how many edges it has gained."""
        assert self._worker
        request, elapsed = self.request(self._cursor), self._limits.elapsed()
        self._limits.requested_at, inputs = elapsed, list(request.inputs)
        if elapsed >= self._next_sync and runs != 0:
            self._next_sync = elapsed + _SYNC_SECONDS
            inputs += self._sync.new_entries()
        if self.triage.slow_inputs and runs != 0:
            inputs.append(Entry(self.triage.slow_inputs.popleft(), OVERSIZED))
        return self.merge(
            self._worker.work(request._replace(inputs=inputs, seconds=seconds, runs=runs))
        )

    def check_corpus(self) -> tuple[int, bool]:
        """Let the sanitizers see more of it. Returns how much is left, and whether it is done."""
        assert self._worker
        request = self.request(self._cursor)._replace(is_last=True)
        self.merge(report := self._worker.work(request))
        return report.backlog, not (report.backlog or request.inputs)

    def collect(self) -> None:
        """Merge what the first worker has not yet reported."""
        if self._worker:
            self.merge(self._worker.take_report())

    def further_config(self) -> WorkerConfig:
        return replace(self.config, seed=next(self._seeds) % 2**32)

    def request(self, cursor: Cursor) -> Request:
        """What a worker has yet to hear. The pool's threads call this too."""
        inputs, known, builds = self.queue.inputs, len(self.queue.inputs), dict(self._builds)
        entries = next(in_chunks(Entry(inputs[n]) for n in range(cursor.entries, known)), [])
        fresh = {kind: builds[kind] for kind in list(builds)[cursor.builds :]}
        cursor.entries, cursor.builds = cursor.entries + len(entries), len(builds)
        return Request(
            entries,
            # A worker that is behind would only find again what the other entries have.
            runs=0 if cursor.entries < known else None,
            builds=fresh,
            needs_fork_mode=self._mode == "fork",
            distrusts_snapshots=self.triage.blames_snapshot,
            muted=self.triage.muted,
            longest_input=self._limits.longest_input(),
            harness=self.name,
        )

    def merge(self, report: Report) -> int:
        """Returns how many edges the corpus has gained, without those that others imply."""
        self.triage.add(report.failures, report.failure_counts)
        has_asan, gained = "address" in self.target.spec.sanitizers, 0
        self._sanitized += report.sanitized
        self._checked += report.checked + report.sanitized * has_asan
        self._favoured = report.favoured
        self._mode = "fork" if self._mode == "fork" else report.mode
        for entry in report.entries:
            novelty = self.feedback.novel(entry.novelty)
            is_duplicate = len(entry.novelty.features) and not len(novelty.features)
            if entry.stage == SEED or not is_duplicate:  # Two workers often find the same thing.
                gained += self.feedback.count_new_edges(novelty)
                self.feedback.learn(novelty)
                self.queue.add(entry, self._stamp(entry.executions))
                if entry.stage != SEED:
                    self._last_find = self._before.seconds + self._limits.elapsed()
        self.feedback.note_reached(report.reached)
        self.feedback.note_unstable(report.unstable)
        self.executions += report.executions
        self._limits.executions += report.executions
        self.libraries.update(self.target.new_plugins(report.libraries))
        for note in report.notes:
            self.note(note)
        if report.mutator_failure:
            with closing(Reproducer(self.target)) as reproducer:
                raise mutator_error(*report.mutator_failure, reproducer)
        return gained

    def follow_triage(self) -> bool:
        """Start it once it has its build, and act on its news. False while a build is awaited."""
        if self.triage.blames_snapshot:
            self._mode = "fork"
            self.note("Using fork mode: a failure after a snapshot did not repeat.")
        if not self.config.sanitizes and self.triage.jobs.are_done:
            return True
        self._late.start(self.target)
        if is_ready := bool(builds := self._late.ready(self.target)):
            self.triage.jobs.run()
            if set(self.target.spec.sanitizers) <= {"memory"}:
                builds = {kind: builds[kind] for kind in builds if kind != SANITIZED.name}
            self._builds = builds
        return is_ready

    def stats(self, workers: int) -> Stats:
        coverable, feedback = self.target.fast.table.coverable, self.feedback
        kinds, covered = [each.fault.kind for each in self.triage.findings.open], feedback.covered
        return Stats(
            name=self.name,
            mode=self._mode,
            workers=workers,
            seconds=self._before.seconds + self._limits.elapsed(),
            execs=self._before.execs + self.executions,
            sanitized=self._before.sanitized + self._sanitized,
            checked_execs=self._before.checked_execs + self._checked,
            muted_checks=len(self.triage.muted),
            edges_total=int(coverable.sum()),
            edges_covered=int((covered & coverable).sum()),
            edges_unstable=len(feedback.features.edge_ids(feedback.unstable)),
            corpus_count=len(self.queue.inputs),
            favoured=self._favoured,
            crashes=len(kinds) - kinds.count(TIMEOUT),
            hangs=kinds.count(TIMEOUT),
            last_find=self._last_find,
            lines_total=self._lines.total,
            lines_covered=self._lines.covered(covered),
            seconds_left=self._limits.seconds_left(),
        )

    def save(self, stats: Stats, is_last: bool = False) -> None:
        if self._is_loaded:  # The figures of a half-read corpus must not replace the true ones.
            self._files.save(stats, is_last)

    def _stamp(self, unmerged: int = 0) -> dict[str, int]:
        milliseconds = int(1000 * (self._before.seconds + self._limits.elapsed()))
        return {"time": milliseconds, "execs": self._before.execs + self.executions + unmerged}
