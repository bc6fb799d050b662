"""Arguments that are neither the input nor the library's objects: strings, outputs and sinks."""

from dataclasses import replace

from pyfuzz.harness import names
from pyfuzz.harness.inputs import length_place
from pyfuzz.harness.model import SCALARS, Api, Kind, Parameter, Type, UnsupportedError, Use
from pyfuzz.harness.numbers import version_macro
from pyfuzz.harness.plan import GUESSED_ROOM, Call, Local, Plan, Purpose
from pyfuzz.harness.spelling import cast, declare, moved, standard_name

_BUFFER_BYTES, _ELEMENTS = 4096, 64
_FILLER = frozenset(
    {"t", "s", "p", "pp", "pz", "ptr", "struct", "const", "out", "type", "def", "impl"}
)
_CONTAINERS = (Kind.STRING, Kind.VECTOR, Kind.VIEW, Kind.PATH, Kind.HOLDER)


def variable_hint(label: str, held: Type, api: Api) -> str:
    """The last word of its type's name, or else its parameter's name."""
    typed = names.split_words(api.records[held.record].name) if held.record else ()
    words = [each for each in typed if each not in _FILLER][-1:]
    words = words or [each for each in names.split_words(label) if each not in _FILLER]
    return "_".join(words) or ("status" if held.kind in (Kind.INTEGER, Kind.ENUM) else "result")


