"""One run of a campaign: the search, its triage and its files, put together."""

import secrets
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from pyfuzz.campaign.audit import Auditor
from pyfuzz.campaign.directory import CampaignDirectory
from pyfuzz.campaign.options import CampaignOptions
from pyfuzz.campaign.stats import Stats, append_plot, read_stats, write_stats
from pyfuzz.campaign.triage import Triage
from pyfuzz.campaign.watcher import Watcher
from pyfuzz.compiler.sections import is_instrumented
from pyfuzz.corpus.inputs import Input, in_chunks, read_inputs
from pyfuzz.corpus.store import Store
from pyfuzz.executor.executor import Executor
from pyfuzz.executor.outcome import Outcome, Status
from pyfuzz.search.engine import Search, SearchOptions
from pyfuzz.search.plugin import Plugin
from pyfuzz.target import Target
from pyfuzz.triage.fault import TIMEOUT

_SHOW_SECONDS = 0.25
_SAVE_SECONDS = 1.0
_PLOT_ROWS_PER_DOUBLING = 100
_FALLBACK_SEEDS = [b"", b"0", b"A" * 16, bytes(16), b"\n"]
"""The first is for a start with no seeds, and the others for when that one fails."""
_NO_FILE = Path("/dev/null/none")
_SAME_PATH_EXECUTIONS = 200_000


