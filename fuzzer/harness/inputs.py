"""The ways in which a function takes bytes, and the code that gives it the input in each."""

import re
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from pyfuzz.harness import names
from pyfuzz.harness.callbacks import is_reader, reader_stub
from pyfuzz.harness.model import Api, Form, Function, Kind, Parameter, Type, Use
from pyfuzz.harness.plan import Call, Local, Plan, Purpose, declare

_TERMINATED = re.compile(r"(?i)(?<!not )(?:must|has to|should) be \S*(?:nul+|zero|0).terminated")
_SIZE_BYTES, _INT_BYTES = 8, 4


class Shape(IntEnum):
    """The most direct comes first."""

    BUFFER = 0
    RANGE = 1
    CONTAINER = 2
    TEXT = 3
    STREAM = 4
    FILE = 5
    CALLBACK = 6
    DESCRIPTOR = 7
    PATH = 8
    LABEL = 9
    """A string whose name says that it is no document."""


_STREAMS = (Shape.STREAM, Shape.FILE, Shape.CALLBACK, Shape.DESCRIPTOR, Shape.PATH)


class Input(NamedTuple):
    shape: Shape
    place: int
    partner: int | None = None
    """The place of the length, or of the end."""


class Bytes(NamedTuple):
    """The harness's variables for one part of its input."""

    data: str
    size: str


DOCUMENT, EXTRA = Bytes("data", "size"), Bytes("extra", "extra_size")


def find_inputs(function: Function, api: Api) -> list[Input]:
    """The likeliest first."""
    found: list[Input] = []
    for place, parameter in enumerate(function.parameters):
        is_taken = any(place == each.partner for each in found)
        is_self = place == 0 and function.form is Form.METHOD
        if is_taken or is_self or parameter.is_used(Use.COMMAND) or parameter.type.length:
            continue
        if parameter.type.is_bytes:
            found += filter(None, [_pointer_input(function.parameters, place)])
        elif (shape := _other_shape(parameter, api)) is not None:
            found.append(Input(shape, place))
    pointers = {each: function.parameters[each.place] for each in found}
    if any(each.type.inner.is_const for each in pointers.values()):
        found = [
            n for n, it in pointers.items() if it.type.inner.is_const or not it.is_used(Use.WRITTEN)
        ]
    # After a file, a pointer that may be null is a setting, or what has been read ahead.
    has_stream = any(each.shape in _STREAMS for each in found[:1])
    return sorted(
        n for n in found if not (has_stream and n.shape <= Shape.TEXT and pointers[n].may_be_null)
    )


def length_place(parameters: Sequence[Parameter], place: int) -> int | None:
    """Where the length of the array at `place` is."""
    pointer = parameters[place]
    for first in (place - 1, place):  # As in `(source, target, source_size, capacity)`.
        run = parameters[first : first + 4] if first >= 0 else []
        if run[3:] and all(n.type.is_bytes for n in run[:2]) and all(map(_is_size, run[2:])):
            return place + 2
    after, before = parameters[place + 1 : place + 2], parameters[max(place - 2, 0) : place]
    if after and _is_text(pointer) and _counts_other_things(after[0], pointer):
        return None
    if after and (_is_named_length(after[0]) or _may_be_length(after[0], pointer)):
        return place + 1
    is_free = before and not any(each.type.is_bytes for each in before)
    return place - 1 if is_free and _is_named_length(before[-1]) and not _is_text(pointer) else None


def _is_named_length(parameter: Parameter) -> bool:
    kind, words = parameter.type.referent.kind, names.split_words(parameter.name)
    is_length = words in names.LENGTH or parameter.name.endswith("len")
    return kind is Kind.INTEGER and is_length and words[-1:] not in names.NO_LENGTH


def _is_size(parameter: Parameter) -> bool:
    return _is_named_length(parameter) or "capacity" in names.split_words(parameter.name)


def _counts_other_things(parameter: Parameter, pointer: Parameter) -> bool:
    """As `nargs` does after a name. Behind a pointer, it may be a result that is only written."""
    words = set(names.split_words(parameter.name))
    subject = words - names.LENGTH.words - names.FEEDS.words - {*names.split_words(pointer.name)}
    is_result = parameter.is_used(Use.WRITTEN) and not parameter.is_used(Use.READ)
    is_count = bool(subject - {"char", "chars"}) and not words.isdisjoint({"n", "num", "count"})
    return pointer.type.inner.is_const and (is_result or is_count)


def _may_be_length(parameter: Parameter, pointer: Parameter) -> bool:
    if parameter.type.kind is not Kind.INTEGER or parameter.name in names.NO_LENGTH:
        return False
    is_wide = parameter.type.size == _SIZE_BYTES and not parameter.type.is_signed
    is_short_name = len(parameter.name) <= _INT_BYTES and parameter.is_used(Use.INDEX | Use.ORDERED)
    return is_wide or (not parameter.flags and (is_short_name or not _is_text(pointer)))


