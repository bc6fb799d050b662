"""Planning candidates: a function that consumes the input, and the calls around it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import TypeVar

from pyfuzz.harness import callbacks, names
from pyfuzz.harness.calls import CallBuilder, Role
from pyfuzz.harness.inputs import Shape
from pyfuzz.harness.lifecycle import Lifecycles, is_releaser, receiver
from pyfuzz.harness.model import Api, Form, Function, Kind, UnsupportedError, Use
from pyfuzz.harness.plan import Call, Object, Plan, Purpose, nest

Item = TypeVar("Item")

MAX_CANDIDATES = 24
_MAX_DRIVERS, _MAKER_VARIANTS, _MAX_SETTINGS = 4, 2, 24
_MAX_READERS = (16, 4, 2)
"""For an object, for one that a reader gives, and so on."""
_FEEDER_RATIO = 3
"""A consumer only stores its input if another function has so many times its code."""
_LEAST_SIZES = ("0", "1", "2", "4", "8", "16", "32", "64")
_SHAPE_WORTH = {Shape.PATH: 0.4, Shape.DESCRIPTOR: 0.5, Shape.FILE: 0.7, Shape.LABEL: 0.1}
_REPEAT_WORTH = (1, 0.4, 0.15, 0.05)
"""Of code that no candidate reaches so far, that one does, and so on."""


@dataclass
class Candidate:
    plan: Plan
    makers: list[Call]
    main: list[Call]
    """The consumer, and the call that then does the work if there is one."""
    objects: list[Object]
    """The consumer's, on which further calls may work."""

    @property
    def reach(self) -> int:
        return _union([each.function for each in self.main])

    @property
    def whole_reach(self) -> int:
        return _union([call.function for call, _ in self.plan.walk()])


