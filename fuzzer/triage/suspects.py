"""Sifting the flood of failures down to those worth a fresh process."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pyfuzz.executor.executor import Executor
from pyfuzz.executor.outcome import BUCKET_FLOORS, Outcome, Status
from pyfuzz.triage.finding import Finding
from pyfuzz.triage.reports import signature

_MAX_ATTEMPTS = 5
"""Tries at a failure that has not reproduced so far."""
_MAX_HISTORY = 1 << 20
_MAX_HISTORY_BYTES = 256 << 20


@dataclass
class Lead:
    """Failures that look alike, and the findings that they turned out to be."""

    findings: list[Finding] = field(default_factory=list)
    uncounted: int = 0
    attempts: int = 0
    pending: int = 0


@dataclass(frozen=True)
class Suspect:
    data: bytes
    sighting: tuple[Outcome, Executor] | None = None
    batch: list[bytes] = field(default_factory=list)
    """The inputs just before it, in the process where it failed."""
    lead: Lead = field(default_factory=lambda: Lead(uncounted=1))
    was_reset: bool = False

    def histories(self, corpus: Callable[[], Sequence[bytes]]) -> Iterator[list[bytes]]:
        """Ever larger guesses at the earlier inputs that the failure needs."""
        earlier_inputs = self.sighting[0].earlier_inputs if self.sighting else 0
        if self.batch:
            yield self.batch
        if earlier_inputs > len(self.batch):
            # An input that changes the target's state tends to have had new coverage.
            history = [*corpus(), *self.batch] or [self.data]
            yield history
            affordable = _MAX_HISTORY_BYTES // (1 + sum(map(len, history)))
            repeats = min(min(earlier_inputs, _MAX_HISTORY) // len(history) + 1, affordable)
            if repeats > 1:
                yield (history * repeats)[-earlier_inputs:]


class Sighting(NamedTuple):
    """A suspect, as it travels from a further worker to the campaign."""

    data: bytes
    outcome: Outcome
    batch: list[bytes]
    was_reset: bool


class Suspects:
    def __init__(self) -> None:
        self.queue: deque[Suspect] = deque()
        self.leads: dict[tuple[Path, object], Lead] = {}
        self._edges: dict[Status, set[int]] = {status: set() for status in Status}

    def notice(self, outcome: Outcome, executor: Executor) -> None:
        """Count a failure, and queue it if it looks new. Its batch must still be in the channel."""
        lead = self._lead(executor, signature(outcome))
        lead.uncounted += 1
        if self._is_worth_a_look(outcome, lead):
            channel, index = executor.channel, outcome.index
            batch = map(channel.input, range(max(0, index - outcome.earlier_inputs), index))
            sighting = Sighting(
                channel.input(index), outcome, list(batch), executor.mode == "reset"
            )
            self._enqueue(sighting, executor, lead)

    def hand_over(self) -> tuple[list[Sighting], dict[object, int]]:
        """A further worker's suspects and counts since it was last asked."""
        sightings = [
            Sighting(n.data, n.sighting[0], n.batch, n.was_reset) for n in self.queue if n.sighting
        ]
        repeats = {kind: lead.uncounted for (_, kind), lead in self.leads.items() if lead.uncounted}
        self.queue.clear()
        for lead in self.leads.values():
            lead.uncounted = lead.pending = 0
        return sightings, repeats

    def take_over(
        self, sightings: list[Sighting], repeats: dict[object, int], executor: Executor
    ) -> None:
        """`executor` runs the same build here."""
        for kind, count in repeats.items():
            self._lead(executor, kind).uncounted += count
        for sighting in sightings:
            lead = self._lead(executor, signature(sighting.outcome))
            if self._is_worth_a_look(sighting.outcome, lead):
                self._enqueue(sighting, executor, lead)

    def _lead(self, executor: Executor, kind: object) -> Lead:
        return self.leads.setdefault((executor.executable.path, kind), Lead())

    def _is_worth_a_look(self, outcome: Outcome, lead: Lead) -> bool:
        unexplained = not lead.findings and not lead.pending and lead.attempts < _MAX_ATTEMPTS
        return self._takes_new_edge(outcome) or unexplained

    def _enqueue(self, sighting: Sighting, executor: Executor, lead: Lead) -> None:
        lead.attempts += 1
        lead.pending += 1
        data, outcome, batch, was_reset = sighting
        self.queue.append(Suspect(data, (outcome, executor), batch, lead, was_reset))

    def _takes_new_edge(self, outcome: Outcome) -> bool:
        """An optimiser can give two bugs one address, and a hang has no address at all."""
        edges = outcome.edges
        looping = outcome.counts >= BUCKET_FLOORS[-1]
        if outcome.status is not Status.CRASH and np.any(looping):
            edges = edges[looping]
        known = self._edges[outcome.status]
        before = len(known)
        known.update(edges.tolist())
        return len(known) > before
