"""The ways in which a function takes bytes."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from pyfuzz.harness import names
from pyfuzz.harness.callbacks import is_reader
from pyfuzz.harness.model import Api, Form, Function, Kind, Parameter, Type, Use

SIZE_BYTES, _SHORT_NAME = 8, 4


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
        elif is_cursor(function.parameters, place) and parameter.type.inner.inner.is_const:
            found.append(Input(Shape.BUFFER, place, length_place(function.parameters, place)))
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


def is_cursor(parameters: Sequence[Parameter], place: int) -> bool:
    """Whether it is a pointer into a buffer that the call advances, beside what is left of it."""
    pointer, length = parameters[place], length_place(parameters, place)
    is_counted = length is not None and parameters[length].type.kind is Kind.POINTER
    is_advanced = pointer.name in names.CURSOR
    return pointer.type.inner.is_bytes and is_counted and is_advanced


def length_place(parameters: Sequence[Parameter], place: int) -> int | None:
    """Where the length of the array at `place` is."""
    pointer = parameters[place]
    for first in (place - 1, place):  # As in `(source, target, source_size, capacity)`.
        run = parameters[first : first + 4] if first >= 0 else []
        if run[3:] and all(n.type.is_bytes for n in run[:2]) and all(map(_is_size, run[2:])):
            return place + 2
    after, before = parameters[place + 1 : place + 2], parameters[max(place - 2, 0) : place]
    if (
        before
        and _is_named_for(before[-1], pointer)
        and not any(_is_named_for(n, pointer) for n in after)
    ):
        return place - 1
    if after and is_text(pointer) and _counts_other_things(after[0], pointer):
        return None
    if after and (is_named_length(after[0]) or _may_be_length(after[0], pointer)):
        return place + 1
    is_free = before and not any(each.type.is_bytes for each in before)
    return place - 1 if is_free and is_named_length(before[-1]) and not is_text(pointer) else None


def is_named_length(parameter: Parameter) -> bool:
    kind, words = parameter.type.referent.kind, names.split_words(parameter.name)
    is_length = words in names.LENGTH or parameter.name.endswith("len")
    return kind is Kind.INTEGER and is_length and words[-1:] not in names.NO_LENGTH


def _is_named_for(length: Parameter, pointer: Parameter) -> bool:
    own = set(names.split_words(pointer.name))
    return is_named_length(length) and not own.isdisjoint(names.split_words(length.name))


def _is_size(parameter: Parameter) -> bool:
    return is_named_length(parameter) or "capacity" in names.split_words(parameter.name)


def _counts_other_things(parameter: Parameter, pointer: Parameter) -> bool:
    """As `nargs` does after a name. Behind a pointer, it may be a result that is only written."""
    is_result = parameter.is_used(Use.WRITTEN) and not parameter.is_used(Use.READ)
    is_count = not {"n", "num", "count"}.isdisjoint(names.split_words(parameter.name))
    is_other = has_other_subject(parameter, pointer) and (
        is_count or (parameter.name in names.SETTING_SIZES and "max" not in parameter.name)
    )
    return pointer.type.inner.is_const and (is_result or is_other)


def has_other_subject(length: Parameter, pointer: Parameter) -> bool:
    """Whether its name says what it measures, and that is not the pointer's name."""
    own = {*names.split_words(pointer.name), "char", "chars"}
    return bool(set(names.split_words(length.name)) - names.LENGTH.words - names.FEEDS.words - own)


def _may_be_length(parameter: Parameter, pointer: Parameter) -> bool:
    if parameter.type.kind is not Kind.INTEGER or parameter.name in names.NO_LENGTH:
        return False
    is_wide = parameter.type.size == SIZE_BYTES and not parameter.type.is_signed
    is_short_name = len(parameter.name) <= _SHORT_NAME and parameter.is_used(
        Use.INDEX | Use.ORDERED
    )
    return is_wide or (not parameter.flags and (is_short_name or not is_text(pointer)))


def is_text(pointer: Parameter) -> bool:
    element = pointer.type.inner
    is_named_so = pointer.name in names.TEXT or element.spelling.replace(" char", "") in names.TEXT
    is_string = element.is_signed or is_named_so or pointer.is_used(Use.STRING)
    return element.kind is Kind.BYTE and is_string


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
    if not is_text(pointer):
        return None
    shape = _string_shape(pointer, Shape.TEXT)
    # Beside a length that is not its own, it is a string only if its terminator is looked for.
    is_raw = pointer.is_used(Use.READ) and not pointer.is_used(Use.STRING)
    is_doubtful = (
        shape is Shape.TEXT
        and is_raw
        and any(names.is_length(each.name) and each.name not in names.OUTPUT for each in parameters)
    )
    return None if is_doubtful else Input(shape, place)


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
    if whole.kind is Kind.INTEGER and (
        parameter.name in names.DESCRIPTOR or parameter.is_used(Use.DESCRIPTOR)
    ):
        return Shape.DESCRIPTOR
    if whole.is_callback:
        return Shape.CALLBACK if is_reader(parameter) else None
    shapes = {Kind.FILE: Shape.FILE, Kind.INPUT_STREAM: Shape.STREAM, Kind.PATH: Shape.PATH}
    return shapes.get(held.kind)


def is_view(held: Type, api: Api) -> bool:
    return viewed_pointer(held, api) is not None


def viewed_pointer(held: Type, api: Api) -> Type | None:
    """The pointer type of a record of the library's own that is just a pointer and a length."""
    record = api.records[held.record]
    makers = (each for each in api.constructors(held.record) if held.size == 2 * SIZE_BYTES)
    for pair in (record.fields, *(each.parameters for each in makers)):
        is_pair = len(pair) == 2 and pair[0].type.is_bytes and pair[1].type.kind is Kind.INTEGER
        if is_pair and pair[0].type.inner.is_const:
            return pair[0].type
    return None