class Planner:
    def __init__(self, api: Api) -> None:
        self._api, self.cycles = api, Lifecycles(api)
        self.obstacles: dict[Function, str] = {}
        self._builder = partial(CallBuilder, api=api, cycles=self.cycles)
        self._readers = cache(self._find_readers)

    def candidates(self) -> list[Candidate]:
        """Those that together promise the most code, with their optional steps turned off."""
        found: list[Candidate] = []
        for function, inputs in self.cycles.inputs.items():
            if inputs and not is_releaser(function):
                try:
                    found += self._variants(function)
                except UnsupportedError as error:
                    self.obstacles[function] = str(error)
        chosen = _most_diverse(found, self._promise, self._worth, MAX_CANDIDATES)
        for candidate in chosen:
            self._add_steps(candidate)
        return chosen

    def _variants(self, consumer: Function) -> Iterator[Candidate]:
        plain, makers = self._candidate(consumer), set()
        drivers = self._drivers(plain)
        is_feeder = any(each.weight > _FEEDER_RATIO * consumer.weight for each in drivers)
        for variant in range(_MAKER_VARIANTS):
            for driver in [*drivers, None] if not is_feeder else drivers:
                with suppress(UnsupportedError):
                    made = self._candidate(consumer, driver, variant)
                    key = driver, *(each.function for each in made.makers)
                    is_opposite = any(n.function.words in names.WRITES for n in made.makers)
                    if (
                        key not in makers
                        and len(made.makers) == len(plain.makers)
                        and not (variant and is_opposite)
                    ):
                        makers.add(key)
                        yield made

    def _candidate(
        self, consumer: Function, driver: Function | None = None, variant: int = 0
    ) -> Candidate:
        plan = Plan(consumer)
        plan.setup = self._global_setup()
        builder = self._builder(plan, function=consumer, role=Role.CONSUMER)
        builder.variant = variant
        *makers, call = builder.build()
        plan.least_size = plan.either(call, Purpose.LEAST_SIZE, _LEAST_SIZES)
        plan.calls.append(nest([*makers, call]))
        made = {each for maker in makers for each in maker.products}
        objects = list(dict.fromkeys([*(n for n in builder.used if n in made), *call.products]))
        candidate = Candidate(plan, makers, [call], objects)
        if driver:
            self._drive(candidate, driver)
        return candidate

    def _drivers(self, candidate: Candidate) -> list[Function]:
        """The functions that may do the work once the consumer has taken the input."""
        consumer, products = candidate.plan.consumer, candidate.main[0].products
        released = {each[0] for n, _ in candidate.plan.walk() for each in n.releasers.values()}
        found = []
        for object_ in candidate.objects:
            for each in self.cycles.users(object_.record):
                words, own = each.words, receiver(each)
                is_busy = words in names.DRIVES and bool(own and not own.type.referent.is_const)
                is_larger = each.weight > _FEEDER_RATIO * consumer.weight
                is_other_consumer = self._takes_document(each) and (
                    object_ not in products or (each.form is Form.METHOD and is_busy)
                )
                is_opposite = words in names.WRITES and consumer.words not in names.WRITES
                is_unfit = each in released or words in names.DESTROYS or _edits(each)
                if (is_busy or is_larger) and not (is_other_consumer or is_opposite or is_unfit):
                    found.append(each)
        new = {each: each.behaviour.reach & ~consumer.behaviour.reach for each in found}
        return _most_diverse(found, new.__getitem__, _simplicity, _MAX_DRIVERS)

    def _drive(self, candidate: Candidate, driver: Function) -> None:
        plan, is_pull = candidate.plan, driver.words in names.PULLS
        builder = self._builder(plan, function=driver, role=Role.FOLLOWER, scope=candidate.objects)
        calls = builder.build(is_pull or _has_end(driver))
        call = calls[-1]
        is_pull = (is_pull or _has_end(driver) or call.goes_on != "1") and bool(call.success)
        if is_pull or (call.products and call.success):
            call.repeats, call.repeating = plan.choice(Purpose.TUNING, 2), int(not is_pull)
            call.choices.append(call.repeats)
        candidate.main[0].body.append(nest(calls))
        candidate.main.append(call)
        plan.name = driver.name

    def _add_steps(self, candidate: Candidate) -> None:
        plan, last = candidate.plan, candidate.main[-1]
        for call, outer in list(plan.walk()):
            if call not in candidate.main:
                scope = [each for made in (*outer, call) for each in made.products]
                is_context = any(each in candidate.objects for each in call.products)
                call.body[:0] = self._settings(plan, call.products[-1:], scope, is_context)
        plan.calls[:0] = self._settings(plan, [], [], is_context=False)
        scope = list(dict.fromkeys([*candidate.objects, *last.products]))
        skipped = {each.function for each, _ in plan.walk()}
        for object_ in reversed(scope):
            last.body += self._reading(plan, object_, scope, skipped, depth=0)

    def _settings(
        self, plan: Plan, objects: list[Object], scope: list[Object], is_context: bool
    ) -> list[Call]:
        """Handlers, modes and limits, for an object that is new. Without one, the library's own."""
        if objects:
            functions = self.cycles.users(objects[0].record)
        else:
            functions = [each for each in self._api.callable if not receiver(each)]
        own, steps = {each.record for each in scope}, []
        for function in functions:
            if function is not plan.consumer and _is_setting(function, own, is_context):
                with suppress(UnsupportedError):
                    builder = self._builder(plan, function=function, role=Role.MAKER, scope=scope)
                    steps.append(_optional(plan, builder.build()))
        return sorted(steps, key=lambda each: not is_essential(each))[:_MAX_SETTINGS]

    def _reading(
        self, plan: Plan, object_: Object, scope: list[Object], skipped: set[Function], depth: int
    ) -> list[Call]:
        """Calls that walk, print or copy an object, and those on what they give in turn."""
        steps: list[Call] = []
        scope = [*scope, object_]
        for function in self._readers(object_.record):
            if function in skipped or len(steps) == _MAX_READERS[depth]:
                continue
            builder = self._builder(plan, function=function, role=Role.FOLLOWER, scope=scope)
            self._count(builder, object_, plan)
            with suppress(UnsupportedError):
                *earlier, call = builder.build()
                if object_ not in builder.used or any(n.guesses_room for n in (*earlier, call)):
                    continue
                skipped.add(function)
                for made in earlier:
                    made.body[:0] = self._settings(
                        plan, made.products[-1:], [*scope, *made.products], False
                    )
                fresh = [n for n in call.products if all(n.record != old.record for old in scope)]
                for product in fresh * (depth + 1 < len(_MAX_READERS)):
                    call.body += self._reading(plan, product, scope, skipped, depth + 1)
                if call.body or function.weight > 1:
                    steps.append(_optional(plan, [*earlier, call]))
        return steps

    def _count(self, builder: CallBuilder, object_: Object, plan: Plan) -> None:
        """Call a getter for each index, if another function tells how many there are."""
        getter = builder.call.function
        if len(getter.parameters) != 2 or getter.parameters[1].name not in names.INDEX:
            return
        for counter in self.cycles.users(object_.record):
            subject = {
                each.removesuffix("s") for each in counter.words if each not in names.COUNTS.words
            }
            is_counter = counter.words in names.COUNTS and counter.result.kind is Kind.INTEGER
            if is_counter and len(counter.parameters) == 1 and subject <= {*getter.words, "get"}:
                with suppress(UnsupportedError):
                    limit = self._builder(
                        plan, function=counter, role=Role.FOLLOWER, scope=[object_]
                    )
                    index = plan.variable("index")
                    builder.call.counter = index, limit.build()[-1].text, counter
                    builder.given[1] = index
                    return

    def _find_readers(self, record: str) -> list[Function]:
        found = []
        for each in self.cycles.users(record):
            own, words = receiver(each), each.words
            assert own
            is_const = own.type.referent.is_const
            is_gentle = not own.is_used(Use.CHANGED) or (
                words in names.INSPECTS and words not in names.DRIVES
            )
            takes_it = own.is_used(Use.FREED) or is_releaser(each) or words in names.DESTROYS
            is_unfit = _edits(each) or words in names.CREATES or words in names.CLEANS
            is_unfit |= self._takes_document(each) and words in names.DRIVES
            has_path = any(n.shape is Shape.PATH for n in self.cycles.inputs[each])
            if not (takes_it or has_path) and (is_const or (is_gentle and not is_unfit)):
                found.append(each)
        return _most_diverse(found, lambda each: each.behaviour.reach, _simplicity, len(found))

    def _takes_document(self, function: Function) -> bool:
        """A pointer that may be written to is taken for an output here."""
        parameters = function.parameters
        return any(
            each.shape is not Shape.LABEL
            and (
                not parameters[each.place].type.is_bytes
                or parameters[each.place].type.inner.is_const
            )
            for each in self.cycles.inputs[function]
        )

    @cache  # noqa: B019 - A planner lives for one generation.
    def _global_setup(self) -> Function | None:
        fitting = [
            each
            for each in self._api.callable
            if not each.parameters and each.form is Form.FUNCTION and not each.result.target
            if each.words in names.INITIALISES and each.words not in names.CLEANS
            if not each.result.record and set(each.words).isdisjoint({"default", "defaults", "os"})
        ]
        return max(fitting, key=lambda each: each.weight, default=None)

    def _promise(self, candidate: Candidate) -> int:
        followers = (self._readers(each.record)[:1] for each in candidate.main[-1].products)
        return candidate.reach | _union([each for found in followers for each in found])

    def _worth(self, candidate: Candidate) -> float:
        shape = self.cycles.inputs[candidate.plan.consumer][0].shape
        guesses = sum(each.purpose is Purpose.TUNING for each in candidate.plan.choices)
        own = (candidate.reach.bit_count() + 1) / (self._promise(candidate).bit_count() + 1)
        calls = sum(1 for _ in candidate.plan.walk())
        return _SHAPE_WORTH.get(shape, 1) * (1 + 2 * own) / (10 + guesses + calls + 0.5 * shape)


