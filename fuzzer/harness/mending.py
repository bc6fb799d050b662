"""Making a plan's choices by what its runs show.

A library's bug shows on some of the inputs that reach a call, and a harness's misuse on nearly
all. Only misuse is mended or dropped: the rest is left for the campaign to find.
"""

import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pyfuzz.harness.plan import GUESSED_ROOM, OFF, Call, Choice, Plan, Purpose
from pyfuzz.harness.statements import TRIAL_OPTIONS
from pyfuzz.harness.trial import Run, Trial
from pyfuzz.triage.fault import ABORT, LEAK, Fault

JUNK = b"\xfe\x01) junk\x7f]"
HARMLESS = (b"0", b"", b"a", b"a = 1\n", JUNK, b"1" * 70, bytes(70), b"a" * 300)
_NEARLY_ALL, _MOST = 0.9, 0.5
"""The share of failing inputs that shows misuse, for a needed call and for an optional one."""
_MAX_ROUNDS, _MAX_FAILING, _WITH_OPTIONS, _MAX_SAMPLE = 24, 6, 4, 24
_CLEAR_GAIN = 1.02
_OPTIONS_MARK = b"\xf5"
"""As in templates/helpers.c."""


class Blame(NamedTuple):
    """A failure, and the call that it is laid on."""

    call: Call
    data: bytes
    fault: Fault


