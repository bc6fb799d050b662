"""Making one call: an argument for each parameter, and the calls that must come before it."""

from collections.abc import Sequence
from contextlib import suppress
from enum import Enum, auto

from pyfuzz.harness import callbacks, names, status
from pyfuzz.harness.inputs import DOCUMENT, EXTRA, Feeder, Input, Shape, length_place, moved
from pyfuzz.harness.lifecycle import Lifecycles, pointed_record, receiver
from pyfuzz.harness.model import (
    SCALARS,
    Api,
    Form,
    Function,
    Kind,
    Parameter,
    Type,
    UnsupportedError,
    Use,
)
from pyfuzz.harness.numbers import number
from pyfuzz.harness.plain_arguments import PlainArguments, variable_hint
from pyfuzz.harness.plan import Call, Local, Object, Plan, Purpose, declare
from pyfuzz.harness.releases import Releases

_MAX_DEPTH, _MAX_MAKERS = 2, 4


class Role(Enum):
    MAKER = auto()
    """It gets none of the input."""
    CONSUMER = auto()
    FOLLOWER = auto()
    """It works on what the consumer has made or been given."""


class CallBuilder:
    def __init__(
        self,
        plan: Plan,
        api: Api,
        cycles: Lifecycles,
        function: Function,
        role: Role,
        scope: Sequence[Object] = (),
        depth: int = 0,
    ) -> None:
        """`scope` are the objects at hand. Of two with one type, the later is used."""
        self._plan, self._api, self._cycles, self._function = plan, api, cycles, function
        self._role, self._scope, self._depth = role, list(scope), depth
        self.call = Call(function)
        self.earlier: list[Call] = []
        self.given: dict[int, str] = {}
        """The arguments so far, by their places."""
        self.used: list[Object] = []
        self.variant = 0
        """Which of the makers of its first object to take."""
        self._plain = PlainArguments(plan, self.call, api, self.given)
        self._outputs: list[tuple[Type, str]] = []

    def build(self, is_pull: bool = False) -> list[Call]:
        """Each of these calls belongs in the body of the one before it."""
        function, call = self._function, self.call
        self._feed()
        arguments: list[str] = []
        for place, parameter in enumerate(function.parameters):
            if place not in self.given:
                if parameter.has_default and not self._is_worth_giving(place):
                    break
                self.given[place] = self._argument(place, parameter)
            arguments.append(self.given[place])
        callee = function.name
        if function.form is Form.METHOD:
            callee = Object("", arguments.pop(0)).member(callee.rpartition("::")[2])
        call.text = f"{callee}({', '.join(arguments)})"
        call.is_guarded = self._api.is_cxx and (
            function.behaviour.throws or "throw" in function.comment.lower()
        )
        self._take_result(arguments, is_pull)
        ends = (status.unfinished(held, value, self._api) for held, value in self._outputs)
        call.goes_on = next(filter(None, ends), "1")
        return [*self.earlier, call]

    def _feed(self) -> None:
        function, consumer = self._function, self._plan.consumer
        inputs = self._cycles.inputs[function] if self._role is not Role.MAKER else []
        if self._role is Role.CONSUMER:
            self._give(inputs[0], is_document=True)
        main = consumer.parameters[self._cycles.inputs[consumer][0].place]
        for each in inputs[self._role is Role.CONSUMER :]:
            parameter = function.parameters[each.place]
            is_output = parameter.type.is_bytes and not parameter.type.inner.is_const
            if each.shape <= Shape.TEXT and not (is_output or parameter.has_default):
                is_same = function is not consumer and parameter.name == main.name != ""
                self._give(each, is_document=is_same and each.shape is Shape.BUFFER)

    def _give(self, given: Input, is_document: bool) -> None:
        feeder = Feeder(self._plan, self.call, self._api, DOCUMENT if is_document else EXTRA)
        self.given |= feeder.arguments(given)

    def _is_worth_giving(self, place: int) -> bool:
        """A default is right, but a mode or a sink for the output may reach more."""
        wanted = self._function.parameters[place].type
        record = self._api.records.get(wanted.inner.record)
        is_sink = record and record.has_default_constructor and not wanted.inner.is_const
        is_needed = any(each > place for each in self.given)
        return is_needed or wanted.kind in (Kind.BOOL, Kind.ENUM) or bool(is_sink)

    def _argument(self, place: int, parameter: Parameter) -> str:
        wanted, held = parameter.type, parameter.type.referent
        if parameter.is_used(Use.COMMAND):
            raise UnsupportedError(f"uses `{parameter.name}` as a format or a command")
        if wanted.kind in SCALARS:
            if parameter.name in names.DESCRIPTOR:
                return self._plain.sink_descriptor()
            return number(self._plan, self.call, parameter, self._api)
        if wanted.is_callback:
            if parameter.is_used(Use.TESTED_FOR_NULL) and not self._takes_stub(parameter):
                return "NULL"
            return callbacks.stub(self._plan, self.call, parameter)
        if held.kind is Kind.RECORD and not self._is_array(place):
            return self._object(parameter)
        if held.kind is Kind.POINTER and held is not wanted and not self._is_array(place):
            return self._pointer_output(parameter)
        argument = self._plain.argument(place, parameter)
        if held.kind is Kind.ENUM:
            self._outputs.append((held, argument.lstrip("&")))
        return argument

    def _takes_stub(self, parameter: Parameter) -> bool:
        own = {each.record for each in (*self._scope, *self.used)}
        own.add(pointed_record(self._function.result))
        return callbacks.is_harmless(parameter, own) and not callbacks.is_reader(parameter)

    def _is_array(self, place: int) -> bool:
        parameters = self._function.parameters
        parameter, length = parameters[place], length_place(parameters, place)
        if parameter.type.length or "[]" in parameter.type.spelling:
            return True
        is_counted = length is not None and parameters[length].type.kind is Kind.INTEGER
        is_many = parameter.is_used(Use.ARRAY) or parameter.name.endswith("s")
        is_first = place == 0 or parameter.type.inner.record in {n.record for n in self._scope}
        return is_counted and is_many and not is_first and parameter.type.kind is Kind.POINTER

    def _object(self, parameter: Parameter) -> str:
        wanted, held = parameter.type, parameter.type.referent
        is_optional = wanted.kind is Kind.POINTER and parameter.is_used(Use.TESTED_FOR_NULL)
        is_optional &= (
            any(n.type.referent.record for n in self._function.parameters[: len(self.used)])
            or held.is_const
        )
        try:
            found = self._at_hand(held) or self._make(parameter)
        except UnsupportedError:
            if wanted.kind is not Kind.POINTER or not parameter.is_used(Use.TESTED_FOR_NULL):
                raise
            if (
                parameter is receiver(self._function)
                and parameter is self._function.parameters[0]
                and not held.is_const
            ):
                raise
            return "NULL"
        self.used.append(found)
        if wanted.kind is not Kind.POINTER:
            return moved(wanted, found.value)
        if (
            is_optional
            and found.pointer.startswith("&")
            and found not in self._scope + self.call.products
        ):
            return self._plan.either(self.call, Purpose.TUNING, ["NULL", found.pointer])
        return found.pointer

    def _at_hand(self, held: Type) -> Object | None:
        for each in reversed(self._scope):
            is_free = held.is_const or not (each.is_const or each in self.used)
            if is_free and held.record in self._api.lineage(each.record):
                return each
        return None

    def _make(self, parameter: Parameter) -> Object:
        held = parameter.type.referent
        record = self._api.records[held.record]
        if record.is_class and record.has_default_constructor:
            return self._variable(parameter, "", is_output=not held.is_const)
        if self._depth < _MAX_DEPTH and (made := self._by_maker(parameter)):
            return made
        if record.is_class:
            return self._by_subclass(parameter)
        if not record.is_complete:
            raise UnsupportedError(f"needs a `{record.name}`, and no function makes an empty one")
        if record.fields and all(each.type.is_callback for each in record.fields):
            return self._callback_table(parameter)
        is_output = not held.is_const and parameter.type is not held
        if not is_output and self._is_parsed(held.record):
            raise UnsupportedError(f"needs a `{record.name}` that another function has parsed")
        return self._variable(parameter, " = {}" if self._api.is_cxx else " = {0}", is_output)

    def _by_maker(self, parameter: Parameter) -> Object | None:
        """By its init function, or else by a function that returns one."""
        held, cycles = parameter.type.referent, self._cycles
        initialiser = cycles.initialiser(held.record, self._function)
        is_own = self._api.records[held.record].is_complete
        is_filled = is_own and (self.used or self._scope) and not held.is_const
        if initialiser and is_own and (not is_filled or len(initialiser.parameters) == 1):
            makers = [initialiser]
        elif is_filled and not cycles.is_class(held.record):
            makers = []
        else:
            makers = cycles.makers(held.record, self._function)[:_MAX_MAKERS]
        for maker in makers[self.variant * (not self.earlier) :]:
            builder = CallBuilder(
                self._plan, self._api, cycles, maker, Role.MAKER, self._scope, self._depth + 1
            )
            with suppress(UnsupportedError):
                if maker is initialiser and (own := receiver(maker)):
                    made = builder._variable(own, " = {}" if self._api.is_cxx else " = {0}", True)
                    builder.given[maker.parameters.index(own)] = (
                        made.pointer if own.type.kind is Kind.POINTER else made.value
                    )
                self.earlier += builder.build()
                self._scope += [*builder.used, *builder.call.products]
                return next(each for each in builder.call.products if each.record == held.record)
        return None

    def _by_subclass(self, parameter: Parameter) -> Object:
        held = parameter.type.referent
        for key, record in self._api.records.items():
            if record.has_default_constructor and held.record in self._api.lineage(key):
                concrete = Type(Kind.RECORD, record.name, record=key)
                return self._variable(Parameter(parameter.name, concrete), "", is_output=False)
        name = self._api.records[held.record].name
        raise UnsupportedError(f"needs a `{name}`, and has no way to construct one")

    def _is_parsed(self, record: str) -> bool:
        """Whether it is some consumer's output. A zeroed one would then break the rules."""
        return any(
            each.type.inner.record == record and not each.type.inner.is_const
            for function, inputs in self._cycles.inputs.items()
            if inputs and inputs[0].shape <= Shape.TEXT
            for each in function.parameters
        )

    def _callback_table(self, parameter: Parameter) -> Object:
        fields = self._api.records[parameter.type.referent.record].fields
        if any(each.name in names.MEMORY or callbacks.is_reader(each) for each in fields):
            raise UnsupportedError(f"needs a table of callbacks, `{parameter.name}`")
        stubs = [callbacks.stub(self._plan, self.call, each) for each in fields]
        return self._variable(parameter, f" = {{{', '.join(stubs)}}}", is_output=False)

    def _variable(self, parameter: Parameter, initial: str, is_output: bool) -> Object:
        held = parameter.type.referent
        name = self._plan.variable(variable_hint(parameter.name, held, self._api))
        self.call.locals.append(Local(name, f"{held.mutable} {name}{initial};"))
        made = Object(held.record, f"&{name}")
        if is_output:
            self.call.products.append(made)
            self._outputs.append((held, name))
            if not self._cycles.is_class(held.record):
                self._releases.of_variable(held, name)
        return made

    def _pointer_output(self, parameter: Parameter) -> str:
        pointer = parameter.type.inner
        if pointer.is_callback or pointer.is_const:
            raise UnsupportedError(f"takes `{parameter.type.spelling}`, which pyfuzz cannot make")
        name = self._plan.variable(variable_hint(parameter.name, pointer.inner, self._api))
        self.call.locals.append(Local(name, f"{declare(pointer.mutable, name)} = NULL;"))
        self._releases.of_output(pointer, name, parameter.name)
        if record := pointed_record(pointer):
            self.call.products.append(Object(record, name, pointer.inner.is_const))
        return f"&{name}" if parameter.type.kind is Kind.POINTER else name

    def _take_result(self, arguments: list[str], is_pull: bool) -> None:
        function, call, result = self._function, self.call, self._function.result
        made = [each.pointer for each in call.products if not each.pointer.startswith("&")]
        tests: list[str] = []
        if result.kind is not Kind.VOID:
            held = result.inner if result.target else result
            name = self._plan.variable(variable_hint("", held, self._api))
            is_plain = result.kind in (Kind.POINTER, *SCALARS) or not self._api.is_cxx
            spelling = result.mutable if is_plain else "auto &&"
            call.result = Local(name, declare(spelling, name))
            if function.form is Form.CONSTRUCTOR:
                listed = f"({', '.join(arguments)})" * bool(arguments)
                call.result, call.text = None, f"{result.mutable} {name}{listed}"
            tests = status.conditions(function, name, self._api, is_pull)
            self._keep_result(result, name)
        if tests:
            purpose = Purpose.TUNING if is_pull else Purpose.STATUS
            made.insert(0, self._plan.either(call, purpose, tests))
        call.success = " && ".join(made)

    def _keep_result(self, result: Type, name: str) -> None:
        held = result.inner if result.target else result
        pointers = {Kind.POINTER: name, Kind.HOLDER: f"&*{name}"}
        made = Object(held.record, pointers.get(result.kind, f"&{name}"), held.is_const)
        self.call.products += [made] * bool(held.record)
        if result.kind is Kind.POINTER and not result.is_callback:
            self._releases.of_result(result, name)
        elif result.kind is Kind.RECORD and not self._cycles.is_class(result.record):
            self._releases.of_variable(result, name)
        if held.record:
            self._outputs.append((held, made.value))

    @property
    def _releases(self) -> Releases:
        return Releases(self._plan, self.call, self._cycles, self._scope)