def is_essential(step: Call) -> bool:
    """A limit or an error handler prevents false findings, though it adds no coverage."""
    function = step.function
    handles = (callbacks.is_handler_that_may_jump(n, function.comment) for n in function.parameters)
    return function.words in names.LIMITS or any(handles)


def _is_setting(function: Function, own: set[str], is_context: bool) -> bool:
    rest = [each for each in function.parameters if each is not receiver(function)]
    stubs = [each for each in rest if each.type.is_callback]
    if not rest or is_releaser(function) or function.result.record:
        return False
    if function.words in names.LIMITS and function.words not in names.LOOKS_UP:
        return bool(own) and all(each.type.kind is Kind.INTEGER for each in rest)
    is_opaque = (n in stubs or n.type.inner.kind in (Kind.VOID, Kind.JUMP_BUFFER) for n in rest)
    if stubs and all(is_opaque) and not any(map(callbacks.is_reader, stubs)):
        if any(callbacks.is_handler_that_may_jump(each, function.comment) for each in stubs):
            return True
        is_event = all(callbacks.is_harmless(each, own) for each in stubs)
        returns = any(each.type.referent.inner.kind is not Kind.VOID for each in stubs)
        return is_context and is_event and not returns and function.words not in names.WRITES
    is_mode = (n.type.kind in (Kind.ENUM, Kind.BOOL) or n.usage.masks for n in rest)
    is_safe = function.words in names.CONFIGURES and function.words not in names.UNSAFE
    return is_context and is_safe and all(is_mode)


def _optional(plan: Plan, calls: Sequence[Call]) -> Call:
    step = nest(calls)
    step.step = plan.choice(Purpose.STEP, 2)
    return step


def _edits(function: Function) -> bool:
    return function.words in names.EDITS or function.words in names.INITIALISES


def _has_end(function: Function) -> bool:
    return any(each.name in names.FINISHED for each in function.result.enumerators)


def _simplicity(function: Function) -> float:
    return 1 / (4 + len(function.parameters))


def _union(functions: Sequence[Function]) -> int:
    reach = 0
    for each in functions:
        reach |= each.behaviour.reach
    return reach


def _most_diverse(
    items: Sequence[Item], reach: Callable[[Item], int], worth: Callable[[Item], float], most: int
) -> list[Item]:
    """Takes the item that reaches most, counting code less the more of those taken reach it."""
    waiting = [(each, reach(each), worth(each)) for each in items if reach(each)]
    layers = [0] * (len(_REPEAT_WORTH) - 1)
    chosen: list[Item] = []

    def value(entry: tuple[Item, int, float]) -> float:
        _, left, factor = entry
        total = 0.0
        for layer, share in zip([*layers, 0], _REPEAT_WORTH, strict=True):
            total += share * (left & ~layer).bit_count()
            left &= layer
        return total * factor

    while waiting and len(chosen) < most:
        item, carried, _ = waiting.pop(max(range(len(waiting)), key=lambda n: value(waiting[n])))
        chosen.append(item)
        for depth, layer in enumerate(layers):
            layers[depth], carried = layer | carried, layer & carried
    return chosen
