"""Telling from a call's result whether it has succeeded, and whether a pull parser is done."""

import re
from collections.abc import Sequence

from pyfuzz.harness import names
from pyfuzz.harness.model import Api, Constant, Form, Function, Kind, Type
from pyfuzz.harness.plan import Object

_DOCUMENTED = re.compile(
    r"(?i)\b(?:(0|zero)|1|non-?zero)\b,? (?:on|if|for|when|in)\b[^.,;]{0,24}succe"
)
_MAX_ERROR_VALUES = 3


def conditions(function: Function, value: str, api: Api, is_pull: bool = False) -> list[str]:
    """The tests for success, the likeliest first. Empty if there is nothing to test."""
    result = function.result
    if result.kind in (Kind.POINTER, Kind.HOLDER):
        return [f"!{value}", value] if _is_message(function) else [value]
    if result.kind is Kind.BOOL and not _is_integer_status(function):
        return [value, f"!{value}"]
    if result.kind is Kind.ENUM:
        return _enum_conditions(result.enumerators, value, is_pull)
    if result.kind is Kind.RECORD:
        return _record_conditions(Object(result.record, f"&{value}"), api)
    if result.kind in (Kind.INTEGER, Kind.BOOL):
        tests = [_integer_test(function, is_pull), "== 0", "> 0"]
        codes = (n for n in function.behaviour.results if n > 1 and n != function.behaviour.failure)
        tests[:0] = [f"== {each}" for each in sorted(codes)[-1:] if is_pull]  # As for "a row".
        return [f"{value} {each}" for each in dict.fromkeys(tests)]
    return []


def unfinished(held: Type, value: str, api: Api) -> str:
    """A test that a token or an event is not the last, if its type tells that."""
    if held.kind is Kind.ENUM:
        last = _ends(held.enumerators) + _errors(held.enumerators)[:_MAX_ERROR_VALUES]
        return " && ".join(f"{value} != {each}" for each in last) if _ends(held.enumerators) else ""
    fields = api.records[held.record].fields if held.kind is Kind.RECORD else []
    members = ((each.type, Object("", f"&{value}").member(each.name)) for each in fields)
    tests = (unfinished(kind, name, api) for kind, name in members if kind.kind is Kind.ENUM)
    return next(filter(None, tests), "")


def _is_message(function: Function) -> bool:
    """A function that returns a constant string or null may be returning its error."""
    result, behaviour = function.result, function.behaviour
    return result.is_bytes and result.inner.is_const and behaviour.lends_result


def _is_integer_status(function: Function) -> bool:
    return any(each < 0 for each in function.behaviour.results)


def _integer_test(function: Function, is_pull: bool) -> str:
    behaviour, is_signed = function.behaviour, function.result.is_signed
    results = behaviour.results
    if documented := _DOCUMENTED.search(function.comment):
        return "== 0" if documented[1] else "> 0"
    if not behaviour.computes_result and len(results) == 1:
        return f"== {min(results)}"
    if results == {0, 1}:
        return "== 0" if behaviour.failure else "> 0"
    is_count = behaviour.computes_result or any(each > 0 for each in results)
    if is_count and (is_pull or (not is_signed and behaviour.failure == 0)):
        return "> 0"
    if is_signed and (behaviour.failure or 0) < 0:
        return ">= 0" if is_count else "== 0"
    return "> 0" if behaviour.computes_result and results <= {0} else "== 0"


def _ends(enumerators: Sequence[Constant]) -> list[str]:
    """The end of an element or a list is not the end of the input."""
    ends = [(n, words) for n, words in names.own_words(enumerators) if words & names.FINISHED.words]
    whole = names.FINISHED.words | names.WHOLE_INPUT.words
    for allowed in (whole, whole | {"document", "doc"}):
        if found := [name for name, words in ends if words <= allowed]:
            return found
    return []


def _errors(enumerators: Sequence[Constant]) -> list[str]:
    return [name for name, words in names.own_words(enumerators) if words in names.FAILURE]


def _enum_conditions(enumerators: Sequence[Constant], value: str, is_pull: bool) -> list[str]:
    named = [(n, words) for n, words in names.own_words(enumerators) if words & names.SUCCESS.words]
    good = [f"{value} == {name}" for name, _ in sorted(named, key=lambda each: len(each[1]))[:1]]
    bad = [*_ends(enumerators) * is_pull, *_errors(enumerators)]
    others = " && ".join(f"{value} != {each}" for each in bad)
    tests = [others] * (0 < len(bad) <= _MAX_ERROR_VALUES)
    tests = tests + good if is_pull and _ends(enumerators) else good + tests
    return tests or [f"{value} == {each.name}" for each in enumerators[:1]]


def _record_conditions(made: Object, api: Api) -> list[str]:
    for method in api.callable:
        is_test = method.form is Form.METHOD and len(method.parameters) == 1
        is_test = is_test and method.result.kind is Kind.BOOL
        if is_test and method.parameters[0].type.inner.record in api.lineage(made.record):
            if method.name.endswith("operator bool"):
                return [f"static_cast<bool>({made.value})"]
            if set(method.words) - {"is"} <= names.CHECKS.words:
                return [made.member(method.own_name + "()")]
    for each in api.records[made.record].fields:
        if each.name in names.CHECKS and each.type.kind in (Kind.BOOL, Kind.INTEGER):
            return [made.member(each.name)]
    return []
