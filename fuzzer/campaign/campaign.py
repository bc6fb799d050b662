"""One run of a campaign: its search, triage, further workers and files, put together."""

import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from pyfuzz.campaign.audit import Auditor
from pyfuzz.campaign.crew import Agency, Crew
from pyfuzz.campaign.directory import CampaignDirectory
from pyfuzz.campaign.neighbours import Neighbours
from pyfuzz.campaign.options import CampaignOptions
from pyfuzz.campaign.queue import Queue
from pyfuzz.campaign.stats import Stats, StatsFiles
from pyfuzz.campaign.triage import Triage
from pyfuzz.campaign.warnings import Warnings
from pyfuzz.campaign.watcher import Watcher
from pyfuzz.campaign.worker import Orders, Request
from pyfuzz.corpus.inputs import in_chunks
from pyfuzz.errors import PyfuzzError
from pyfuzz.executor.executor import Executor
from pyfuzz.executor.outcome import Outcome
from pyfuzz.search.engine import Search
from pyfuzz.search.options import SearchOptions
from pyfuzz.target import Target
from pyfuzz.triage.fault import TIMEOUT

_SHOW_SECONDS = 0.25
_SAVE_SECONDS = _LOOK_AROUND_SECONDS = 1.0


class Campaign:
    """It is the first worker itself, and the only one that writes to the directory."""

    def __init__(
        self,
        target: Target,
        executors: tuple[Executor, Executor],
        directory: CampaignDirectory,
        options: CampaignOptions,
        search_options: SearchOptions,
        agency: Agency,
        watcher: Watcher,
    ) -> None:
        """`executors` are those of the fast and of the comparing build."""
        self._target, self._options, self._watcher = target, options, watcher
        self._executor, comparing = executors
        self._files = StatsFiles(directory.instance)
        self._before = self._files.earlier
        self._is_loaded = not self._before.corpus_count
        self._started: float | None = None
        self._ended: float | None = None
        self._last_find = self._before.last_find
        self._last_edge = (0.0, 0)
        self._next_show = self._next_save = self._next_look = 0.0

        self.search = Search(self._executor, comparing, target.fast.table, search_options, self)
        self.triage = Triage(target, directory.findings, self._corpus, self._stamp)
        self.auditor = Auditor(target, self._executor, watcher)
        self._queue = Queue(directory.queue, self._on_entry)
        self._neighbours = Neighbours(directory.queue)
        self._warnings = Warnings(target.fast.table, self.search)
        builds = self._executor.executable, comparing.executable, target.fast.table_path
        orders = Orders(*builds, target.options, search_options)
        self._crew = Crew(agency, orders, self._request, watcher.note)
        self.search.runner.also_count(self._crew)

    def run(self, seeds: Sequence[Path]) -> Stats:
        with closing(self.triage), closing(self.auditor):
            try:
                self._executor.interrupted = lambda: self._watcher.wants_stop
                self._queue.load(seeds, self.search, self._watcher)
                self._is_loaded |= not self._watcher.wants_stop
                self._fuzz()
                self.auditor.finish()
                self.triage.finish(check_entries=not self._has_enough())
            except BaseException:
                with suppress(PyfuzzError):
                    for report in self._crew.reports():
                        self.triage.take_over(report.failures, self._executor)
                self.triage.rescue()
                raise
            finally:
                self._save(self.stats(), is_last=True)
        return self.stats()

    def elapsed(self) -> float:
        return 0.0 if self._started is None else (self._ended or time.monotonic()) - self._started

    def stats(self) -> Stats:
        coverable, feedback = self._target.fast.table.coverable, self.search.feedback
        kinds = [finding.fault.kind for finding in self.triage.ledger.findings]
        return Stats(
            name=self._target.spec.name,
            mode=self._executor.mode,
            workers=1 + self._crew.size,
            seconds=self._before.seconds + self.elapsed(),
            execs=self._before.execs + self.search.runner.executions,
            checked=self._before.checked + self.triage.checker.executions,
            edges_total=int(coverable.sum()),
            edges_covered=int((feedback.covered & coverable).sum()),
            edges_unstable=len(feedback.unstable),
            corpus_count=len(self._queue.ids),
            favoured=self.search.scheduler.favoured_count,
            crashes=len(kinds) - kinds.count(TIMEOUT),
            hangs=kinds.count(TIMEOUT),
            last_find=self._last_find,
        )

    def on_find(self, data: bytes, parent: int, stage: str) -> None:
        self._keep(data, src=f"{self._queue.ids[parent]:06}", **self._stamp(), op=stage)

    def on_failure(self, outcome: Outcome) -> None:
        self.triage.suspects.notice(outcome, self._executor)

    def on_mutants(self, count: int) -> None:
        self.triage.add_mutants(self._executor.channel, count)

    def _fuzz(self) -> None:
        self._watcher.stage("")
        self._started, searched = time.monotonic(), 0.0
        self._executor.interrupted = self._poll
        try:
            while not self._tend() and self.search.runner.affordable(1):
                self.auditor.work(searched)
                if self.auditor.plugins:
                    break
                if self.elapsed() >= self._next_look:
                    self._look_around()
                started = time.perf_counter()
                self.search.step()
                searched = time.perf_counter() - started
                self.triage.work(searched, self._tend)
        finally:
            self._ended, self._executor.interrupted = time.monotonic(), lambda: False
            self._crew.stop()
        self._hear_crew()

    def _tend(self) -> bool:
        """Like `_poll`, for when no batch is in progress."""
        self._hear_crew()
        return self._poll()

    def _look_around(self) -> None:
        self._next_look = self.elapsed() + _LOOK_AROUND_SECONDS
        self._crew.grow()
        theirs = self._neighbours.new_inputs()
        for index in self.search.take_in([each.data for each in theirs]):
            path, data = theirs[index]
            self._keep(data, sync=path.parents[1].name, src=path.name[3:9], **self._stamp())

    def _hear_crew(self) -> None:
        interrupted, self._executor.interrupted = self._executor.interrupted, lambda: False
        for report in self._crew.reports():  # Whole, even at the end: no find may be lost.
            self.triage.take_over(report.failures, self._executor)
            for index in self.search.take_in([find.data for find in report.finds]):
                data, parent, stage = report.finds[index]
                self._keep(data, src=f"{self._queue.id_of(parent):06}", **self._stamp(), op=stage)
        self._executor.interrupted = interrupted

    def _request(self, start: int) -> Request:
        """Called from the crew's threads. The corpus only ever grows at its end."""
        runner, corpus, known = self.search.runner, self.search.corpus, len(self._queue.ids)
        entries = next(in_chunks((corpus[n] for n in range(start, known)), size_of=len), [])
        share = runner.runs and runner.affordable(runner.runs) // (2 * self._crew.size + 2)
        if start + len(entries) < known:  # It would only find what the rest has.
            share = 0
        return Request(entries, self._executor.mode, share, self.triage.launch)

    def _poll(self) -> bool:
        """Keep the screen and the files current, and tell whether the run is over."""
        elapsed, options = self.elapsed(), self._options
        if elapsed >= self._next_show:
            self._next_show = elapsed + _SHOW_SECONDS
            self._publish(elapsed)
        out_of_time = options.seconds is not None and elapsed >= options.seconds
        is_flat = options.plateau is not None and elapsed - self._last_edge[0] >= options.plateau
        return out_of_time or is_flat or self._watcher.wants_stop or self._has_enough()

    def _has_enough(self) -> bool:
        ledger = self.triage.ledger
        return self._options.stop_on_finding and ledger.is_reconciled and bool(ledger.findings)

    def _publish(self, elapsed: float) -> None:
        stats = self.stats()
        if stats.edges_covered > self._last_edge[1]:
            self._last_edge = elapsed, stats.edges_covered
        ledger = self.triage.ledger
        self._watcher.show(stats, ledger.findings if ledger.is_reconciled else [])
        if elapsed >= self._next_save:
            self._next_save = elapsed + _SAVE_SECONDS
            self._save(stats)
            self.triage.save_counts()
        for warning in self._warnings.due(stats, elapsed, self.search.runner.executions):
            self._watcher.note(warning)

    def _save(self, stats: Stats, is_last: bool = False) -> None:
        if self._is_loaded:  # Or the figures of a half-read corpus would replace the true ones.
            self._files.save(stats, is_last)

    def _keep(self, data: bytes, **fields: object) -> None:
        self._queue.add(data, **fields)
        self._last_find = self._before.seconds + self.elapsed()

    def _on_entry(self, data: bytes) -> None:
        self.triage.add_entry(data)
        self.auditor.add_entry(data)

    def _corpus(self) -> list[bytes]:
        return [self.search.corpus[index] for index in range(len(self.search.corpus))]

    def _stamp(self) -> dict[str, int]:
        milliseconds = int(1000 * (self._before.seconds + self.elapsed()))
        return {"time": milliseconds, "execs": self._before.execs + self.search.runner.executions}