class Campaign:
    def __init__(
        self,
        target: Target,
        executor: Executor,
        comparing: Executor,
        directory: CampaignDirectory,
        options: CampaignOptions,
        tokens: Sequence[bytes],
        watcher: Watcher,
    ) -> None:
        self._target, self._executor, self._directory = target, executor, directory
        self._options, self._watcher = options, watcher
        self._queue = Store(directory.queue)
        self._queue_ids: list[int] = []
        self._before = read_stats(directory.instance)
        self._started: float | None = None
        self._ended: float | None = None
        self._last_find = self._before.last_find
        self._next_show = self._next_save = 0.0
        self._plotted = self._before
        self._warned_of_one_path = False
        self._looked_at: set[Path] = set()
        self.plugins: list[Path] = []
        """Newly seen. The run ends for them, to start again with a larger map."""
        seed = secrets.randbits(32) if options.seed is None else options.seed
        plugin = Plugin(options.mutator, seed) if options.mutator else None
        search_options = SearchOptions(
            seed, options.runs, options.max_length, tokens, plugin, options.schedule
        )
        self.search = Search(executor, comparing, target.fast.table, search_options, self)
        self.triage = Triage(target, directory.findings, self._corpus, self._stamp)
        self._auditor = Auditor(target, executor, watcher)

    def run(self, seeds: Sequence[Path]) -> Stats:
        with closing(self.triage), closing(self._auditor):
            try:
                self._load(seeds)
                self._fuzz()
                self._auditor.finish()
                self.triage.finish(check_entries=not self._has_enough())
            except BaseException:
                self.triage.rescue()
                raise
            finally:
                self._save(self.stats(), plot=True)
        return self.stats()

    def stats(self) -> Stats:
        coverable, coverage = self._target.fast.table.coverable, self.search.coverage
        kinds = [finding.fault.kind for finding in self.triage.ledger.findings]
        return Stats(
            name=self._target.spec.name,
            mode=self._executor.mode,
            seconds=self._before.seconds + self.elapsed(),
            execs=self._before.execs + self.search.runner.executions,
            checked=self._before.checked + self.triage.checker.executions,
            edges_total=int(coverable.sum()),
            edges_covered=int((coverage.covered & coverable).sum()),
            edges_unstable=int(coverage.unstable[: len(coverable)].sum()),
            corpus_count=len(self._queue_ids),
            favoured=self.search.scheduler.favoured_count,
            crashes=len(kinds) - kinds.count(TIMEOUT),
            hangs=kinds.count(TIMEOUT),
            last_find=self._last_find,
        )

    def on_find(self, data: bytes, parent: int, stage: str) -> None:
        self._store(data, src=f"{self._queue_ids[parent]:06}", **self._stamp(), op=stage)
        self._last_find = self._before.seconds + self.elapsed()

    def on_failure(self, outcome: Outcome) -> None:
        self.triage.suspects.notice(outcome, self._executor)

    def on_mutants(self, count: int) -> None:
        self.triage.add_mutants(self._executor.channel, count)

    def _load(self, seeds: Sequence[Path]) -> None:
        """The queue of earlier runs, then the seeds that are not in it yet."""
        note = self._watcher.note
        self._executor.interrupted = lambda: self._watcher.wants_stop
        stored = {path: number for number, path in self._queue.files().items()}
        paths, done, known = [*stored, *seeds], 0, set()
        for chunk in in_chunks(read_inputs(paths, note)):
            self._watcher.stage("Running the seeds", done, len(paths))
            done += len(chunk)
            fresh = []
            for each in chunk:
                if each.path in stored or hash(each.data) not in known:
                    known.add(hash(each.data))
                    fresh.append(each)
            self._add_seeds(fresh, stored)
        for data in _FALLBACK_SEEDS:
            if not self._queue_ids:
                self._add_seeds([Input(_NO_FILE, data)], stored)
        if not self._queue_ids:  # Mutants of an input that fails may yet get through.
            self.search.add_parent(_FALLBACK_SEEDS[0])
            self._store(_FALLBACK_SEEDS[0], time=0, execs=0, orig="none")

    def _add_seeds(self, seeds: list[Input], stored: dict[Path, int]) -> None:
        outcomes = self.search.add_seeds([each.data for each in seeds])
        for seed, outcome in zip(seeds, outcomes, strict=False):
            if outcome.status is not Status.OK:
                if seed.path != _NO_FILE:
                    self._watcher.note(
                        f"Left {seed.path} out of the corpus: {outcome.status.words}."
                    )
            elif seed.path in stored:
                self._enlist(seed.data, stored[seed.path])
            else:
                self._store(seed.data, time=0, execs=0, orig=seed.path.name)

    def _fuzz(self) -> None:
        self._watcher.stage("")
        self._started = time.monotonic()
        self._executor.interrupted = self._poll
        searched = 0.0
        while not self._poll() and self.search.runner.affordable(1):
            self._auditor.work(searched)
            if self._found_plugins():
                break
            started = time.perf_counter()
            self.search.step()
            searched = time.perf_counter() - started
            self.triage.work(searched, self._poll)
        self._ended = time.monotonic()

    def _poll(self) -> bool:
        """Keep the screen and the files current, and tell whether the run is over."""
        elapsed, limit = self.elapsed(), self._options.seconds
        if elapsed >= self._next_show:
            self._next_show = elapsed + _SHOW_SECONDS
            self._publish(elapsed)
        out_of_time = limit is not None and elapsed >= limit
        return out_of_time or self._watcher.wants_stop or self._has_enough()

    def _found_plugins(self) -> bool:
        while self._auditor.libraries:
            path = self._auditor.libraries.pop()
            if path not in self._looked_at and is_instrumented(path):
                self.plugins.append(path)
            self._looked_at.add(path)
        return bool(self.plugins)

    def _has_enough(self) -> bool:
        ledger = self.triage.ledger
        return self._options.stop_on_finding and ledger.is_reconciled and bool(ledger.findings)

    def _publish(self, elapsed: float) -> None:
        stats = self.stats()
        self._watcher.show(stats, self.triage.ledger.findings)
        if elapsed >= self._next_save:
            self._next_save = elapsed + _SAVE_SECONDS
            since_plot = stats.seconds - self._plotted.seconds
            self._save(stats, plot=since_plot >= stats.seconds / _PLOT_ROWS_PER_DOUBLING)
            self.triage.save_counts()
        stuck = stats.corpus_count == 1 and not stats.crashes and not self._warned_of_one_path
        if stuck and stats.execs > _SAME_PATH_EXECUTIONS:
            self._warned_of_one_path = True
            self._watcher.note(
                "Every input so far has taken the same path. Does the target read its input, and "
                "are the sources of the code that it calls part of the target?"
            )

    def _save(self, stats: Stats, plot: bool) -> None:
        write_stats(self._directory.instance, stats)
        if plot:
            seconds = max(stats.seconds - self._plotted.seconds, _SHOW_SECONDS)
            rate = (stats.execs - self._plotted.execs) / seconds
            append_plot(self._directory.instance, stats, rate)
            self._plotted = stats

    def _store(self, data: bytes, **fields: object) -> None:
        self._enlist(data, self._queue.next_id)
        self._queue.add(data, **fields)

    def _enlist(self, data: bytes, queue_id: int) -> None:
        self._queue_ids.append(queue_id)
        self.triage.add_entry(data)
        self._auditor.add_entry(data)

    def _corpus(self) -> list[bytes]:
        return [self.search.corpus[index] for index in range(len(self.search.corpus))]

    def _stamp(self) -> dict[str, int]:
        milliseconds = int(1000 * (self._before.seconds + self.elapsed()))
        return {"time": milliseconds, "execs": self._before.execs + self.search.runner.executions}

    def elapsed(self) -> float:
        return 0.0 if self._started is None else (self._ended or time.monotonic()) - self._started
