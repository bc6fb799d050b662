"""Corpus minimization: the fewest inputs that keep every feature."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from pyfuzz.compiler.builds import FAST, SANITIZED
from pyfuzz.corpus.cover import Cover, Features, owner_counts, smallest_cover
from pyfuzz.corpus.inputs import Input, in_chunks, read_inputs
from pyfuzz.executor.channel import Reports
from pyfuzz.executor.executor import BatchOptions, Executor
from pyfuzz.executor.options import MODES
from pyfuzz.executor.outcome import BUCKET_FLOORS, Outcome, Reporting, Status
from pyfuzz.executor.server import resolve_mode
from pyfuzz.passes.table import Mask
from pyfuzz.target import Target

_BUCKETS = len(BUCKET_FLOORS)
_BUCKET_NUMBERS = (np.digitize(np.arange(256), BUCKET_FLOORS) - 1).astype(np.uint32)
_SAMPLE_SIZE, _FRESH_EVERY = 200, 10
_FRESH = BatchOptions(mode="fork")


@dataclass
class Survey:
    """The results of running a corpus. The lists are parallel, and omit inputs that fail."""

    paths: list[Path] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    features: list[Features] = field(default_factory=list)
    set_aside: dict[Path, Status] = field(default_factory=dict)
    files: int = 0
    bytes: int = 0

    def add(self, given: Input, status: int, features: Features) -> None:
        self.files += 1
        self.bytes += len(given.data)
        if status == Status.OK:
            self.paths.append(given.path)
            self.sizes.append(len(given.data))
            self.features.append(features)
        else:
            self.set_aside[given.path] = Status(status)


@dataclass(frozen=True)
class Minimized:
    survey: Survey
    kept: list[Input]
    cover: Cover
    features: int
    edges_in: int
    edges_out: int
    lost: int
    """Features that the kept inputs did not show again, since the target is not deterministic."""


@dataclass(frozen=True)
class Minimizer:
    target: Target
    edges_only: bool = False
    solver_seconds: float = 1.0
    given: frozenset[Path] = frozenset()
    """Inputs that stay anyway. Their features are left out, and they are never among the kept."""

    def minimize(self, paths: Sequence[Path]) -> Minimized:
        """Minimize in the quickest execution mode that gives repeatable features."""
        if self.target.spec.sanitizers:
            self.target.build(FAST, SANITIZED)
        sample = list(read_inputs(paths[:: len(paths) // _SAMPLE_SIZE + 1], lambda _: None))
        modes = MODES[MODES.index(self._usual_mode) :]
        with self.target.fast_executor() as executor:
            self.target.warn_of_denials(executor, paths)
            for mode in modes[:-1]:
                if self._repeats(sample, executor, mode):
                    result = self._minimize(paths, executor, mode)
                    if not result.lost:
                        return result
                if mode == "persistent":
                    self._share_set_up(sample, executor)
                    self.target.progress.note(
                        "The harness keeps state from one input to the next, so it is reset."
                    )
            return self._minimize(paths, executor, "fork")

    def _share_set_up(self, sample: list[Input], executor: Executor) -> None:
        """Spare each input the set-up in a harness's first call, unless that hides a feature."""
        if (set_up := executor.run(b"", _FRESH)).failed:
            return
        executor.warm_up_harness(True)
        warm = self._survey(sample, len(sample), executor, "fork", "Running")
        executor.warm_up_harness(False)
        executor.warm_up_harness(not self._is_blinded(sample, warm, set_up, executor))

    def _minimize(self, paths: Sequence[Path], executor: Executor, mode: str) -> Minimized:
        progress = self.target.progress
        inputs = read_inputs(paths, progress.note)
        survey = self._survey(inputs, len(paths), executor, mode, "Running")
        self._leave_out_given(survey)
        cover, kept = self._choose(survey)
        if self.target.spec.sanitizers and self._set_aside_unsafe(survey, kept):
            # One such input suggests that there are many, so all the rest are checked at once.
            self._set_aside_unsafe(survey, read_inputs(survey.paths.copy(), progress.note))
            cover, kept = self._choose(survey)

        wanted = self._union(survey)
        shown = self._union(self._survey(reversed(kept), len(kept), executor, mode, "Verifying"))
        edges_in, edges_out = map(self._edge_count, (wanted, wanted & shown))
        lost = int((wanted & ~shown).sum())
        return Minimized(survey, kept, cover, int(wanted.sum()), edges_in, edges_out, lost)

    def _leave_out_given(self, survey: Survey) -> None:
        if self.given:
            pairs = zip(survey.paths, survey.features, strict=True)
            present = self._union(Survey(features=[n for path, n in pairs if path in self.given]))
            survey.features = [each[~present.reshape(-1)[each]] for each in survey.features]

    def _choose(self, survey: Survey) -> tuple[Cover, list[Input]]:
        self.target.progress.stage("Solving for the smallest set")
        cover = smallest_cover(survey.features, survey.sizes, self.solver_seconds)
        chosen = (survey.paths[index] for index in cover.chosen)
        return cover, list(read_inputs(chosen, self.target.progress.note))

    def _repeats(self, sample: list[Input], executor: Executor, mode: str) -> bool:
        first = self._survey(sample, len(sample), executor, mode, "Running")
        if executor.leave_reset_if_futile():
            return False
        # A harness differs from a fresh process by its set-up, so it is compared with itself.
        other = mode if self._usual_mode == "persistent" else "fork"
        second = self._survey(sample[::-1], len(sample), executor, other, "Running")
        forwards, backwards = first.features, second.features[::-1]
        if len(forwards) != len(backwards) or not all(
            map(np.array_equal, forwards, backwards, strict=True)
        ):
            return False
        return mode != "persistent" or not self._is_blinded(
            sample[::_FRESH_EVERY], first, executor.run(b"", _FRESH), executor
        )

    def _is_blinded(
        self, inputs: list[Input], warm: Survey, set_up: Outcome, executor: Executor
    ) -> bool:
        """Whether a harness's first call keeps later ones from code that fresh processes reach."""
        fresh = self._survey(inputs, len(inputs), executor, "fork", "Running")
        hidden = self._union(fresh).any(axis=1) & ~self._union(warm).any(axis=1)
        hidden[set_up.features] = False
        return bool(hidden.any())

    def _survey(
        self, inputs: Iterable[Input], total: int, executor: Executor, mode: str, verb: str
    ) -> Survey:
        survey, options = Survey(), BatchOptions(Reporting.ALL, mode)
        executor.restart_child()
        if mode == "persistent":
            executor.run(b"", options)  # What a harness sets up in its first call is not credited.
        for chunk in in_chunks(inputs):
            self.target.progress.stage(f"{verb} the inputs", survey.files, total)
            for start, count in executor.batches([each.data for each in chunk]):
                for reports in executor.run_in_bulk(count, options):
                    ends = reports.records[["index", "status"]].tolist()
                    for (index, status), features in zip(
                        ends, self._features(reports), strict=True
                    ):
                        survey.add(chunk[start + index], status, features)
            executor.recycle_if_bloated()
        return survey

    def _features(self, reports: Reports) -> list[Features]:
        """For each input, a number for each pair of a feature and a bucket."""
        features, counts = reports.hits.T
        numbers = features * np.uint32(_BUCKETS)
        if not self.edges_only:
            numbers += _BUCKET_NUMBERS.take(counts)
        ranges = np.stack([reports.records["hits_start"], reports.records["hits_end"]], axis=1)
        if len(unwanted := np.flatnonzero(~self._wanted.take(features))):
            numbers, ranges = np.delete(numbers, unwanted), ranges - unwanted.searchsorted(ranges)
        return [numbers[start:end] for start, end in ranges.tolist()]

    @cached_property
    def _usual_mode(self) -> str:
        return resolve_mode(self.target.options, self.target.fast.interface)

    @cached_property
    def _wanted(self) -> Mask:
        return self.target.fast.features.coverage_mask(self.edges_only)

    def _union(self, survey: Survey) -> Mask:
        """A row for each feature, and a column for each bucket."""
        counts = owner_counts(survey.features, len(self._wanted) * _BUCKETS)
        return counts.reshape(-1, _BUCKETS) > 0

    def _edge_count(self, present: Mask) -> int:
        return int(self.target.fast.features.edges_taken(np.flatnonzero(present.any(axis=1))).sum())

    def _set_aside_unsafe(self, survey: Survey, inputs: Iterable[Input]) -> bool:
        """Set aside the inputs that crash only in the sanitized build. Return whether any did."""
        unsafe = set()
        with Executor(self.target.executable(SANITIZED)) as executor:
            self.target.progress.stage("Checking under the sanitizers")
            for chunk in in_chunks(inputs):
                outcomes = executor.run_all([each.data for each in chunk])
                unsafe |= {chunk[n.index].path for n in outcomes if n.status is Status.CRASH}
        for index, path in enumerate(survey.paths):
            if path in unsafe:
                survey.set_aside[path] = Status.CRASH
                survey.features[index] = survey.features[index][:0]
        return bool(unsafe)
