"""Values for flags, enums and other numbers. The input sets only those whose range is known."""

from collections.abc import Sequence

from pyfuzz.harness import names
from pyfuzz.harness.model import Api, Constant, Kind, Parameter, UnsupportedError, Use
from pyfuzz.harness.plan import Call, Local, Plan, Purpose

_MAX_VALUES, _INDEX_RANGE = 24, 8
_LARGE, _MEGABYTE = "1000", "1 << 20"


def number(plan: Plan, call: Call, parameter: Parameter, api: Api) -> str:
    kind, name, usage = parameter.type.kind, parameter.name, parameter.usage

    def optional(varying: str, plain: str) -> str:
        return plan.either(call, Purpose.ARGUMENT, [varying, plain])

    def one_of(values: Sequence[str]) -> str:
        table = plan.variable("_".join(names.split_words(name) or ["mode"]) + "_values")
        text = f"static const {parameter.type.mutable} {table}[] = {{{', '.join(values)}}};"
        call.locals.append(Local(table, text))
        return optional(f"{table}[{plan.option()} % {len(values)}]", values[0])

    if kind is Kind.ENUM and parameter.flags and (flags := _flags(parameter, api)):
        mask = " | ".join(f"(unsigned){each}" for each in flags)
        return f"({parameter.type.mutable})({plan.option()} & ({mask}))"
    if kind is Kind.ENUM:
        values = _usable(parameter.type.enumerators)
        if not values:
            raise UnsupportedError(f"takes `{parameter.type.spelling}`, which has no usable value")
        return one_of(values) if values[1:] else values[0]
    if kind is Kind.FLOAT:
        return "1"
    if kind is Kind.BYTE and parameter.type.is_signed:
        return "','"
    if version := version_macro(
        parameter, [each.name for group in api.constants for each in group]
    ):
        return plan.either(call, Purpose.TUNING, [version, "0"])
    is_plain = not parameter.is_used(Use.ORDERED | Use.INDEX)
    if parameter.flags and (flags := _flags(parameter, api)):
        return optional(f"{plan.option()} & ({' | '.join(flags)})", "0")
    if parameter.flags or name in names.FLAGS:
        return "0"
    is_switch = is_plain and usage.constants <= {0, 1} and (usage.constants or name in names.FINAL)
    if kind is Kind.BOOL or (is_switch and name not in names.CAPACITY and name not in names.INDEX):
        if name in names.UNSAFE:
            return "0"
        bit = f"{plan.option()} & 1"
        return optional(f"!({bit})", "1") if name in names.FINAL else optional(bit, "0")
    if name in names.INDEX:
        if not parameter.is_used(Use.ORDERED):
            raise UnsupportedError(f"takes an index, `{name}`, whose range is unknown")
        return optional(f"{plan.option()} % {_INDEX_RANGE}", "0")
    if is_plain and 1 < len(usage.constants) <= _MAX_VALUES and min(usage.constants) >= 0:
        return one_of(list(map(str, sorted(usage.constants))))
    if call.function.words in names.LIMITS or name in names.LIMITS:
        return (
            _MEGABYTE if (*call.function.words, *names.split_words(name)) in names.BYTES else _LARGE
        )
    usual = [_LARGE, "1", "0"] if name in names.CAPACITY else ["0", "1", _LARGE]
    return plan.either(call, Purpose.TUNING, usual if parameter.type.size > 1 else ["0", "1"])


def version_macro(parameter: Parameter, macros: Sequence[str]) -> str:
    """A library may want to be told which header its caller was compiled with."""
    fitting = [each for each in macros if each in names.VERSION and parameter.name in names.VERSION]
    return min(fitting, key=lambda each: (each not in names.TEXT, len(each)), default="")


def _usable(enumerators: Sequence[Constant]) -> list[str]:
    by_value: dict[int, str] = {}
    for (name, value), (_, own) in zip(enumerators, names.own_words(enumerators), strict=True):
        is_safe = own.isdisjoint(names.SENTINEL.words) and own not in names.UNSAFE
        if is_safe and 0 <= value < 2**31 - 1:
            by_value.setdefault(value, name)
    return list(by_value.values())[:_MAX_VALUES]


def _flags(parameter: Parameter, api: Api) -> list[str]:
    """If most of a group are tested, so are the rest, by a way that the analysis has lost."""
    tested = {each.name for each in parameter.flags}
    found: dict[str, int] = {}
    for group in api.constants:
        bits = [each for each in group if each.value > 0 and each.value.bit_count() == 1]
        named = [each for each in bits if each.name.rpartition("::")[2] in tested]
        found |= dict(bits if 2 * len(named) > len(bits) == len(group) else named)
    unsafe = {value for name, value in found.items() if name in names.UNSAFE}
    return [name for name, value in found.items() if value not in unsafe]
