"""Planning candidates: a function that consumes the input, and the calls that it needs."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from pyfuzz.harness import names
from pyfuzz.harness.calls import CallBuilder, Role
from pyfuzz.harness.inputs import Shape
from pyfuzz.harness.lifecycle import Lifecycles, is_releaser, receiver
from pyfuzz.harness.model import Api, Function, Kind, UnsupportedError, Use
from pyfuzz.harness.plan import Call, Object, Plan, Purpose, nest
from pyfuzz.harness.ranking import joint_reach, most_diverse, simplicity
from pyfuzz.harness.steps import Steps

_MAX_CANDIDATES, _MAX_DRIVERS, _MAKER_VARIANTS = 20, 3, 2
_FEEDER_RATIO = 3
"""A consumer only stores its input if another function has so many times its code."""
_SLIGHT_RATIO = 20
"""A function with so many times less code than the consumer does none of its work."""
_LEAST_SIZES = ("0", "1", "2", "4", "8", "16", "32", "64")
_SHAPE_WORTH = {Shape.PATH: 0.4, Shape.DESCRIPTOR: 0.5, Shape.FILE: 0.7, Shape.LABEL: 0.1}
_PLAIN_WORTH = 0.3
"""Of a consumer whose name says nothing of input, of a second-best maker, and of a namesake."""
_DOUBTFUL_WORTH = 0.2
"""Of a consumer that sounds as if it builds or writes a document, and does not read one."""


@dataclass
class Candidate:
    plan: Plan
    makers: list[Call]
    consumer: Call
    contexts: list[Object]
    """The objects that were made for the consumer."""
    shape: Shape
    variant: int
    driver: Call | None = None
    """The call that does the work, if the consumer only starts it."""

    @property
    def main(self) -> list[Call]:
        return [self.consumer, *filter(None, [self.driver])]

    @property
    def reach(self) -> int:
        return joint_reach(each.function for each in self.main)

    @property
    def whole_reach(self) -> int:
        return joint_reach(call.function for call, _ in self.plan.walk())


class Planner:
    def __init__(self, api: Api) -> None:
        self.cycles = Lifecycles(api)
        self.obstacles: dict[Function, str] = {}

    def candidates(self) -> list[Candidate]:
        """Those that together promise the most code, with their optional steps turned off."""
        found: list[Candidate] = []
        for function, inputs in self.cycles.inputs.items():
            if inputs and self._is_consumer(function):
                try:
                    found += self._variants(function)
                except UnsupportedError as error:
                    self.obstacles[function] = str(error)
        worth, namesakes = {}, Counter[frozenset[str]]()
        for each in sorted(found, key=self._worth, reverse=True):  # `parse_v2` adds little.
            words = frozenset(n for call in each.main for n in call.function.words if n[1:])
            worth[each.plan] = self._worth(each) * _PLAIN_WORTH ** namesakes[words]
            namesakes[words] += 1
        chosen = most_diverse(found, self._promise, lambda n: worth[n.plan], _MAX_CANDIDATES)
        for candidate in chosen:
            self._add_steps(candidate)
        return chosen

    def _is_consumer(self, function: Function) -> bool:
        """A writer's file is its output, and a context's string is a setting, like an encoding."""
        shape, made = self.cycles.inputs[function][0].shape, function.result.inner.record
        if is_releaser(function) or (shape >= Shape.FILE and function.words in names.WRITES):
            return False
        if (own := receiver(function)) and "put" in function.words:
            return False
        if own and function.words in names.WRITES:  # That would need another set-up.
            return not self._is_read_into(own.type.referent.record)
        is_maker = shape in (Shape.TEXT, Shape.LABEL) and function.words in names.CREATES
        return not (is_maker and made and self._is_read_into(made))

    def _is_read_into(self, record: str) -> bool:
        users = (each for each in self.cycles.users(record) if each.words in names.READS)
        return any(map(self.cycles.takes_document, users))

    def _variants(self, consumer: Function) -> Iterator[Candidate]:
        plain, seen = self._candidate(consumer), set()
        drivers: list[Function | None] = [*self._drivers(plain)]
        for variant in range(_MAKER_VARIANTS):
            for driver in [None, *drivers]:
                with suppress(UnsupportedError):
                    made = self._candidate(consumer, driver, variant)
                    makers = [each.function for each in made.makers]
                    user = driver or consumer
                    is_fit = not any(names.are_opposite(n.words, consumer.words) for n in makers)
                    if is_fit and len(makers) == len(plain.makers) and (user, *makers) not in seen:
                        seen.add((user, *makers))
                        yield made

    def _candidate(
        self, consumer: Function, driver: Function | None = None, variant: int = 0
    ) -> Candidate:
        plan = Plan(consumer)
        plan.setup = self.cycles.setup
        builder = CallBuilder(plan, self.cycles, consumer, Role.CONSUMER)
        builder.objects.variant = variant
        *makers, call = builder.build()
        plan.least_size = plan.either(call, Purpose.LEAST_SIZE, _LEAST_SIZES)
        plan.calls.append(nest([*makers, call]))
        made = {each for maker in makers for each in maker.products}
        contexts = [each for each in builder.objects.used if each in made]
        candidate = Candidate(
            plan, makers, call, contexts, self.cycles.inputs[consumer][0].shape, variant
        )
        if driver:
            self._drive(candidate, driver)
        return candidate

    def _drivers(self, candidate: Candidate) -> list[Function]:
        consumer = candidate.plan.consumer
        released = {each[0] for n, _ in candidate.plan.walk() for each in n.releasers.values()}
        found = [
            each
            for object_ in (*candidate.contexts, *candidate.consumer.products)
            for each in self.cycles.users(object_.record)
            if each not in released and self._may_drive(each, consumer)
            if object_ not in candidate.contexts or not self.cycles.takes_document(each)
            if self._is_feeder(consumer, each)
            or each.words in names.FINISHES
            or (object_ in candidate.consumer.products and each.words in names.DRIVES)
        ]

        def added(driver: Function) -> int:
            """Where all code may reach all other code, a driver seems to add none."""
            return driver.behaviour.reach & ~consumer.behaviour.reach or 1

        return most_diverse(found, added, simplicity, _MAX_DRIVERS)

    def _may_drive(self, function: Function, consumer: Function) -> bool:
        """A compiled pattern may be run on a second text, but a parser gets no second document."""
        words, object_ = function.words, receiver(function)
        is_unchanged = bool(object_ and object_.type.referent.is_const)
        if any(words in each for each in (names.DESTROYS, names.EDITS, names.CREATES)):
            return False
        if self.cycles.is_foreign(function, consumer):
            return False
        if self.cycles.takes_document(function):
            return words in names.MATCHES or (is_unchanged and self._is_feeder(consumer, function))
        is_work = words in names.DRIVES or words not in names.INSPECTS
        is_slight = (
            function.weight * _SLIGHT_RATIO < consumer.weight and words not in names.FINISHES
        )
        return is_work and not (is_slight or names.are_opposite(words, consumer.words))

    def _is_feeder(self, consumer: Function, driver: Function) -> bool:
        is_document = self.cycles.inputs[consumer][0].shape not in (Shape.TEXT, Shape.LABEL)
        return (
            is_document or consumer.words in names.FEEDS
        ) and driver.weight > _FEEDER_RATIO * consumer.weight

    def _drive(self, candidate: Candidate, driver: Function) -> None:
        plan, scope = candidate.plan, [*candidate.contexts, *candidate.consumer.products]
        has_end = any(each.name in names.FINISHED for each in driver.result.enumerators)
        is_pull = driver.words in names.PULLS or has_end
        is_pull &= not self.cycles.takes_document(driver)
        has_output = any(
            n.is_used(Use.WRITTEN) for n in driver.parameters if n is not receiver(driver)
        )
        calls = CallBuilder(plan, self.cycles, driver, Role.FOLLOWER, scope).build(is_pull)
        call = calls[-1]
        is_pull |= call.goes_on != "1"
        call.guard = self._guard(plan, driver, scope) if is_pull else None
        can_end = bool(call.success or call.guard) or call.goes_on != "1"
        if can_end and (is_pull or (has_output and call.products)):
            call.repeats, call.repeating = plan.choice(Purpose.TUNING, 2), int(not is_pull)
            call.choices.append(call.repeats)
        candidate.consumer.body.append(nest(calls))
        candidate.contexts += [each for maker in calls[:-1] for each in maker.products]
        candidate.driver, plan.name = call, driver.name

    def _guard(
        self, plan: Plan, driver: Function, scope: list[Object]
    ) -> tuple[str, Function] | None:
        """A pull parser may have a function such as `done` or `has_next`."""
        parser = receiver(driver)
        for each in self.cycles.users(parser.type.referent.record) if parser else ():
            is_test = len(each.parameters) == 1 and each.result.kind in (Kind.BOOL, Kind.INTEGER)
            is_test &= not any(n.is_used(Use.CHANGED | Use.FREED) for n in each.parameters)
            is_done, has_more = each.words in names.IS_DONE, each.words in names.HAS_MORE
            has_more &= "next" not in each.words or "has" in each.words
            if (
                is_test
                and each is not driver
                and (is_done or has_more)
                and each.words not in names.FAILURE
            ):
                text = CallBuilder(plan, self.cycles, each, Role.FOLLOWER, scope).build()[-1].text
                return "!" * is_done + text, each
        return None

    def _add_steps(self, candidate: Candidate) -> None:
        """A context is worth reading only once the work is done, and a result at once."""
        plan, last = candidate.plan, candidate.main[-1]
        steps, contexts = Steps(plan, self.cycles), candidate.contexts
        outers = dict(plan.walk())
        for call, outer in outers.items():
            if call not in candidate.main and call.products:
                scope = [each for made in (*outer, call) for each in made.products]
                call.body[:0] = steps.settings(scope, is_context=scope[-1] in contexts)
        plan.calls[:0] = steps.settings([])
        for call in reversed(candidate.main):
            scope = [each for made in (*outers[call], call) for each in made.products]
            is_stream = call is not last or (
                call is candidate.consumer and "open" in call.function.words
            )
            for object_ in call.products:
                home = last if is_stream else call
                home.body[:0] = steps.readers(object_, scope, is_context=is_stream)
        if candidate.driver and (made := candidate.consumer.products):
            candidate.consumer.body[:0] = steps.settings([*contexts, *made], is_context=True)
        for object_ in contexts:
            last.body += steps.readers(object_, contexts, is_context=True)

    def _promise(self, candidate: Candidate) -> int:
        products = (each for call in candidate.main for each in call.products)
        readers = (n for each in products for n in self.cycles.readers(each.record)[:1])
        return joint_reach([*(each.function for each in candidate.main), *readers])

    def _worth(self, candidate: Candidate) -> float:
        plan, shape, words = candidate.plan, candidate.shape, candidate.plan.consumer.words
        own_share = (candidate.reach.bit_count() + 1) / (self._promise(candidate).bit_count() + 1)
        guesses = sum(each.purpose is Purpose.TUNING for each in plan.choices)
        is_vague = words in names.EDITS or words in names.WRITES or words in names.CREATES
        is_vague |= candidate.driver is not None and words not in names.DRIVES
        worth = _DOUBTFUL_WORTH if is_vague and words not in names.FEEDS else 1
        worth *= 1 if words in names.DRIVES or words in names.FEEDS else _PLAIN_WORTH
        worth *= _PLAIN_WORTH**candidate.variant
        worth *= _SHAPE_WORTH.get(shape, 1) * (1 + 2 * own_share)
        worth /= 1 + len(plan.consumer.name) / 1000  # Of two namesakes, the shorter is the usual.
        return worth / (10 + guesses + sum(1 for _ in plan.walk()) + shape / 2)
