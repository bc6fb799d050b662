"""The arguments that give a function the input, in each of its shapes."""

import re
from typing import NamedTuple

from pyfuzz.harness.callbacks import reader_stub
from pyfuzz.harness.inputs import (
    SIZE_BYTES,
    Input,
    Shape,
    has_other_subject,
    is_named_length,
    is_text,
    viewed_pointer,
)
from pyfuzz.harness.model import Api, Kind, Parameter, Type, Use
from pyfuzz.harness.plan import Call, Local, Plan, Purpose
from pyfuzz.harness.spelling import cast, declare, moved, standard_name

_TERMINATED = re.compile(r"(?i)(?<!not )(?:must|has to|should) be \S*(?:nul+|zero|0).terminated")
_INT_BYTES = 4


class Bytes(NamedTuple):
    """The harness's variables for one part of its input."""

    data: str
    size: str


DOCUMENT, EXTRA = Bytes("data", "size"), Bytes("extra", "extra_size")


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
            text = f"{standard_name(held)} {{}}({data}, {data} + {size});"
        elif held.kind is Kind.VIEW:
            source = (
                data if held.inner.is_const or "view" in held.spelling else self._block("bytes")
            )
            const = "const " * (source == data)
            text = f"{standard_name(held)} {{}}(({const}{held.inner.mutable} *){source}, {size});"
        else:
            pointer = cast(viewed_pointer(held, self._api) or whole, data)
            text = f"{held.mutable} {{}} = {{{{{pointer}, {size}}}}};"
        name = self._declare("input", text)
        return f"&{name}" if whole.kind is Kind.POINTER else moved(whole, name)

    def _buffer(self, pointer: Parameter, length: Parameter) -> str:
        """Without a terminator if that is allowed, so that a read past the end shows."""
        if (cursor := pointer.type.inner).is_bytes:
            self._is_shared = False
            start = cast(cursor, self._data)
            return "&" + self._declare("next", f"{declare(cursor.mutable, '{}')} = {start};")
        if not pointer.type.inner.is_const or pointer.is_used(Use.FREED):
            return self._copy(pointer, "text" if is_text(pointer) else "bytes")
        both = [cast(pointer.type, self._data), self._copy(pointer, "text")]
        is_sure = is_named_length(length) or length.type.is_bytes
        if pointer.is_used(Use.STRING) and not length.type.is_bytes:
            is_sure &= not (length.type.target or has_other_subject(length, pointer))
        if is_text(pointer) and (not is_sure or _TERMINATED.search(self._call.function.comment)):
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
            value if held.size == SIZE_BYTES and not held.is_signed else f"({held.mutable}){value}"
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