class Mender:
    def __init__(self, trial: Trial, plan: Plan) -> None:
        self._trial, self._plan = trial, plan
        self._outer = dict(plan.walk())
        self.dropped: list[Blame] = []
        """The optional steps that it has turned off."""
        self.tolerated: list[Blame] = []
        """The failures that seem to be the library's own."""

    def mend(self, corpus: Sequence[bytes] = (), failing: Sequence[bytes] = ()) -> Blame | None:
        """Returns the misuse that nothing mends, if a call that the plan needs has one."""
        for _ in range(_MAX_ROUNDS):
            sample = self._run(self._sample(corpus) if corpus else HARMLESS)
            runs = sample + self._run(sorted(failing, key=len)[:_MAX_FAILING])
            dropped_before = len(self.dropped)
            for data, fault, suspects in self._problems(runs):
                if not self._is_open(fault, suspects):
                    continue
                culprit = next((n for n in suspects if self._is_misused(n, fault, sample)), None)
                if self._repair(fault, suspects, culprit, runs):
                    break
                if culprit and (step := self._step_of(culprit)):
                    step.picked = OFF
                    self.dropped.append(Blame(culprit, data, fault))
                elif culprit and self._is_beyond_doubt(culprit, fault, sample):
                    return Blame(culprit, data, fault)
                elif len(self.dropped) == dropped_before:  # Or else the runs are out of date.
                    self.tolerated.append(Blame(suspects[0], data, fault))
            else:
                if len(self.dropped) == dropped_before:
                    break
        return None

    def _is_open(self, fault: Fault, suspects: list[Call]) -> bool:
        is_on = all(each.is_on for call in suspects for each in (call, *self._outer[call]))
        known = ((each.fault.kind, each.call) for each in self.tolerated)
        return is_on and (fault.kind, suspects[0]) not in known

    def tune(self, inputs: Sequence[bytes]) -> None:
        """Settle the choices that coverage decides."""
        inputs = [JUNK, b"", *inputs]
        for call, _ in list(self._plan.walk(only_on=True)):
            if call.step and call.is_setting:
                self._tune(call, call.step, inputs)
            for choice in call.choices * call.is_on:
                matters = bool(call.body or call.on_success or call.repeats)
                if choice.purpose is Purpose.TUNING or (
                    choice.purpose is Purpose.STATUS and matters
                ):
                    self._tune(call, choice, inputs)

    def _tune(self, call: Call, choice: Choice, inputs: Sequence[bytes]) -> None:
        edges, is_plausible = [], []
        for _ in _each_alternative(choice):
            edges.append(int(self._trial.cover(self._plan, inputs).sum()))
            is_plausible.append(self._is_plausible(call, inputs))
        usual = choice.picked
        is_by_coverage = choice.purpose is not Purpose.STATUS or bool(call.repeats)
        if is_by_coverage and max(edges) > _CLEAR_GAIN * edges[usual] + 2:
            choice.picked = edges.index(max(edges))
        elif choice.purpose is Purpose.STATUS and not is_plausible[usual]:
            fitting = (n for n, each in enumerate(edges) if _CLEAR_GAIN * each >= edges[usual])
            choice.picked = next((each for each in fitting if is_plausible[each]), usual)

    def _is_plausible(self, call: Call, inputs: Sequence[bytes]) -> bool:
        """Whether the latest run's successes are those of a right test for success."""
        succeeding = self._trial.witnesses(self._plan, inputs)[call, True]
        if self._plan.consumer not in (each.function for each in (*self._outer[call], call)):
            return bool(succeeding)
        if call.repeats and call.repeating == 0:  # An empty input has only the item that ends it.
            return bool(succeeding) and (b"" in succeeding) == (call.goes_on != "1")
        return bool(succeeding) and JUNK not in succeeding

    def _sample(self, corpus: Sequence[bytes]) -> list[bytes]:
        """Inputs that reach each call, the latest finds first, and some with other options."""
        self._trial.cover(self._plan, inputs := [*reversed(corpus), *HARMLESS])
        witnesses = self._trial.witnesses(self._plan, inputs)
        deepest = sorted(witnesses, key=lambda each: (-len(self._outer[each[0]]), not each[1]))
        found = list(dict.fromkeys(data for key in deepest for data in witnesses[key]))[
            :_MAX_SAMPLE
        ]
        draw = random.Random(0).randbytes
        fields = (
            draw(4 * TRIAL_OPTIONS).replace(_OPTIONS_MARK, b"\0") for _ in range(_WITH_OPTIONS)
        )
        pairs = zip(fields, map(without_options, found), strict=False)
        varied = [_OPTIONS_MARK.join([b"", *each]) for each in pairs]
        return list(dict.fromkeys([*found, *varied, *HARMLESS]))

    def _run(self, inputs: Sequence[bytes]) -> list[Run]:
        return self._trial.check(self._plan, inputs)

    def _problems(self, runs: Sequence[Run]) -> Iterator[tuple[bytes, Fault, list[Call]]]:
        return ((run.data, fault, calls) for run in runs for fault, calls in run.faults)

    def _is_misused(self, call: Call, fault: Fault, sample: Sequence[Run]) -> bool:
        return _is_precondition(call, fault) or self._is_beyond_doubt(call, fault, sample)

    def _is_beyond_doubt(self, call: Call, fault: Fault, sample: Sequence[Run]) -> bool:
        if call.guesses_room and fault.access.object_size == GUESSED_ROOM:
            return True
        least = _MOST if self._step_of(call) else _NEARLY_ALL
        reaching = [each for each in sample if call in each.reached]
        succeeding = [each for each in sample if call in each.succeeded]
        # A call that has failed gives the harness nothing that it could release.
        groups = (
            [succeeding]
            if fault.kind == LEAK and not self._step_of(call)
            else [reaching, succeeding]
        )
        return any(runs and _failures(runs, [call]) >= least * len(runs) for runs in groups)

    def _repair(
        self, fault: Fault, suspects: list[Call], culprit: Call | None, runs: Sequence[Run]
    ) -> bool:
        """Takes the first alternative with which those calls fail less often."""
        related = [each for each in runs if not each.reached.isdisjoint(suspects)]
        failing = [each.data for each in related if _failures([each], suspects[:1])]
        for owner, choice in self._remedies(fault, suspects, culprit, related):
            # A later suspect may have a fault of its own, which this one has hidden.
            calls, usual = [owner, suspects[0]], choice.picked
            for alternative in (n for n in range(choice.count) if n != usual):
                choice.picked = alternative
                if _failures(self._run(failing[:2]), calls) < len(failing[:2]):
                    again = self._run([each.data for each in related])
                    keeps_going = any(suspects[0] in each.reached for each in again)
                    if keeps_going and _failures(again, calls) < _failures(related, calls):
                        return True
            choice.picked = usual
        return False

    def _remedies(
        self, fault: Fault, suspects: list[Call], culprit: Call | None, runs: Sequence[Run]
    ) -> Iterator[tuple[Call, Choice]]:
        """Another argument could hide a real bug, so it is tried only for misuse."""
        purposes = {Purpose.OWNERSHIP}
        if culprit:
            purposes |= {Purpose.ARGUMENT, Purpose.TUNING, Purpose.STATUS}
        shortest = sorted(runs, key=lambda each: len(each.data))[:1]
        if culprit and _is_precondition(culprit, fault) and _failures(shortest, suspects):
            purposes.add(Purpose.LEAST_SIZE)
        if self._plan.jumps:
            yield suspects[0], self._plan.jumps
        outer = (each for call in suspects for each in reversed(self._outer[call]))
        is_about_blocks = fault.kind == LEAK or bool(fault.freed) or "free" in fault.kind
        for call in dict.fromkeys([*suspects, *outer]):
            for choice in sorted(
                call.choices, key=lambda each: each.purpose is not Purpose.OWNERSHIP
            ):
                if choice.purpose in purposes and (
                    culprit or is_about_blocks or "mismatch" in fault.kind
                ):
                    yield call, choice

    def _step_of(self, call: Call) -> Choice | None:
        steps = (each.step for each in (call, *reversed(self._outer[call])))
        return next(filter(None, steps), None)


def without_options(data: bytes) -> bytes:
    return data.split(_OPTIONS_MARK, 2)[-1] if data.startswith(_OPTIONS_MARK) else data


def _each_alternative(choice: Choice) -> Iterator[None]:
    usual = choice.picked
    for alternative in range(choice.count):
        choice.picked = alternative
        yield
    choice.picked = usual


def _failures(runs: Sequence[Run], calls: Sequence[Call]) -> int:
    return sum(any(n in calls for _, suspects in run.faults for n in suspects) for run in runs)


def _is_precondition(call: Call, fault: Fault) -> bool:
    """An assertion in the function that the harness has called is about its caller."""
    function = fault.frames[0].function.partition("(")[0] if fault.frames else ""
    return fault.kind == ABORT and "ssert" in fault.message and function == call.function.name
