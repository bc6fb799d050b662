"""From an input with new coverage to a corpus entry."""

from collections.abc import Iterator
from contextlib import contextmanager

from pyfuzz.executor.channel import SiteFlag
from pyfuzz.executor.outcome import Outcome, Reporting, Status
from pyfuzz.search.checksums import Checksums
from pyfuzz.search.feedback import Feedback
from pyfuzz.search.runner import Runner
from pyfuzz.search.trim import trim

_MAX_REPAIRS = 4
_SHORT_BYTES = 256
_FIRST_FINDS, _SAMPLED_EVERY = 64, 8


class Refiner:
    def __init__(
        self, runner: Runner, feedback: Feedback, checksums: Checksums, trims: bool
    ) -> None:
        self._runner, self._feedback, self._checksums = runner, feedback, checksums
        self._trims, self._finds = trims, 0
        self.is_forcing = False
        self._failures: list[bytes] = []
        self._failing_edges: set[int] = set()

    @contextmanager
    def forcing(self, wanted: bool) -> Iterator[None]:
        """Meanwhile, the fast build lets the known checksums pass."""
        sites = self._checksums.sites if wanted else []
        flags, self.is_forcing = self._runner.channel.flags, bool(sites)
        for site in sites:
            flags[site] = SiteFlag.FORCED
        try:
            yield
        finally:
            self.is_forcing = False
            for site in sites:
                flags[site] = 0

    def hold_failure(self, outcome: Outcome) -> None:
        """One with forced checksums counts only if it also happens with true ones."""
        data, edges = self._runner.channel.input(outcome.index), set(outcome.edges.tolist())
        # A frequent crash must not crowd out a new one.
        self._failures.insert(0 if edges - self._failing_edges else _MAX_REPAIRS, data)
        self._failing_edges |= edges

    def retry_failures(self) -> None:
        failures, self._failures = self._failures[:_MAX_REPAIRS], []
        repaired = [each for each in map(self._checksums.repair, failures) if each is not None]
        if repaired:
            self._runner.run(repaired, Reporting.FAILURES)

    def refine(
        self, data: bytes, outcome: Outcome, was_forced: bool
    ) -> tuple[bytes, Outcome] | None:
        """Trim and repair it, and run it twice. None if it was no find after all."""
        feedback = self._feedback
        features = feedback.novel(outcome)
        if not len(features.edges):
            return None
        # Most finds have only a new hit count, and are not worth the time that this takes.
        self._finds += 1
        is_sampled = self._finds <= _FIRST_FINDS or self._finds % _SAMPLED_EVERY == 0
        is_minor = len(data) <= _SHORT_BYTES and not feedback.has_new_edge(outcome)
        if is_minor and not is_sampled and not was_forced:
            return data, outcome
        with self.forcing(was_forced):
            trimmed = trim(data, features, self._runner, feedback) if self._trims else data
        repaired = self._checksums.repair(trimmed) if was_forced else trimmed
        reruns = [] if repaired is None else self._runner.run_twice(repaired)
        ran_well = len(reruns) == 2 and all(each.status is Status.OK for each in reruns)
        if repaired is not None and ran_well:
            is_new = feedback.has_new_edge(reruns[-1])
            feedback.compare(*reruns)
            if is_new or len(feedback.novel(reruns[-1]).edges):
                return repaired, reruns[-1]
        if was_forced:
            feedback.forget(features)
            return None
        # An edge that depends on more than the input is still worth having an input for.
        return (data, outcome) if feedback.has_new_edge(outcome) or not reruns else None