def _is_text(pointer: Parameter) -> bool:
    element = pointer.type.inner
    is_named_so = pointer.name in names.TEXT or element.spelling.replace(" char", "") in names.TEXT
    is_text = element.is_signed or is_named_so or pointer.is_used(Use.STRING)
    return element.kind is Kind.BYTE and is_text


def _pointer_input(parameters: Sequence[Parameter], place: int) -> Input | None:
    pointer = parameters[place]
    if not pointer.type.inner.is_const:
        is_filled = pointer.is_used(Use.WRITTEN) and not pointer.is_used(Use.READ)
        if is_filled or pointer.name in names.OUTPUT or pointer.name in names.USER_DATA:
            return None
    following = parameters[place + 1 : place + 2]
    if following and following[0].type.is_bytes and following[0].name in names.END:
        return Input(Shape.RANGE, place, place + 1)
    if (length := length_place(parameters, place)) is not None and not pointer.is_used(Use.PATH):
        return Input(Shape.BUFFER, place, length)
    # Beside a length that is not its own, it is a string only if its terminator is looked for.
    is_doubtful = any(map(_is_named_length, parameters)) and not pointer.is_used(Use.STRING)
    shape = _string_shape(pointer, Shape.TEXT)
    return (
        Input(shape, place)
        if _is_text(pointer)
        and not (is_doubtful and shape is Shape.TEXT and pointer.is_used(Use.READ))
        else None
    )


def _string_shape(parameter: Parameter, usual: Shape) -> Shape:
    if parameter.is_used(Use.PATH) or parameter.name in names.PATH:
        return Shape.PATH if parameter.name not in names.OUTPUT else Shape.LABEL
    return Shape.LABEL if parameter.name in names.LABEL else usual


def _other_shape(parameter: Parameter, api: Api) -> Shape | None:
    whole, held = parameter.type, parameter.type.referent
    is_given = held is whole or (held.is_const and whole.kind is Kind.REFERENCE)
    if parameter.is_used(Use.PRINTED_TO) or parameter.name in names.OUTPUT:
        return None
    if held.kind in (Kind.STRING, Kind.VIEW, Kind.VECTOR) and held.inner.kind is Kind.BYTE:
        return _string_shape(parameter, Shape.CONTAINER) if is_given else None
    if held.kind is Kind.RECORD and is_given and is_view(held, api):
        return Shape.CONTAINER
    if whole.kind is Kind.INTEGER and parameter.name in names.DESCRIPTOR:
        return Shape.DESCRIPTOR
    if whole.is_callback:
        return Shape.CALLBACK if is_reader(parameter) else None
    shapes = {Kind.FILE: Shape.FILE, Kind.INPUT_STREAM: Shape.STREAM, Kind.PATH: Shape.PATH}
    return shapes.get(held.kind)


def is_view(held: Type, api: Api) -> bool:
    return _viewed(held, api) is not None


def _viewed(held: Type, api: Api) -> Type | None:
    """The pointer type of a record of the library's own that is just a pointer and a length."""
    record = api.records[held.record]
    makers = (each for each in api.constructors(held.record) if held.size == 2 * _SIZE_BYTES)
    for pair in (record.fields, *(each.parameters for each in makers)):
        is_pair = len(pair) == 2 and pair[0].type.is_bytes and pair[1].type.kind is Kind.INTEGER
        if is_pair and pair[0].type.inner.is_const:
            return pair[0].type
    return None


def cast(wanted: Type, pointer: str, given: str = "const uint8_t") -> str:
    element = wanted.inner.spelling.replace("unsigned char", "uint8_t")
    fits = element in (given, f"const {given}", "const void")
    return pointer if fits else f"({wanted.spelling.replace('[]', ' *')}){pointer}"


