"""A harness before it is text: a tree of calls, with the choices that a trial has yet to make.

Its pieces of code hold placeholders for variables' names, for the input's options, and for
alternatives. The trial program has all the alternatives, and the harness only those that won.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from itertools import count, pairwise
from typing import NamedTuple

from pyfuzz.harness.model import Form, Function


class Purpose(Enum):
    """What decides a choice. Its first alternative is the likeliest."""

    OWNERSHIP = "the fewest leaks and bad frees"
    ARGUMENT = "the next alternative, if the call is misused"
    TUNING = "the same, or clearly more coverage"
    STATUS = "the same, or a success for good inputs alone"
    LEAST_SIZE = "an assertion that the shortest input breaks"
    STEP = "whether an optional call is sound, and adds coverage"


GUESSED_ROOM, MAX_SIZE_FOR_GUESSED_ROOM = 1 << 24, 1024
"""The bytes of an output buffer whose size a function is not told, and then of the input."""
OFF, ON = 0, 1
"""The alternatives of a `STEP`."""


@dataclass(eq=False)
class Choice:
    number: int
    purpose: Purpose
    count: int
    picked: int = 0


class Local(NamedTuple):
    """A declaration, which is written only if something uses its name."""

    name: str
    text: str
    release: str = ""


class Object(NamedTuple):
    """An instance of one of the library's types that the harness has at hand."""

    record: str
    pointer: str
    is_const: bool = False

    @property
    def value(self) -> str:
        return self.pointer[1:] if self.pointer.startswith("&") else f"*{self.pointer}"

    def member(self, name: str) -> str:
        value = self.value
        return f"{value[1:]}->{name}" if value.startswith("*") else f"{value}.{name}"


@dataclass(eq=False)
class Call:
    function: Function
    text: str = ""
    locals: list[Local] = field(default_factory=list)
    result: Local | None = None
    """Its text is the variable's type and name."""
    success: str = ""
    """The condition for the body."""
    body: list[Call] = field(default_factory=list)
    products: list[Object] = field(default_factory=list)
    on_success: list[str] = field(default_factory=list)
    always: list[str] = field(default_factory=list)
    """These two are the statements that release its products."""
    choices: list[Choice] = field(default_factory=list)
    releasers: dict[Choice, Sequence[Function | None]] = field(default_factory=dict)
    """The library's function in each alternative."""
    step: Choice | None = None
    """If it is optional."""
    is_setting: bool = False
    repeats: Choice | None = None
    repeating: int = 0
    """The alternative of `repeats` in which it is called until it is done."""
    goes_on: str = "1"
    guard: tuple[str, Function] | None = None
    """The condition that there is more to pull, and the function that tells it."""
    counter: tuple[str, str, Function] | None = None
    """For a call on each element: the index, its limit, and the function that gives the limit."""
    guesses_room: bool = False
    """Whether it gets an output buffer whose size it is not told."""
    may_leak: bool = False
    """Whether it fills a structure that has pointers, and for which there is no releaser."""
    is_guarded: bool = False
    """Whether it may leave by an exception."""

    @staticmethod
    def spelt(function: Function, arguments: Sequence[str]) -> str:
        callee = function.name
        if function.form is Form.METHOD:
            callee, arguments = Object("", arguments[0]).member(function.own_name), arguments[1:]
        return f"{callee}({', '.join(arguments)})"

    @property
    def is_on(self) -> bool:
        return self.step is None or self.step.picked == ON


class Plan:
    def __init__(self, consumer: Function) -> None:
        self.consumer = consumer
        """The function that gets the input."""
        self.name = consumer.name
        """Of the function that does the work, which may be a later one."""
        self.calls: list[Call] = []
        self.locals: list[Local] = []
        """They hold the input, and so outlive all that may refer to it."""
        self.shared: dict[str, str] = {}
        """The names of those that no call changes, by their declarations."""
        self.stubs: list[Local] = []
        self.setup: Function | None = None
        """What initialises the library, once."""
        self.jumps: Choice | None = None
        self.jumping = 0
        """The alternative of `jumps` in which error handlers leave by `longjmp`."""
        self.least_size = ""
        self.choices: list[Choice] = []
        self.alternatives: list[tuple[Choice, Sequence[str]]] = []
        self._serial = count()

    def variable(self, hint: str) -> str:
        return f"«{hint}#{next(self._serial)}»"

    def option(self) -> str:
        """A 32-bit number that the input may set, and that is otherwise 0."""
        return f"options[§{next(self._serial)}§]"

    def choice(self, purpose: Purpose, alternatives: int) -> Choice:
        self.choices.append(Choice(len(self.choices), purpose, alternatives))
        return self.choices[-1]

    def depending(self, choice: Choice, texts: Sequence[str]) -> str:
        """The texts are all expressions, or else all statements or empty."""
        self.alternatives.append((choice, texts))
        return f"⟨{len(self.alternatives) - 1}⟩"

    def either(self, call: Call, purpose: Purpose, texts: Sequence[str]) -> str:
        texts = list(dict.fromkeys(texts))
        if len(texts) == 1:
            return texts[0]
        call.choices.append(self.choice(purpose, len(texts)))
        return self.depending(call.choices[-1], texts)

    def walk(self, only_on: bool = False) -> Iterator[tuple[Call, tuple[Call, ...]]]:
        """Each call, with those that it stands in."""
        waiting: list[tuple[Call, tuple[Call, ...]]] = [(n, ()) for n in reversed(self.calls)]
        while waiting:
            call, outer = waiting.pop()
            if call.is_on or not only_on:
                yield call, outer
                waiting += [(each, (*outer, call)) for each in reversed(call.body)]

    def remove(self, calls: Collection[Call]) -> bool:
        """Take out the steps that hold these calls. False if the plan needs one of them."""
        for call, outer in list(self.walk()):
            if call in calls:
                chain = [*outer, call]
                steps = [place for place, each in enumerate(chain) if each.step]
                if not steps:
                    return False
                siblings = chain[steps[-1] - 1].body if steps[-1] else self.calls
                siblings[:] = [each for each in siblings if each is not chain[steps[-1]]]
        return True

    @property
    def functions(self) -> list[Function]:
        """Those that it calls, as its choices stand."""
        called = [self.consumer, self.setup]
        for call, _ in self.walk(only_on=True):
            called += [
                call.function,
                call.counter and call.counter[2],
                call.guard and call.guard[1],
            ]
            called += [each[choice.picked] for choice, each in call.releasers.items()]
        return list(dict.fromkeys(filter(None, called)))


def nest(calls: Sequence[Call]) -> Call:
    """Put each call into the body of the one before it."""
    for outer, inner in pairwise(calls):
        outer.body.append(inner)
    return calls[0]
