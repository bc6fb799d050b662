"""The statements that release what a call has made, as alternatives for the trial."""

from collections.abc import Sequence
from typing import NamedTuple

from pyfuzz.harness import names
from pyfuzz.harness.lifecycle import Lifecycles, released_record
from pyfuzz.harness.model import Form, Function, Kind, Type, Use
from pyfuzz.harness.plan import Call, Object, Plan, Purpose
from pyfuzz.harness.spelling import cast


class Release(NamedTuple):
    text: str
    function: Function | None = None
    is_always: bool = False
    """If not, it is for a call that has succeeded."""


_NOTHING = Release("")


class Releases:
    def __init__(self, plan: Plan, call: Call, cycles: Lifecycles, scope: Sequence[Object]) -> None:
        self._plan, self._call, self._cycles, self._scope = plan, call, cycles, scope

    def of_result(self, pointer: Type, name: str) -> None:
        function = self._call.function
        ways = self._of_pointer(pointer, name)
        is_new = function.words in names.CREATES or function is self._plan.consumer
        is_lent = function.behaviour.lends_result and not is_new and bool(function.parameters)
        is_lent |= not is_new and (function.words in names.LOOKS_UP or function.form is Form.METHOD)
        is_lent |= pointer.inner.is_const and not (is_new and pointer.inner.record)
        is_lent |= function.behaviour.lends_result and not pointer.inner.record
        self._offer([_NOTHING, *ways] if is_lent else [*ways, _NOTHING])

    def of_output(self, pointer: Type, name: str, label: str, is_tested: bool) -> None:
        """Some calls leave an object or a message behind even when they fail."""
        ways = self._of_pointer(pointer, name)
        later = [each._replace(text=f"if ({name}) {each.text}", is_always=True) for each in ways]
        sooner = ways if is_tested else [each._replace(is_always=False) for each in later]
        pairs = (
            zip(later, sooner, strict=True)
            if label in names.FAILURE
            else zip(sooner, later, strict=True)
        )
        ways = [each for pair in pairs for each in pair]
        has_owner = bool(self._scope) and not pointer.inner.record and label not in names.FAILURE
        is_lent = pointer.inner.is_const or label in names.END or has_owner
        is_lent |= self._call.function.words in names.LOOKS_UP and label not in names.FAILURE
        self._offer([_NOTHING, *ways] if is_lent else [*ways, _NOTHING])

    def of_variable(self, held: Type, name: str) -> None:
        """A structure of the harness's own may hold blocks, but must not be freed itself."""
        made = Object(held.record, f"&{name}")
        ways = []
        for releaser in self._cycles.releasers(held, self._call.function):
            own = next(n for n in releaser.parameters if released_record(n) == held.record)
            if not own.is_used(Use.FREED) and own.type.inner.kind is not Kind.POINTER:
                ways += self._calling(releaser, made)
        fields = self._cycles.api.records[held.record].fields
        self._call.may_leak |= not ways and any(n.type.inner.kind is Kind.POINTER for n in fields)
        always = [each._replace(is_always=True) for each in ways]
        self._offer([*(n for pair in zip(ways, always, strict=True) for n in pair), _NOTHING])

    def _of_pointer(self, pointer: Type, name: str) -> list[Release]:
        held, made = pointer.inner, Object(pointer.inner.record, name, pointer.inner.is_const)
        releasers = self._cycles.releasers(held, self._call.function)
        ways = [way for each in releasers for way in self._calling(each, made, pointer)]
        if held.record and (record := self._cycles.api.records[held.record]).is_class:
            return [*ways, *[Release(f"delete {name};")] * record.has_destructor]
        plain = Release(f"free({'(void *)' * held.is_const}{name});")
        if held.record:
            blocks = self._cycles.releasers(Type(Kind.VOID, "void"), self._call.function)
            ways += [
                way
                for each in blocks[:1]
                for way in self._calling(each, made._replace(record=""), pointer)
            ]
        return [*ways, plain]

    def _calling(
        self, releaser: Function, made: Object, given: Type | None = None
    ) -> list[Release]:
        """Nothing, if it needs an owner that is not at hand."""
        owners = {each.record: each for each in self._scope}
        arguments, is_passed = [], False
        for parameter in releaser.parameters:
            wanted, record = parameter.type, released_record(parameter)
            if record == made.record and not is_passed:
                is_passed = True
                if record and wanted.inner.kind is Kind.POINTER:
                    arguments.append(f"&{made.pointer}")
                elif given and (
                    made.is_const or (not record and wanted.inner.kind is not Kind.VOID)
                ):
                    arguments.append(cast(wanted, made.pointer, given.inner.spelling))
                else:
                    arguments.append(made.pointer if wanted.kind is Kind.POINTER else made.value)
            elif is_passed:
                arguments.append("NULL")
            elif record in owners and wanted.inner.record:
                arguments.append(owners[record].pointer)
            else:
                return []
        return [Release(f"{Call.spelt(releaser, arguments)};", releaser)]

    def _offer(self, ways: Sequence[Release]) -> None:
        if len(ways) < 2:
            return
        call, choice = self._call, self._plan.choice(Purpose.OWNERSHIP, len(ways))
        call.choices.append(choice)
        call.releasers[choice] = [each.function for each in ways]
        for is_always, statements in ((False, call.on_success), (True, call.always)):
            texts = [each.text * (each.is_always == is_always) for each in ways]
            statements += [self._plan.depending(choice, texts)] * any(texts)
