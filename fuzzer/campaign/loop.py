"""One run: the harnesses' campaigns take turns on the workers, until a limit is reached."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from pyfuzz.campaign.campaign import Campaign
from pyfuzz.campaign.late_builds import LateBuilds
from pyfuzz.campaign.limits import Limits
from pyfuzz.campaign.options import CampaignOptions
from pyfuzz.campaign.pool import EXCHANGE_SECONDS, Cursor, Cursors, Launcher, WorkerPool
from pyfuzz.campaign.stats import Monitor, Stats
from pyfuzz.campaign.turns import Turns
from pyfuzz.errors import PyfuzzError
from pyfuzz.progress import once_each
from pyfuzz.project import Project
from pyfuzz.report.text import plural, short_path
from pyfuzz.sanitizers import DEFAULT
from pyfuzz.search.messages import Request
from pyfuzz.triage.finding import Finding
from pyfuzz.triage.merging import merge_findings

_TURN_SECONDS, _TURN_RUNS = 0.02, 2000
"""Of the worker in this process. A run that is to repeat counts its turns in executions."""
_SHOW_SECONDS, _SAVE_SECONDS, _GROW_SECONDS = 0.25, 1.0, 1.0
_COUNT_SECONDS = 10.0
"""Between two saves of the findings' counts, each of which waits for the disk."""
_MEMORY_BUILD_SECONDS = 1.0
"""How long a run whose time is up waits for MemorySanitizer's build, unless it was asked for."""
_WRAP_UP_SECONDS, _LAST_SECONDS = 1.2, 2.2
"""Once the time is up, all work may go on for so long, and triage's urgent jobs for so long."""
_SECONDS_PER_FURTHER_HARNESS = 0.1
"""More of both, since each has its own sanitized builds to start."""


