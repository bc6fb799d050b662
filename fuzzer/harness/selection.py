"""Trying the candidates, and keeping the few that together cover most."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyfuzz.harness.inputs import Shape
from pyfuzz.harness.mending import HARMLESS, Blame, Mender, without_options
from pyfuzz.harness.model import Function
from pyfuzz.harness.plan import OFF, ON, Call, Choice, Plan, Purpose
from pyfuzz.harness.planner import Candidate
from pyfuzz.harness.steps import is_essential
from pyfuzz.harness.trial import Trial
from pyfuzz.passes.table import Mask
from pyfuzz.progress import Progress
from pyfuzz.triage.fault import Severity

_FIRST_WORK, _FINAL_WORK, _WORK_PER_DECISION = 12_000_000, 40_000_000, 40_000
"""For each candidate, and again for each that is kept. A small library needs less."""
_MAX_HARNESSES, _MAX_STEPS, _MAX_UNTRIED_STEPS = 12, 12, 4
_FEW_STEPS, _SLIGHT_GAIN = 6, 2
"""Past so many steps, one must add more than so many edges."""
_MAX_POOL, _UNLIKE_SHARE = 800, 0.1
_UNSEEN_WORTH = 0.15
"""Of an edge that a candidate may reach, against one that it has reached in its moment."""
_NEARLY_LEVEL = 0.95
"""Of candidates that are so near the best, the simplest wins."""
_FILE_SHAPES, _FILE_DISCOUNT = (Shape.FILE, Shape.DESCRIPTOR, Shape.PATH), 0.8
"""A file costs system calls for each input."""
_SHARE_OF_ALL, _LEAST_SHARE, _SHARE_OF_OWN = 0.04, 0.01, 0.5
"""A further harness must add the first to the others, or the second if it is mostly new code."""


class _Extent(NamedTuple):
    """What some candidates have covered, and what they may reach."""

    edges: Mask = np.zeros(1, np.bool_)
    reach: int = 0

    def joined(self, edges: Mask, reach: int) -> _Extent:
        return _Extent(self.edges | edges, self.reach | reach)

    def gain(self, candidate: Candidate, edges: Mask) -> float:
        unseen = (candidate.whole_reach & ~self.reach).bit_count()
        value = float((edges & ~self.edges).sum() + _UNSEEN_WORTH * unseen)
        return value * (_FILE_DISCOUNT if candidate.shape in _FILE_SHAPES else 1)

    def share_beyond(self, reach: int) -> float:
        return (reach & ~self.reach).bit_count() / max(reach.bit_count(), 1)


class Selection:
    def __init__(self, trial: Trial, seeds: Sequence[bytes], progress: Progress) -> None:
        self._trial, self._progress = trial, progress
        self._seeds = [*HARMLESS, *seeds]
        self._pool: list[bytes] = []
        """What the trials have found."""
        self._fuzzed = self._kept = _Extent()
        self.dropped: list[Blame] = []
        self.reasons: dict[Function, str] = {}
        """Why a function that was tried is not called."""

    def choose(self, candidates: Sequence[Candidate]) -> list[Plan]:
        sound = []
        for done, candidate in enumerate(candidates):
            self._progress.stage("Trying the candidates", done, len(candidates))
            sound += [candidate] * self._try(candidate, _FIRST_WORK)
        inputs = self._inputs()
        covers = {each.plan: self._trial.cover(each.plan, inputs) for each in sound}
        chosen: list[Plan] = []
        total = 0.0
        while sound and len(chosen) < _MAX_HARNESSES:
            gains = [self._kept.gain(each, covers[each.plan]) for each in sound]
            level = (
                n
                for n, gain in zip(sound, gains, strict=True)
                if gain >= _NEARLY_LEVEL * max(gains)
            )
            best = min(level, key=lambda each: (len(each.main), each.shape, len(each.plan.name)))
            gain, own = gains[sound.index(best)], _Extent().gain(best, covers[best.plan])
            sound.remove(best)
            self.reasons[best.plan.consumer] = "adds little to the harnesses that were kept"
            if gain < total * (_SHARE_OF_ALL if gain < _SHARE_OF_OWN * own else _LEAST_SHARE):
                continue
            self._progress.stage(f"Completing the harness for {best.plan.name}")
            if self._complete(best):
                chosen.append(best.plan)
                edges = self._trial.cover(best.plan, self._inputs()) | covers[best.plan]
                self._kept, total = self._kept.joined(edges, best.whole_reach), total + gain
        return chosen

    def _try(self, candidate: Candidate, most_work: int, are_steps_on: bool = False) -> bool:
        """Mend it, fuzz it for a moment, and tell whether it is sound and uses its input."""
        plan, trial = candidate.plan, self._trial
        # With the steps on, the inputs on which one of them fails would be left out.
        known = [*self._seeds, *trial.distil(plan, self._inputs())]
        for call, _ in plan.walk():
            if call.step and (are_steps_on or is_essential(call)):
                call.step.picked = ON
        mender = Mender(trial, plan)
        mender.tune(known)
        misuse, corpus = mender.mend(known if are_steps_on else ()), known
        failing: list[bytes] = []
        if not misuse and (are_steps_on or self._is_unlike_others(candidate, known)):
            work = min(most_work, _WORK_PER_DECISION * (50 + candidate.whole_reach.bit_count()))
            corpus, failing = trial.fuzz(plan, known, work)
            self._pool = list(dict.fromkeys([*self._pool, *corpus]))
            self._fuzzed = self._fuzzed.joined(trial.cover(plan, corpus), candidate.reach)
            mender.tune(trial.distil(plan, corpus))
            misuse = mender.mend(corpus, failing) if are_steps_on else None
        if are_steps_on and not misuse:
            misuse = self._lacking_setup(candidate, mender.tolerated)
        self.dropped += [*mender.dropped, *filter(None, [misuse])]
        if misuse:
            self.reasons[plan.consumer] = f"fails as pyfuzz calls it ({misuse.fault.kind})"
            return False
        some, none = trial.cover(plan, list(map(without_options, corpus))), trial.cover(plan, [b""])
        if (some & ~none).any() or failing or mender.tolerated:
            return True
        self.reasons[plan.consumer] = "takes the same path for every input"
        return False

    def _lacking_setup(self, candidate: Candidate, failures: Sequence[Blame]) -> Blame | None:
        """A second way into the same code that meets a null pointer has likely missed a call."""
        is_second = self._kept.share_beyond(candidate.reach) < _SHARE_OF_OWN
        nulls = (each for each in failures if each.fault.severity is Severity.NULL_POINTER)
        return next(nulls, None) if is_second and candidate.contexts else None

    def _is_unlike_others(self, candidate: Candidate, inputs: Sequence[bytes]) -> bool:
        """Another way into code that has been fuzzed already needs no time of its own."""
        taken = self._trial.cover(candidate.plan, inputs)
        is_unlike = (taken & ~self._fuzzed.edges).sum() > _UNLIKE_SHARE * taken.sum()
        return bool(is_unlike) or self._fuzzed.share_beyond(candidate.reach) > _UNLIKE_SHARE

    def _complete(self, candidate: Candidate) -> bool:
        """Turn its optional steps on, and keep those that are sound and add most."""
        if not self._try(candidate, _FINAL_WORK, are_steps_on=True):
            return False
        plan, trial = candidate.plan, self._trial
        inputs = trial.distil(plan, self._inputs())
        trial.cover(plan, inputs)
        witnesses = trial.witnesses(plan, inputs)
        if doubt := _doubt(candidate, witnesses):
            self.reasons[plan.consumer] = doubt
            return False
        steps = {n: n.step for n, _ in plan.walk(only_on=True) if n.step and not is_essential(n)}
        untried = [each for each in steps if not _is_tried(each, witnesses)]
        kept = [each for each in untried if _is_certain(each)][:_MAX_UNTRIED_STEPS]
        for call in untried:
            steps[call].picked = OFF
        gains = self._gains({n: it for n, it in steps.items() if n not in untried}, plan, inputs)
        ranked = sorted(gains, key=gains.__getitem__, reverse=True)
        # A setting costs a line, and opens code that a moment's fuzzing has hardly met.
        kept += [each for each in ranked if each.is_setting][:_MAX_STEPS]
        readers = [each for each in ranked if not each.is_setting][:_MAX_STEPS]
        kept += [n for n in steps if n.counter and n not in untried][:_MAX_UNTRIED_STEPS]
        kept += readers[:_FEW_STEPS] + [each for each in readers if gains[each] > _SLIGHT_GAIN]
        for call, step in steps.items():
            step.picked = ON if call in kept else OFF
            self.reasons.setdefault(call.function, "adds little to the calls that were kept")
        return True

    def _gains(self, steps: dict[Call, Choice], plan: Plan, inputs: list[bytes]) -> dict[Call, int]:
        """The edges that are lost without each. Of two steps that do the same, the later goes."""

        def new_edges() -> int:
            return int((self._trial.cover(plan, inputs) & ~self._kept.edges).sum())

        gains, whole = {}, new_edges()
        for call, step in reversed(steps.items()):
            step.picked = OFF
            if (gain := whole - new_edges()) > 0:
                step.picked, gains[call] = ON, gain
        return gains

    def _inputs(self) -> list[bytes]:
        """The seeds, and finds from all over the pool."""
        return [*self._seeds, *self._pool[:: len(self._pool) // _MAX_POOL + 1]]


def _is_guessed(call: Call) -> bool:
    return any(each.purpose is Purpose.TUNING and each is not call.repeats for each in call.choices)


def _is_tried(step: Call, witnesses: dict[tuple[Call, bool], list[bytes]]) -> bool:
    """Who owns a result shows only when there is one."""
    return bool(witnesses[step, bool(step.releasers)])


def _is_certain(step: Call) -> bool:
    """Whether it is safe untried: it makes nothing that might have to be released."""
    return not (step.releasers or step.products or step.body or _is_guessed(step))


def _doubt(candidate: Candidate, witnesses: dict[tuple[Call, bool], list[bytes]]) -> str:
    """What would be unsafe about a call that no input of the trial has got to."""
    driver = candidate.driver
    if driver and not witnesses[driver, False] and _is_guessed(driver):
        return f"was never followed by {driver.function.name}, so that could not be tried"
    if any(each.may_leak and not witnesses[each, True] for each in candidate.main):
        return "fills a structure that no function releases"
    return ""
