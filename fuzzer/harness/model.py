"""A library's public interface, as its headers declare it and as its code uses it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, Flag, auto
from pathlib import Path
from typing import NamedTuple


class Kind(Enum):
    VOID = auto()
    BOOL = auto()
    BYTE = auto()
    INTEGER = auto()
    FLOAT = auto()
    ENUM = auto()
    RECORD = auto()
    POINTER = auto()
    REFERENCE = auto()
    FUNCTION = auto()
    OTHER = auto()
    # The standard libraries' own types.
    FILE = auto()
    JUMP_BUFFER = auto()
    STRING = auto()
    VECTOR = auto()
    VIEW = auto()
    """A `string_view` or a `span`."""
    PATH = auto()
    INPUT_STREAM = auto()
    OUTPUT_STREAM = auto()
    HOLDER = auto()
    """A smart pointer or an `optional`."""


SCALARS = (Kind.BOOL, Kind.BYTE, Kind.INTEGER, Kind.FLOAT, Kind.ENUM)


class Constant(NamedTuple):
    name: str
    value: int


@dataclass(frozen=True)
class Type:
    kind: Kind
    spelling: str
    is_const: bool = False
    size: int = 0
    is_signed: bool = True
    target: Type | None = None
    """What it points to or holds, or a function type's result."""
    record: str = ""
    """A key of `Api.records`."""
    is_array: bool = False
    """Whether the pointer is declared as an array."""
    length: int = 0
    enumerators: tuple[Constant, ...] = ()
    parameters: tuple[Parameter, ...] = ()

    @property
    def inner(self) -> Type:
        return self.target or NOTHING

    @property
    def referent(self) -> Type:
        """The object itself, whether it is passed by pointer, by reference or by value."""
        return self.inner if self.kind in (Kind.POINTER, Kind.REFERENCE) else self

    @property
    def is_bytes(self) -> bool:
        return self.kind is Kind.POINTER and self.inner.kind in (Kind.BYTE, Kind.VOID)

    @property
    def is_callback(self) -> bool:
        return self.referent.kind is Kind.FUNCTION

    @property
    def mutable(self) -> str:
        """Its spelling for a variable."""
        if self.kind is Kind.POINTER and "*" in self.spelling:
            return self.spelling[: self.spelling.rindex("*") + 1]
        return self.spelling.removeprefix("const ")


NOTHING = Type(Kind.OTHER, "")


class Use(Flag):
    """What a function does with an argument, itself or through others."""

    NONE = 0
    READ = auto()
    WRITTEN = auto()
    CHANGED = auto()
    """Something that it leads to is written."""
    FREED = auto()
    TESTED_FOR_NULL = auto()
    ASSERTED = auto()
    """The program ends if it is null."""
    ARRAY = auto()
    STRING = auto()
    INDEX = auto()
    """It indexes memory, or is the length of a copy."""
    ORDERED = auto()
    """It is compared for less or greater."""
    PATH = auto()
    DESCRIPTOR = auto()
    PRINTED_TO = auto()
    COMMAND = auto()
    """It is a format, a shell command, or the name of something to load or remove."""
    FATAL = auto()
    """It is called where the caller cannot go on."""


@dataclass
class Usage:
    uses: Use = Use.NONE
    masks: set[tuple[int, int]] = field(default_factory=set)
    """Each mask with which it is tested, and the debug node of that test."""
    constants: set[int] = field(default_factory=set)
    """The values with which it is compared for equality."""


@dataclass(eq=False)
class Parameter:
    name: str
    type: Type
    has_default: bool = False
    usage: Usage = field(default_factory=Usage)
    flags: list[Constant] = field(default_factory=list)
    """The public constants that the library's source names where it tests a bit of it."""

    def is_used(self, uses: Use) -> bool:
        return bool(self.usage.uses & uses)

    @property
    def may_be_null(self) -> bool:
        return self.is_used(Use.TESTED_FOR_NULL) and not self.is_used(Use.ASSERTED)


@dataclass
class Behaviour:
    reach: int = 0
    """A bit for each decision in the code that it may run."""
    results: set[int] = field(default_factory=set)
    """The constants that it returns."""
    failure: int | None = None
    """The one of those that most likely means failure."""
    computes_result: bool = False
    """Whether it also returns other values."""
    lends_result: bool = False
    """Whether it only returns pointers that it has read from somewhere."""
    throws: bool = False
    may_jump: bool = True
    """Whether it may get to a `longjmp`, or to a callback."""


class Form(Enum):
    FUNCTION = auto()
    METHOD = auto()
    """Its first parameter is `this`."""
    CONSTRUCTOR = auto()


@dataclass(eq=False)
class Function:
    name: str
    """With its namespaces and classes."""
    symbol: str
    result: Type
    parameters: list[Parameter]
    form: Form = Form.FUNCTION
    comment: str = ""
    header: Path = Path()
    inline_lines: int = 0
    """The length of its definition, if a header has one."""
    obstacle: str = ""
    """Why no harness can call it."""
    words: tuple[str, ...] = ()
    """Of its own name, without the library's prefix."""
    behaviour: Behaviour = field(default_factory=Behaviour)

    @property
    def own_name(self) -> str:
        return self.name.rpartition("::")[2]

    @property
    def weight(self) -> int:
        return self.behaviour.reach.bit_count()


@dataclass(eq=False)
class Record:
    name: str
    is_complete: bool = False
    is_class: bool = False
    """Whether constructors and a destructor look after it."""
    has_default_constructor: bool = False
    has_destructor: bool = True
    """Whether a user may destroy one."""
    fields: list[Parameter] = field(default_factory=list)
    bases: list[str] = field(default_factory=list)


@dataclass
class Api:
    is_cxx: bool
    functions: list[Function] = field(default_factory=list)
    records: dict[str, Record] = field(default_factory=dict)
    constants: list[Sequence[Constant]] = field(default_factory=list)
    """Each enum, and each run of macros."""
    strings: list[str] = field(default_factory=list)
    """The macros that are string literals."""

    @property
    def callable(self) -> list[Function]:
        return [each for each in self.functions if not each.obstacle]

    def constructors(self, record: str) -> list[Function]:
        made = (each for each in self.functions if each.result.record == record)
        return [each for each in made if each.form is Form.CONSTRUCTOR and not each.obstacle]

    def lineage(self, record: str) -> Iterator[str]:
        """The record, and then its bases."""
        yield record
        for base in self.records[record].bases:
            yield from self.lineage(base)


class UnsupportedError(Exception):
    """A function cannot be called safely. The message completes a sentence that starts "it"."""