class PlainArguments:
    def __init__(self, plan: Plan, call: Call, api: Api, given: dict[int, str]) -> None:
        """It adds the lengths of its arrays to `given`."""
        self._plan, self._call, self._api, self._given = plan, call, api, given
        self._parameters = call.function.parameters

    def argument(self, place: int, parameter: Parameter) -> str:
        wanted, held = parameter.type, parameter.type.referent
        if held.kind is Kind.JUMP_BUFFER or held.inner.kind is Kind.JUMP_BUFFER:
            self._plan.jumps, self._plan.jumping = self._plan.choice(Purpose.OWNERSHIP, 1), 0
            return "on_failure" if held.kind is Kind.JUMP_BUFFER else "&on_failure"
        is_sink = parameter.is_used(Use.PRINTED_TO) or self._call.function.words in names.INSPECTS
        if held.kind is Kind.FILE:
            if not is_sink or parameter.is_used(Use.FREED):
                raise _cannot_make(parameter)
            return self._sink_file()
        if wanted.kind is Kind.POINTER and held.kind not in (*_CONTAINERS, Kind.OUTPUT_STREAM):
            return self._pointer(place, parameter)
        if held.kind is Kind.OUTPUT_STREAM:
            name = self._declare(parameter, "std::ostringstream {};")
        elif held.kind in (*SCALARS, *_CONTAINERS):
            name = self._declare(parameter, standard_name(held) + " {}{{}};")
        else:
            raise _cannot_make(parameter)
        return f"&{name}" if wanted.kind is Kind.POINTER else moved(wanted, name)

    def _sink_file(self) -> str:
        """It stays open, since opening it would take longer than most inputs."""
        text = 'static FILE *{0};\nif (!{0}) {0} = fopen("/dev/null", "r+");'
        if text not in self._plan.shared:
            self._plan.shared[text] = name = self._plan.variable("sink")
            self._plan.locals.append(Local(name, text.format(name)))
        return self._plan.shared[text]

    def sink_descriptor(self) -> str:
        sink = Parameter("sink", Type(Kind.INTEGER, "int"))
        return self._declare(sink, 'int {} = open("/dev/null", O_RDWR);', "close({});")

    def _pointer(self, place: int, parameter: Parameter) -> str:
        wanted, held = parameter.type, parameter.type.inner
        length = length_place(self._parameters, place)
        is_many = wanted.is_bytes or parameter.is_used(Use.ARRAY) or held.kind not in SCALARS
        is_many |= held.is_const
        is_many |= (
            length is not None
            and self._parameters[length].type.kind is Kind.INTEGER
            and (parameter.name.endswith("s") or "buf" in parameter.name)
        )
        if held.kind is Kind.VOID and (length is None or parameter.name in names.USER_DATA):
            if parameter.is_used(Use.READ | Use.WRITTEN) and not parameter.may_be_null:
                raise _cannot_make(parameter)
            return "NULL"
        if wanted.length:
            return self._array(parameter, wanted.length)
        if length is not None and is_many and (length > place or length not in self._given):
            return self._counted(parameter, length)
        if wanted.is_bytes:
            return self._string(parameter) if held.is_const else self._uncounted(parameter)
        if not is_many:
            return "&" + self._declare(parameter, f"{held.mutable} {{}} = {self._zero(held)};")
        if parameter.may_be_null:
            return "NULL"
        raise UnsupportedError(f"takes an array, `{parameter.name}`, whose length is unknown")

    def _counted(self, parameter: Parameter, length: int) -> str:
        held, counter = parameter.type.inner, self._parameters[length]
        others = sum(each.type.kind is Kind.INTEGER for each in self._parameters) - 1
        if held.is_bytes and not held.inner.is_const and parameter.name in names.CURSOR:
            start = self._counted(replace(parameter, name="buffer", type=held), length)
            return "&" + self._declare(parameter, f"{declare(held.mutable, '{}')} = {start};")
        if held.kind is Kind.POINTER and not (held.is_const or held.inner.is_const):
            raise _cannot_make(parameter)
        if held.is_const or held.kind is Kind.POINTER:
            count, array = (
                0,
                cast(parameter.type, '""', "const char") if parameter.type.is_bytes else "NULL",
            )
        elif parameter.type.is_bytes:
            count = min(_BUFFER_BYTES, (1 << (8 * counter.type.referent.size - 1)) - 1)
            array = self._array(parameter, count)
        else:  # Another number, such as a count of channels, may multiply it.
            count, array = (
                _ELEMENTS,
                self._array(parameter, _ELEMENTS * (_ELEMENTS if others else 1)),
            )
        self._given[length] = str(count)
        if counter.type.target:
            name = self._declare(counter, f"{counter.type.inner.mutable} {{}} = {count};")
            self._given[length] = f"&{name}" if counter.type.kind is Kind.POINTER else name
        return array

    def _array(self, parameter: Parameter, count: int) -> str:
        held = parameter.type.inner
        element = "uint8_t" if held.kind is Kind.VOID else held.mutable
        zeros = "{{}}" if self._api.is_cxx else "{{0}}"
        return self._declare(parameter, f"{element} {{}}[{count}] = {zeros};")

    def _string(self, parameter: Parameter) -> str:
        may_be_null = parameter.may_be_null
        if not (parameter.type.inner.is_signed or parameter.is_used(Use.STRING) or may_be_null):
            raise UnsupportedError(f"takes bytes, `{parameter.name}`, whose length is unknown")
        is_path = parameter.is_used(Use.PATH) or parameter.name in names.PATH
        texts = [version_macro(parameter, self._api.strings), '""' if is_path else '"a"']
        texts = [cast(parameter.type, each, "const char") for each in texts if each]
        texts.insert(len(texts) - 1 if may_be_null else len(texts), "NULL")
        return self._plan.either(self._call, Purpose.TUNING, texts[: 2 + may_be_null])

    def _uncounted(self, parameter: Parameter) -> str:
        if not parameter.is_used(Use.ARRAY | Use.WRITTEN) and parameter.may_be_null:
            return "NULL"
        self._call.guesses_room = True
        return self._declare(
            parameter, f"static {parameter.type.inner.mutable} {{}}[{GUESSED_ROOM}];"
        )

    def _zero(self, held: Type) -> str:
        return held.enumerators[0].name if held.enumerators else "0"

    def _declare(self, parameter: Parameter, text: str, release: str = "") -> str:
        name = self._plan.variable(
            variable_hint(parameter.name, parameter.type.referent, self._api)
        )
        self._call.locals.append(Local(name, text.format(name), release.format(name)))
        return name


def _cannot_make(parameter: Parameter) -> UnsupportedError:
    return UnsupportedError(f"takes `{parameter.type.spelling}`, which pyfuzz cannot make")
