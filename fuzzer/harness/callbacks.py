"""The functions that a harness gives the library to call back."""

import re
from collections.abc import Sequence
from itertools import takewhile

from pyfuzz.harness import names
from pyfuzz.harness.model import Kind, Parameter, Type, UnsupportedError, Use
from pyfuzz.harness.plan import Call, Local, Plan, Purpose
from pyfuzz.harness.spelling import declare

_READS = names.Vocabulary("read reader input get getc next fill pull source src recv")
_MUST_NOT_RETURN = re.compile(r"(?i)(?:not|never) returns?\b|longjmp")


def is_reader(callback: Parameter) -> bool:
    """Whether it fills a buffer, or gives one byte at a time."""
    signature, label = callback.type.referent, _label(callback)
    is_counting, fills = signature.inner.kind is Kind.INTEGER, bool(_buffer(signature.parameters))
    if label in _READS and callback.name not in names.WRITES:
        return fills or (is_counting and len(signature.parameters) <= 1)
    return fills and is_counting and label not in names.WRITES and label not in names.MEMORY


def _label(callback: Parameter) -> str:
    """Its name and its type's, since either may tell its job."""
    return f"{callback.name} {callback.type.spelling}"


def _buffer(parameters: Sequence[Parameter]) -> tuple[int, list[int]] | None:
    """The place of a writable buffer, and of the one or two numbers that give its size."""
    for place, each in enumerate(parameters):
        following = range(place + 1, min(place + 3, len(parameters)))
        sizes = list(takewhile(lambda n: parameters[n].type.kind is Kind.INTEGER, following))
        if each.type.is_bytes and not each.type.inner.is_const and sizes:
            return place, sizes
    return None


def reader_stub(plan: Plan, call: Call, callback: Parameter) -> str:
    """It needs no argument of its own, since the rest of the input is in static variables."""
    signature = callback.type.referent
    parameters, labels = signature.parameters, _argument_names(signature)
    if not (found := _buffer(parameters)):
        body = ["uint8_t byte;", "return read_input(&byte, 1) ? byte : -1;"]
        return _stub(plan, "next_byte", signature, body)
    buffer, sizes = labels[found[0]], [labels[each] for each in found[1]]
    reading = f"read_input({buffer}, {' * '.join(sizes)})"
    counts = [n for n, each in enumerate(parameters) if each.type.inner.kind is Kind.INTEGER]
    if counts:
        body = [f"*{labels[counts[0]]} = {reading};"]
        if signature.inner.kind is not Kind.VOID:
            body.append(
                f"return {plan.either(call, Purpose.TUNING, _statuses(signature.inner)[::-1])};"
            )
    elif signature.inner.kind is Kind.VOID:  # It has no way to tell that the input has ended.
        body = [f"memset({buffer}, 0, {' * '.join(sizes)});", f"{reading};"]
    elif signature.inner.kind is Kind.POINTER:  # As `fgets`.
        body = [f"return read_line((char *){buffer}, {sizes[0]}) ? {buffer} : NULL;"]
    elif len(sizes) == 2:  # As `fread`.
        body = [f"return {sizes[0]} ? {reading} / {sizes[0]} : 0;"]
    else:
        body = [f"return {reading};"]
    return _stub(plan, "on_read", signature, body)


def may_have_to_jump(callback: Parameter, comment: str) -> bool:
    label = _label(callback)
    return callback.is_used(Use.FATAL) or (
        label in names.FAILURE and bool(_MUST_NOT_RETURN.search(comment))
    )


def is_harmless(callback: Parameter, own_records: set[str]) -> bool:
    """Whether a stub that does nothing keeps its contract. It might have to free an object."""
    signature = callback.type.referent
    pointees = (each.type.inner for each in signature.parameters if each.type.kind is Kind.POINTER)
    gets_object = any(n.record and not n.is_const and n.record not in own_records for n in pointees)
    is_memory = _label(callback) in names.MEMORY
    return signature.inner.kind is not Kind.POINTER and not gets_object and not is_memory


def stub(plan: Plan, call: Call, callback: Parameter) -> str:
    signature, label = callback.type.referent, _label(callback)
    result, parameters = signature.inner, signature.parameters
    if label in names.MEMORY or result.kind is Kind.POINTER:
        return _allocator(plan, callback)
    hint = "on_" + "_".join(_subject(callback, call))
    body = []
    must_jump = may_have_to_jump(callback, call.function.comment)
    if must_jump or (label in names.FAILURE and "warn" not in label.lower()):
        if not plan.jumps:
            plan.jumps, plan.jumping = plan.choice(Purpose.OWNERSHIP, 2), int(not must_jump)
        texts = ["longjmp(on_failure, 1);" * (each == plan.jumping) for each in range(2)]
        body.append(plan.depending(plan.jumps, texts))
    if result.kind is not Kind.VOID:
        results = _statuses(result)
        pairs = zip(parameters, parameters[1:], _argument_names(signature)[1:], strict=False)
        sizes = [name for a, b, name in pairs if a.type.is_bytes and b.type.kind is Kind.INTEGER]
        if sizes and result.kind is Kind.INTEGER and label in names.WRITES:
            results.insert(0, sizes[0])
        body.append(f"return {plan.either(call, Purpose.TUNING, results)};")
    return _stub(plan, hint, signature, body)


def _allocator(plan: Plan, callback: Parameter) -> str:
    signature = callback.type.referent
    pairs = list(zip(_argument_names(signature), signature.parameters, strict=True))
    sizes = [name for name, each in pairs if each.type.kind is Kind.INTEGER]
    blocks = [n for n, each in pairs if each.type.is_bytes and each.name not in names.USER_DATA]
    if not callback.may_be_null and len(sizes) + len(blocks) == len(pairs) == 1:
        if sizes and signature.inner.is_bytes:
            return "malloc"
        if blocks and signature.inner.kind is Kind.VOID:
            return "free"
    if callback.may_be_null:
        return "NULL"
    raise UnsupportedError(f"needs a callback, `{callback.name}`, whose job pyfuzz cannot do")


def _statuses(result: Type) -> list[str]:
    if result.kind is Kind.ENUM:
        return [each.name for each in result.enumerators[:2]]
    if result.kind in (Kind.BOOL, Kind.INTEGER, Kind.BYTE, Kind.FLOAT):
        return ["1", "0"] if result.kind is Kind.BOOL else ["0", "1"]
    raise UnsupportedError(f"needs a callback that returns `{result.spelling}`")


def _subject(callback: Parameter, call: Call) -> list[str]:
    vague = {"set", "handler", "callback", "cb", "fn", "func", "function", "on", "f", "h"}
    for words in (names.split_words(callback.name), call.function.words):
        if telling := [each for each in words if each not in vague]:
            return telling
    return ["event"]


def _argument_names(signature: Type) -> list[str]:
    return [each.name or f"arg{n}" for n, each in enumerate(signature.parameters, start=1)]


def _stub(plan: Plan, hint: str, signature: Type, body: list[str]) -> str:
    name = plan.variable(hint)
    parameters = [
        "..." if each.type.spelling == "..." else declare(each.type.spelling, label)
        for each, label in zip(signature.parameters, _argument_names(signature), strict=True)
    ]
    head = f"static {declare(signature.inner.spelling, name)}({', '.join(parameters) or 'void'})"
    plan.stubs.append(Local(name, "\n".join([f"{head} {{", *(f"  {n}" for n in body), "}"])))
    return name
