"""Making one call: an argument for each parameter, and the calls that must come before it."""

from collections.abc import Sequence
from enum import Enum, auto

from pyfuzz.harness import callbacks, names, status
from pyfuzz.harness.feeder import DOCUMENT, EXTRA, Feeder
from pyfuzz.harness.inputs import Input, Shape, is_cursor, length_place
from pyfuzz.harness.lifecycle import Lifecycles, pointed_record
from pyfuzz.harness.model import (
    SCALARS,
    Form,
    Function,
    Kind,
    Parameter,
    Type,
    UnsupportedError,
    Use,
)
from pyfuzz.harness.numbers import number
from pyfuzz.harness.objects import Objects
from pyfuzz.harness.plain_arguments import PlainArguments, variable_hint
from pyfuzz.harness.plan import Call, Local, Object, Plan, Purpose
from pyfuzz.harness.spelling import declare

_MAX_DEPTH = 2
"""Of makers that need other makers."""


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
        cycles: Lifecycles,
        function: Function,
        role: Role,
        scope: Sequence[Object] = (),
        depth: int = 0,
    ) -> None:
        """`scope` are the objects at hand."""
        self._plan, self._cycles, self._api, self._function = plan, cycles, cycles.api, function
        self._role, self._depth = role, depth
        self.call = Call(function)
        self.given: dict[int, str] = {}
        """The arguments so far, by their places."""
        make = self._make if depth < _MAX_DEPTH else None
        self.objects = Objects(plan, self.call, cycles, scope, make)
        self._plain = PlainArguments(plan, self.call, self._api, self.given)
        self._lengths: list[int | None] = []
        self._enums: list[tuple[Type, str]] = []
        self._needed: list[str] = []
        """The output pointers that a success sets."""

    def build(self, is_pull: bool = False) -> list[Call]:
        """Each of these calls belongs in the body of the one before it."""
        function, call = self._function, self.call
        self._feed()
        arguments: list[str] = []
        for place, parameter in enumerate(function.parameters):
            if place not in self.given:
                if parameter.has_default and not self._is_worth_giving(place):
                    break
                self._give_argument(place)
            arguments.append(self.given[place])
        call.text = Call.spelt(function, arguments)
        throws = function.behaviour.throws or "throw" in function.comment.lower()
        call.is_guarded = self._api.is_cxx and throws
        self._take_result(arguments, is_pull)
        outputs = [
            *self._enums,
            *((Type(Kind.RECORD, "", record=n.record), n.value) for n in call.products),
        ]
        ends = (status.unfinished(held, value, self._api) for held, value in outputs)
        call.goes_on = next(filter(None, ends), "1")
        return [*self.objects.earlier, call]

    def _give_argument(self, place: int) -> None:
        """A length that comes before its array is given with that array."""
        parameters = self._function.parameters
        following = parameters[place + 1 : place + 2]
        is_array = (
            following and following[0].type.kind is Kind.POINTER and place + 1 not in self.given
        )
        if is_array and length_place(parameters, place + 1) == place:
            self.given[place + 1] = self._argument(place + 1, following[0])
        if place not in self.given:
            self.given[place] = self._argument(place, parameters[place])

    def _make(self, maker: Function, scope: Sequence[Object]) -> list[Call]:
        builder = CallBuilder(self._plan, self._cycles, maker, Role.MAKER, scope, self._depth + 1)
        builder.objects.is_initialiser = not self._cycles.made_by(maker)
        return builder.build()

    def _feed(self) -> None:
        """A later call gets the document again if its parameter has the consumer's name for it."""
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
        self._lengths.append(given.partner)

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
            if parameter.name in names.MEMBERS and place - 1 in self._lengths:  # As in `fwrite`.
                return "1"
            if self._role is not Role.MAKER and names.is_length(parameter.name):
                raise UnsupportedError(f"takes a length, `{parameter.name}`, of nothing given")
            return number(self._plan, self.call, parameter, self._api)
        if wanted.is_callback:
            if parameter.may_be_null and not self._takes_stub(parameter):
                return "NULL"
            return callbacks.stub(self._plan, self.call, parameter)
        if held.kind is Kind.RECORD and not self._is_array(place):
            return self.objects.argument(parameter)
        if held.kind is Kind.POINTER and held is not wanted and not self._is_array(place):
            return self._pointer_output(parameter)
        argument = self._plain.argument(place, parameter)
        self._enums += [(held, argument.lstrip("&"))] * (held.kind is Kind.ENUM)
        return argument

    def _takes_stub(self, parameter: Parameter) -> bool:
        own = {each.record for each in (*self.objects.scope, *self.objects.used)}
        own.add(pointed_record(self._function.result))
        return callbacks.is_harmless(parameter, own) and not callbacks.is_reader(parameter)

    def _is_array(self, place: int) -> bool:
        parameters = self._function.parameters
        parameter, length = parameters[place], length_place(parameters, place)
        wanted = parameter.type
        if wanted.is_array or is_cursor(parameters, place):
            return True
        if wanted.inner.kind is Kind.POINTER and parameter.is_used(Use.READ | Use.ARRAY):
            return parameter.is_used(Use.ARRAY) or not parameter.is_used(Use.WRITTEN)
        is_counted = length is not None and parameters[length].type.kind is Kind.INTEGER
        is_many = parameter.is_used(Use.ARRAY) or parameter.name.endswith("s")
        is_own = place == 0 or wanted.inner.record in {each.record for each in self.objects.scope}
        return is_counted and is_many and not is_own and wanted.kind is Kind.POINTER

    def _pointer_output(self, parameter: Parameter) -> str:
        pointer = parameter.type.inner
        if pointer.is_callback or pointer.is_const:
            raise UnsupportedError(f"takes `{parameter.type.spelling}`, which pyfuzz cannot make")
        name = self._plan.variable(variable_hint(parameter.name, pointer.inner, self._api))
        self.call.locals.append(Local(name, f"{declare(pointer.mutable, name)} = NULL;"))
        is_result = self._role is Role.FOLLOWER and parameter.name not in names.FAILURE
        self._needed += [name] * (is_result or bool(pointed_record(pointer)))
        self.objects.releases.of_output(pointer, name, parameter.name, name in self._needed)
        if record := pointed_record(pointer):
            self.call.products.append(Object(record, name, pointer.inner.is_const))
        return f"&{name}" if parameter.type.kind is Kind.POINTER else name

    def _take_result(self, arguments: list[str], is_pull: bool) -> None:
        function, call, result = self._function, self.call, self._function.result
        tests = list(self._needed)
        if result.kind is not Kind.VOID:
            held = result.inner if result.target else result
            name = self._plan.variable(variable_hint("", held, self._api))
            is_plain = result.kind in (Kind.POINTER, *SCALARS) or not self._api.is_cxx
            call.result = Local(name, declare(result.mutable if is_plain else "auto &&", name))
            if function.form is Form.CONSTRUCTOR:
                listed = f"({', '.join(arguments)})" * bool(arguments)
                call.result, call.text = None, f"{result.mutable} {name}{listed}"
            if conditions := status.conditions(function, name, self._api, is_pull):
                tests.insert(0, self._plan.either(call, Purpose.STATUS, conditions))
            self._keep_result(result, held, name)
        call.success = " && ".join(tests)

    def _keep_result(self, result: Type, held: Type, name: str) -> None:
        pointer = {Kind.POINTER: name, Kind.HOLDER: f"&*{name}"}.get(result.kind, f"&{name}")
        self.call.products += [Object(held.record, pointer, held.is_const)] * bool(held.record)
        if result.kind is Kind.POINTER and not result.is_callback:
            self.objects.releases.of_result(result, name)
        elif result.kind is Kind.RECORD and not self._api.records[result.record].is_class:
            self.objects.releases.of_variable(result, name)
