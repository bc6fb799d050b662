"""The optional calls of a plan: settings before the input, and readers of the result after it."""

from collections.abc import Sequence
from contextlib import suppress

from pyfuzz.harness import callbacks, names
from pyfuzz.harness.calls import CallBuilder, Role
from pyfuzz.harness.lifecycle import Lifecycles, is_releaser, receiver
from pyfuzz.harness.model import Form, Function, Kind, Parameter, UnsupportedError, Use
from pyfuzz.harness.plan import Call, Object, Plan, Purpose, nest

_MAX_SETTINGS = 24
_FEW_PARAMETERS, _WEIGHT_EACH = 4, 20
"""A reader with more parameters must reach so much code for each, to be worth its lines."""
_MAX_READERS = (16, 4, 2)
"""For an object, for one that a reader gives, and so on."""


class Steps:
    def __init__(self, plan: Plan, cycles: Lifecycles) -> None:
        self._plan, self._cycles = plan, cycles
        self._called = {call.function.name for call, _ in plan.walk()}

    def settings(self, scope: Sequence[Object], is_context: bool = False) -> list[Call]:
        """Handlers and limits for the last object, or else for the library. A context gets more."""
        if scope:
            functions = self._cycles.users(scope[-1].record)
        else:
            functions = [each for each in self._cycles.api.callable if not receiver(each)]
        own, steps = {each.record for each in scope}, []
        for function in functions:
            is_new = function.name not in self._called and not (
                self._plan.jumps and _handles(function)
            )
            is_new &= not self._cycles.is_foreign(function, self._plan.consumer)
            if is_new and _is_setting(function, own, is_context):
                with suppress(UnsupportedError):
                    steps.append(self._optional(self._builder(function, Role.MAKER, scope).build()))
        if not scope:  # Of the library's own error handlers, one is enough.
            steps = sorted(steps, key=lambda n: (not _handles(n.function), len(n.function.name)))[
                :1
            ]
        for step in steps:
            step.is_setting = True
        return sorted(steps, key=lambda each: not is_essential(each))[:_MAX_SETTINGS]

    def readers(
        self, object_: Object, scope: Sequence[Object], depth: int = 0, is_context: bool = False
    ) -> list[Call]:
        """Calls that walk, print or copy an object, and those on what they give in turn."""
        steps: list[Call] = []
        for function in self._cycles.readers(object_.record):
            own = receiver(function)
            # A context has states, and a call that changes it may be meant for another.
            is_safe = not (is_context and own and own.is_used(Use.CHANGED))
            is_brief = len(function.parameters) <= _FEW_PARAMETERS + function.weight // _WEIGHT_EACH
            is_wanted = function.name not in self._called and len(steps) < _MAX_READERS[depth]
            is_safe &= not self._cycles.is_foreign(function, self._plan.consumer)
            if is_safe and is_brief and is_wanted:
                with suppress(UnsupportedError):
                    steps += self._reading(function, [*scope, object_], depth)
        return steps

    def _reading(self, function: Function, scope: list[Object], depth: int) -> list[Call]:
        builder = self._builder(function, Role.FOLLOWER, scope)
        self._count(builder, scope[-1])
        *makers, call = builder.build()
        if (
            scope[-1] not in builder.objects.used
            or call.guesses_room
            or (makers and function.form is Form.METHOD)
        ):
            return []
        self._called.add(function.name)
        for maker in makers:
            maker.body += self.settings([*scope, *maker.products])
        for product in call.products * (depth + 1 < len(_MAX_READERS)):
            if all(product.record != each.record for each in scope):
                call.body += self.readers(product, scope, depth + 1)
        return (
            [self._optional([*makers, call])]
            if call.body or call.counter or function.weight > 1
            else []
        )

    def _count(self, builder: CallBuilder, object_: Object) -> None:
        """Call a getter for each index, if another function tells how many there are."""
        getter = builder.call.function
        if len(getter.parameters) != 2 or getter.parameters[1].name not in names.INDEX:
            return
        for counter in self._cycles.users(object_.record):
            if _counts_for(counter, getter):
                limit = self._builder(counter, Role.FOLLOWER, [object_]).build()[-1]
                builder.given[1] = index = self._plan.variable("i")
                builder.call.counter = index, limit.text, counter
                return

    def _builder(self, function: Function, role: Role, scope: Sequence[Object]) -> CallBuilder:
        return CallBuilder(self._plan, self._cycles, function, role, scope)

    def _optional(self, calls: Sequence[Call]) -> Call:
        step = nest(calls)
        step.step = self._plan.choice(Purpose.STEP, 2)
        return step


def is_essential(step: Call) -> bool:
    """A limit or an error handler prevents false findings, though it adds no coverage."""
    function = step.function
    return step.is_setting and (
        names.sets_limit(function.words) or _handles(function) or _silences(function)
    )


def _silences(function: Function) -> bool:
    """Whether it sets the library's handler for messages, which would else be printed."""
    return not receiver(function) and (function.words in names.FAILURE or "log" in function.words)


def _handles(function: Function) -> bool:
    return any(callbacks.may_have_to_jump(each, function.comment) for each in function.parameters)


def _counts_for(counter: Function, getter: Function) -> bool:
    subject = {each.removesuffix("s") for each in counter.words if each not in names.COUNTS.words}
    is_counter = counter.words in names.COUNTS and counter.result.kind is Kind.INTEGER
    return is_counter and len(counter.parameters) == 1 and subject <= {*getter.words, "get"}


def _is_setting(function: Function, own: set[str], is_context: bool) -> bool:
    rest = [each for each in function.parameters if each is not receiver(function)]
    stubs = [each for each in rest if each.type.is_callback]
    if not rest or is_releaser(function) or function.result.referent.record:
        return False
    if names.sets_limit(function.words):
        return bool(own) and all(each.type.kind is Kind.INTEGER for each in rest)
    if stubs:
        return _sets_handlers(function, rest, own) and (
            _handles(function)
            or _silences(function)
            or (is_context and function.words not in names.WRITES)
        )
    is_mode = (n.type.kind in (Kind.ENUM, Kind.BOOL) or n.flags for n in rest)
    is_safe = function.words in names.CONFIGURES and function.words not in names.UNSAFE
    return is_context and is_safe and all(is_mode)


def _sets_handlers(function: Function, given: list[Parameter], own: set[str]) -> bool:
    """Whether it takes only callbacks that may do nothing, and their user data."""
    words, stubs = function.words, [each for each in given if each.type.is_callback]
    others = {each.type.inner.kind for each in given if each not in stubs}
    is_setter = words in names.CONFIGURES or words in names.HANDLERS
    frees = any(each in names.DESTROYS for each in (words, *(n.name for n in stubs)))
    if frees or not is_setter or others - {Kind.VOID, Kind.JUMP_BUFFER}:
        return False
    return _handles(function) or all(
        callbacks.is_harmless(each, own)
        and not callbacks.is_reader(each)
        and each.type.referent.inner.kind is Kind.VOID
        for each in stubs
    )