class Loop:
    def __init__(
        self,
        project: Project,
        campaigns: Sequence[Campaign],
        root: Path,
        late: LateBuilds,
        limits: Limits,
        options: CampaignOptions,
        launcher: Launcher,
        monitor: Monitor,
    ) -> None:
        self._project, self._campaigns = project, {each.name: each for each in campaigns}
        self._root, self._late, self._limits = root, late, limits
        self._options, self._monitor = options, monitor
        self._pool = WorkerPool(launcher, self._request, once_each(monitor.note))
        aimed = [each.name for each in campaigns if each.config.goals]
        self._turns = Turns(aimed or self._campaigns)
        self._counts_runs = (
            options.runs is not None and not launcher.capacity() and bool(campaigns[1:])
        )
        self._next_show = self._next_save = self._next_count = self._next_growth = 0.0
        self._findings_shown = self._edges = 0
        self._overtime = -_SECONDS_PER_FURTHER_HARNESS * (len(campaigns) - 1)
        """Since the run should have ended, without the builds and the user's own inputs."""

    def run(self, seeds: Mapping[str, Sequence[Path]]) -> Stats:
        try:
            self._for_each(lambda each: each.load(seeds[each.name], self._monitor, self._poll))
            self._fuzz()
            self._finish()
        except BaseException:
            with suppress(PyfuzzError, OSError):  # Keep what has been found so far.
                self._for_each(Campaign.collect)
                self._exchange()
            for campaign in self._live:
                campaign.triage.rescue()
            raise
        finally:
            stats = self._stats()
            self._save(stats, is_last=True)
        return stats

    def findings(self) -> list[Finding]:
        return merge_findings({n: each.triage.findings.open for n, each in self._campaigns.items()})

    @property
    def _live(self) -> list[Campaign]:
        return [self._campaigns[name] for name in list(self._project.targets)]

    @property
    def _is_reconciled(self) -> bool:
        return all(each.triage.findings.is_reconciled for each in self._live)

    @contextmanager
    def _sparing_others(self, campaign: Campaign) -> Iterator[None]:
        try:
            yield
        except PyfuzzError as error:
            if campaign.name in self._project.targets:
                self._project.fail(campaign.name, error)
                self._turns.drop(campaign.name, self._project.targets)
                campaign.triage.rescue()

    def _for_each(self, step: Callable[[Campaign], object]) -> bool:
        """Tells whether the step gave a true value for all."""
        results = []
        for campaign in self._live:
            with self._sparing_others(campaign):
                results.append(step(campaign))
        return all(results)

    def _fuzz(self) -> None:
        self._monitor.stage("")
        self._limits.started = time.monotonic()
        self._for_each(Campaign.follow_triage)
        try:
            self._for_each(lambda each: each.search(_TURN_SECONDS, runs=0))  # It may have no seed.
            while not self._is_over():
                if self._limits.elapsed() >= self._next_growth:
                    self._next_growth = self._limits.elapsed() + _GROW_SECONDS
                    self._pool.grow()
                campaign = self._campaigns[self._turns.choose()]
                with self._sparing_others(campaign):
                    self._take_turn(campaign)
        finally:
            self._limits.ended = time.monotonic()
            for campaign in self._live:
                campaign.triage.jobs.hurry()
            timeout_ms = max(each.target.options.timeout_ms for each in self._live)
            self._pool.stop(self._monitor.wants_stop, timeout_ms)
        self._exchange()

    def _take_turn(self, campaign: Campaign) -> None:
        started, left = time.monotonic(), self._limits.runs_left()
        if not (self._counts_runs and left):
            gained = campaign.search(_TURN_SECONDS, left)
            self._turns.record(campaign.name, time.monotonic() - started, gained)
            return
        quota = min(_TURN_RUNS, left, (self._options.runs or 0) // (4 * len(self._campaigns)) + 1)
        end, gained = campaign.executions + quota, 0
        while campaign.executions < end and not self._poll():
            gained += campaign.search(_TURN_SECONDS, end - campaign.executions)
        self._turns.record(campaign.name, quota, gained)

    def _is_over(self) -> bool:
        self._for_each(Campaign.follow_triage)
        self._exchange()
        has_news = any(each.libraries for each in self._live)
        return self._poll() or has_news or self._limits.runs_left() == 0

    def _request(self, cursors: Cursors) -> Request:
        """For a further worker. The pool's threads call this."""
        campaign = self._campaigns[self._turns.choose(EXCHANGE_SECONDS)]
        config = None if campaign.name in cursors else campaign.further_config()
        request = campaign.request(cursors.setdefault(campaign.name, Cursor()))
        runs = (left := self._limits.runs_left()) and left // (2 * self._pool.size + 2)
        runs = runs if request.runs is None else request.runs
        return request._replace(seconds=EXCHANGE_SECONDS, runs=runs, config=config)

    def _exchange(self) -> None:
        """Merge the further workers' reports."""
        for name, answer in self._pool.reports():
            with self._sparing_others(campaign := self._campaigns[name]):
                if isinstance(answer, PyfuzzError):
                    raise answer
                self._turns.record(name, edges=campaign.merge(answer))

    def _finish(self) -> None:
        """The sanitizers see the rest of each corpus. Triage then gets the time that is left."""
        self._await_builds()
        is_superseded = self._limits.is_superseded() and not self._monitor.wants_stop
        if not is_superseded:
            self._await_memory_build()
            self._for_each(self._check_corpus)
            self._await_builds()
        self._await_triage()
        goes_on = is_superseded or any(each.libraries for each in self._live)
        for campaign in self._live:
            campaign.triage.close()
            campaign.triage.save_counts()
            if (held := campaign.triage.unexamined) and not goes_on:
                work = f"examined {plural(held, 'failing input')}, which it has saved"
                self._note_undone(campaign, work)

    def _note_undone(self, campaign: Campaign, work: str) -> None:
        command = f"pyfuzz run {short_path(self._root)} --runs 0"
        campaign.note(f"The run ended before it had {work}. `{command}` takes that up.")

    def _check_corpus(self, campaign: Campaign) -> None:
        while not self._has_enough():
            campaign.follow_triage()
            started, total = time.monotonic(), len(campaign.queue.inputs)
            backlog, is_done = campaign.check_corpus()
            is_own = total - backlog >= campaign.given
            self._overtime += (time.monotonic() - started) * (is_own and self._limits.is_due())
            if is_done:
                break
            if is_own and self._overtime > _WRAP_UP_SECONDS:
                self._note_undone(campaign, f"sanitized {plural(backlog, 'input')} of its corpus")
                break
            self._monitor.stage("Checking the corpus", total - backlog, total)

    def _await_builds(self) -> None:
        while not self._for_each(Campaign.follow_triage):
            self._late.wait(_TURN_SECONDS)

    def _await_memory_build(self) -> None:
        is_optional = all(each.target.spec.sanitizers == DEFAULT for each in self._live)
        deadline = (self._limits.ended or 0) + _MEMORY_BUILD_SECONDS
        while not (self._late.are_done or self._has_enough()):
            if is_optional and self._limits.is_due() and time.monotonic() > deadline:
                self._monitor.note(
                    "The run ended before its check for uninitialised memory was built."
                )
                return
            self._late.wait(_TURN_SECONDS)

    def _await_triage(self) -> None:
        """Checking the findings of earlier runs does not count against its time."""
        while self._overtime < _LAST_SECONDS:
            if not (busy := [each for each in self._live if not each.triage.jobs.are_done]):
                break
            self._monitor.stage("Examining and minimizing the findings")
            started = time.monotonic()
            busy[0].triage.jobs.wait(_TURN_SECONDS)
            self._for_each(Campaign.follow_triage)
            if self._monitor.wants_stop or (self._limits.is_due() and self._is_reconciled):
                self._overtime += time.monotonic() - started
            for campaign in busy if self._overtime >= _WRAP_UP_SECONDS else ():
                campaign.triage.wrap_up()

    def _poll(self) -> bool:
        """Keep the screen and the files current, and tell whether to stop. Batches poll this."""
        if self._limits.started is None:
            return self._monitor.wants_stop
        if self._limits.ended:
            return False
        elapsed = self._limits.elapsed()
        found = sum(len(each.triage.findings.open) for each in self._live)
        has_corpus = all(each.queue.inputs for each in self._live)
        if (elapsed >= self._next_show or found != self._findings_shown) and has_corpus:
            self._next_show, self._findings_shown = elapsed + _SHOW_SECONDS, found
            self._publish(elapsed)
        return self._limits.is_out_of_time() or self._has_enough()

    def _has_enough(self) -> bool:
        is_wanted = self._options.stop_on_finding and self._is_reconciled
        return is_wanted and not all(each.known for each in self.findings())

    def _stats(self) -> Stats:
        each = [campaign.stats(1 + self._pool.size) for campaign in self._campaigns.values()]
        return Stats.total(self._project.name, each, self.findings())

    def _publish(self, elapsed: float) -> None:
        stats = self._stats()
        if stats.edges_covered > self._edges:
            self._limits.last_edge_at, self._edges = elapsed, stats.edges_covered
        self._monitor.show(stats, self.findings() if self._is_reconciled else [])
        if elapsed >= self._next_save:
            self._next_save = elapsed + _SAVE_SECONDS
            self._save(stats)
        if elapsed >= self._next_count:
            self._next_count = elapsed + _COUNT_SECONDS
            for campaign in self._campaigns.values():
                campaign.triage.save_counts()
        for campaign, own in zip(self._campaigns.values(), stats.targets, strict=True):
            seconds = elapsed * self._turns.share(campaign.name)
            for warning in campaign.warnings.due(own, seconds, campaign.executions):
                campaign.note(warning)

    def _save(self, stats: Stats, is_last: bool = False) -> None:
        for campaign, own in zip(self._campaigns.values(), stats.targets, strict=True):
            campaign.save(own, is_last)