class Feeder:
    """Makes the arguments that carry some bytes to one call."""

    def __init__(self, plan: Plan, call: Call, api: Api, source: Bytes) -> None:
        self._plan, self._call, self._api, (self._data, self._size) = plan, call, api, source
        self._locals = plan.locals if call.function is plan.consumer else call.locals
        self._is_shared = False

    def arguments(self, given: Input) -> dict[int, str]:
        """By their places."""
        parameter = self._call.function.parameters[given.place]
        is_fixed = parameter.type.referent.is_const or not parameter.type.target
        self._is_shared = (
            given.shape <= Shape.TEXT and is_fixed and not parameter.is_used(Use.FREED)
        )
        if given.partner is None:
            return {given.place: self._single(given.shape, parameter)}
        partner = self._call.function.parameters[given.partner]
        pointer = self._buffer(parameter, partner)
        end = f"{pointer} + {self._size}"
        return {
            given.place: pointer,
            given.partner: end if given.shape is Shape.RANGE else self._length(partner.type),
        }

    def _single(self, shape: Shape, parameter: Parameter) -> str:
        whole, held, data, size = parameter.type, parameter.type.referent, self._data, self._size
        if shape is Shape.CALLBACK:
            return reader_stub(self._plan, self._call, parameter)
        if shape is Shape.DESCRIPTOR:
            return self._descriptor()
        if shape is Shape.FILE:
            return self._file(parameter)
        if shape is Shape.PATH:
            path = self._plan.variable("path")
            format_ = f'snprintf({path}, sizeof {path}, "/proc/self/fd/%d", {self._descriptor()});'
            self._locals.append(Local(path, f"char {path}[32];\n{format_}"))
            return cast(whole, path, "char") if whole.is_bytes else f"{held.mutable}({path})"
        if whole.is_bytes:
            return self._copy(parameter, "string")
        if shape is Shape.STREAM:
            text = f"std::istringstream {{}}(std::string({data}, {data} + {size}));"
        elif held.kind in (Kind.STRING, Kind.VECTOR):
            text = f"{_standard_name(held)} {{}}({data}, {data} + {size});"
        elif held.kind is Kind.VIEW:
            source = (
                data if held.inner.is_const or "view" in held.spelling else self._block("bytes")
            )
            const = "const " * (source == data)
            text = f"{_standard_name(held)} {{}}(({const}{held.inner.mutable} *){source}, {size});"
        else:
            pointer = cast(_viewed(held, self._api) or whole, data)
            text = f"{held.mutable} {{}} = {{{{{pointer}, {size}}}}};"
        name = self._declare("input", text)
        return f"&{name}" if whole.kind is Kind.POINTER else moved(whole, name)

    def _buffer(self, pointer: Parameter, length: Parameter) -> str:
        """Without a terminator if that is allowed, so that a read past the end shows."""
        if not pointer.type.inner.is_const or pointer.is_used(Use.FREED):
            return self._copy(pointer, "text" if _is_text(pointer) else "bytes")
        both = [cast(pointer.type, self._data), self._copy(pointer, "text")]
        is_sure = (_is_named_length(length) and "max" not in length.name) or length.type.is_bytes
        if _is_text(pointer) and (not is_sure or _TERMINATED.search(self._call.function.comment)):
            return both[1]
        return self._plan.either(self._call, Purpose.ARGUMENT, both)

    def _length(self, length: Type) -> str:
        held = length.referent
        value = self._size
        if held.size < _INT_BYTES:
            value = f"({self._size} % {1 << (8 * held.size - 1)})"
        if held is not length:
            name = self._declare("length", f"{held.mutable} {{}} = {value};")
            return f"&{name}" if length.kind is Kind.POINTER else name
        return (
            value if held.size == _SIZE_BYTES and not held.is_signed else f"({held.mutable}){value}"
        )

    def _copy(self, pointer: Parameter, form: str) -> str:
        return cast(pointer.type, self._block(form, pointer.is_used(Use.FREED)), "char")

    def _block(self, form: str, is_taken: bool = False) -> str:
        """`form` names one of the copiers in templates/helpers.c."""
        text = f"char *{{}} = copy_{form}({self._data}, {self._size});"
        return self._declare("copy" if form == "bytes" else "text", text, "free({});", is_taken)

    def _file(self, parameter: Parameter) -> str:
        opening = f'fmemopen((void *){self._data}, {self._size}, "rb")'
        if parameter.is_used(Use.DESCRIPTOR):
            opening = f'fdopen(file_with({self._data}, {self._size}), "rb")'
        return self._declare(
            "file", f"FILE *{{}} = {opening};", "fclose({});", parameter.is_used(Use.FREED)
        )

    def _descriptor(self) -> str:
        return self._declare(
            "fd", f"int {{}} = file_with({self._data}, {self._size});", "close({});"
        )

    def _declare(self, hint: str, text: str, release: str = "", is_taken: bool = False) -> str:
        is_shared = self._is_shared and hint != "length"
        if is_shared and (known := self._plan.shared.get(text)):
            return known
        name = self._plan.variable(hint if self._data == DOCUMENT.data else f"extra_{hint}")
        if release:
            both = ["", release.format(name)] if is_taken else [release.format(name), ""]
            release = self._plan.either(self._call, Purpose.OWNERSHIP, both)
        if is_shared:
            self._plan.shared[text] = name
        declared = self._plan.locals if is_shared else self._locals
        declared.append(Local(name, text.format(name), release))
        return name


def moved(wanted: Type, value: str) -> str:
    return f"std::move({value})" if wanted.spelling.endswith("&&") else value


def _standard_name(held: Type) -> str:
    plain = re.sub(r"basic_(\w+)<char\b.*", r"\1", held.mutable)
    return re.sub(r", std::allocator<.*", ">", plain).replace(", 18446744073709551615", "")


def variable_of(held: Type, name: str) -> str:
    """Its declaration, without an initial value."""
    return declare(_standard_name(held), name)
