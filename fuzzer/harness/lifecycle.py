"""Which functions make, use and release the objects of each type."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from pyfuzz.harness import names
from pyfuzz.harness.inputs import Shape, find_inputs
from pyfuzz.harness.model import Api, Form, Function, Kind, Parameter, Type, Use
from pyfuzz.harness.ranking import most_diverse, simplicity

_MAX_RELEASERS, _MAX_READERS = 3, 48


def receiver(function: Function) -> Parameter | None:
    """The first of its parameters that is one of the library's objects."""
    return next((each for each in function.parameters if each.type.referent.record), None)


def pointed_record(pointer: Type) -> str:
    """The record that a result or an out-parameter's value gives access to."""
    return pointer.inner.record if pointer.kind in (Kind.POINTER, Kind.HOLDER) else ""


def _is_optional_status(parameter: Parameter) -> bool:
    return parameter.type.inner.kind in (Kind.INTEGER, Kind.ENUM) and parameter.may_be_null


def is_releaser(function: Function) -> bool:
    words = function.words
    has_verb = words in names.DESTROYS or (words in names.CLEANS and words not in names.DRIVES)
    has_verb |= words[-1:] in names.DROPS
    kinds = {n.type.referent.kind for n in function.parameters if not _is_optional_status(n)}
    pointers = kinds.isdisjoint({Kind.INTEGER, Kind.FUNCTION}) and "set" not in words
    if function.form is Form.METHOD and function.parameters[0].type.inner.is_const:
        return False
    is_final = "finalize" in words and function.form is Form.FUNCTION
    return (has_verb or is_final) and pointers and function.result.kind is not Kind.POINTER


class Lifecycles:
    def __init__(self, api: Api) -> None:
        self.api = api
        self.inputs = {each: find_inputs(each, api) for each in api.callable}
        self._users: dict[str, list[Function]] = defaultdict(list)
        self._makers: dict[str, list[Function]] = defaultdict(list)
        self._const_takers: dict[str, list[Function]] = defaultdict(list)
        self._readers: dict[str, list[Function]] = {}
        self._releasers = [each for each in api.callable if is_releaser(each)]
        for function in api.callable:
            if (object_ := receiver(function)) and function.form is not Form.CONSTRUCTOR:
                self._users[object_.type.referent.record].append(function)
            for held in (each.type.referent for each in function.parameters):
                if held.record and held.is_const and function.form is Form.FUNCTION:
                    self._const_takers[held.record].append(function)
            for record in self.made_by(function):
                self._makers[record].append(function)

    def users(self, record: str) -> list[Function]:
        return [each for base in self.api.lineage(record) for each in self._users[base]]

    def readers(self, record: str) -> list[Function]:
        """Those that leave the object as it is, the most promising first."""
        if record not in self._readers:
            takers = (n for base in self.api.lineage(record) for n in self._const_takers[base])
            found = [
                n for n in dict.fromkeys([*self.users(record), *takers]) if self._reads(n, record)
            ]
            self._readers[record] = most_diverse(
                found, lambda each: each.behaviour.reach, simplicity, _MAX_READERS
            )
        return self._readers[record]

    def takes_document(self, function: Function) -> bool:
        """A pointer that may be written to is taken for an output here."""
        inputs = (n for n in self.inputs[function] if n.shape is not Shape.LABEL)
        types = (function.parameters[each.place].type for each in inputs)
        return any(each.inner.is_const or not each.is_bytes for each in types)

    def is_parsed(self, record: str) -> bool:
        """Whether such an object is the result of a document. An empty one may break the rules."""
        return record in self._parsed

    def is_foreign(self, user: Function, consumer: Function) -> bool:
        """Some types have two sets of functions, as for reading and writing, told by a prefix."""
        records = (each.type.referent.record for each in user.parameters)
        prefixes = {
            each.words[0]
            for record in records
            for each in self._makers.get(record, ())
            if each.words
        }
        prefixes -= names.CREATES.words
        first = {*user.words[:1], *consumer.words[:1]}
        return len(first) == 2 and first <= prefixes

    def is_lent(self, record: str) -> bool:
        """Whether functions hand out pointers to such objects, as parts of others."""
        return record in self._lent

    def is_allocated(self, record: str) -> bool:
        """Whether such objects belong on the library's heap, and never on a caller's stack."""
        made = (each.result for each in self._makers[record])
        if not (self.is_lent(record) or any(each.kind is Kind.POINTER for each in made)):
            return False
        cleaners = (n for n in self._releasers if _releases(n, record) and n.words in names.CLEANS)
        return not any(cleaners)

    @cached_property
    def _lent(self) -> set[str]:
        lenders = (each for each in self.api.callable if each.words not in names.CREATES)
        return {pointed_record(each.result) for each in lenders if not each.result.inner.is_const}

    @cached_property
    def setup(self) -> Function | None:
        """What initialises the library as a whole."""
        fitting = [
            each
            for each in self.api.callable
            if not each.parameters and each.form is Form.FUNCTION and not each.result.target
            if each.words in names.INITIALISES and each.words not in names.CLEANS
            if not each.result.record and set(each.words).isdisjoint({"default", "defaults"})
        ]
        return min(fitting, key=lambda each: (len(each.words), -each.weight), default=None)

    @cached_property
    def _parsed(self) -> set[str]:
        return {
            record
            for function, inputs in self.inputs.items()
            if inputs and inputs[0].shape <= Shape.CONTAINER and function.words in names.DRIVES
            for each in (function.result, *(n.type for n in function.parameters))
            if (record := each.inner.record) and not each.inner.is_const
        }

    def _reads(self, function: Function, record: str) -> bool:
        lineage, words = set(self.api.lineage(record)), function.words
        own = next(each for each in function.parameters if each.type.referent.record in lineage)
        takes_it = own.is_used(Use.FREED) or is_releaser(function) or words in names.DESTROYS
        is_unfit = words in names.EDITS or words in names.INITIALISES or words in names.CLEANS
        has_text = any(each.shape <= Shape.TEXT for each in self.inputs[function])
        is_query = words in names.LOOKS_UP or words in names.MATCHES
        is_unfit |= (
            has_text and own.is_used(Use.CHANGED) and not (is_query or own.type.referent.is_const)
        )
        is_unfit |= words in names.CREATES and words not in names.COPIES
        if takes_it or is_unfit or any(n.shape is Shape.PATH for n in self.inputs[function]):
            return False
        is_harmless = words not in names.DRIVES and (
            words in names.INSPECTS or not own.is_used(Use.CHANGED)
        )
        return own.type.referent.is_const or is_harmless

    def makers(self, record: str, user: Function) -> list[Function]:
        """Those that make an empty one, the best for `user` first."""
        own = set(names.split_words(self.api.records[record].name))

        def rank(maker: Function) -> tuple[object, ...]:
            words = set(maker.words) - own - names.CREATES.words - names.INITIALISES.words
            is_opposite = names.are_opposite(words, user.words)
            needed = sum(not each.has_default for each in maker.parameters)
            return (
                is_opposite,
                not self.is_plain(maker),
                len(words - set(user.words)),
                needed,
                len(maker.name),
            )

        fitting = [each for each in self._makers[record] if each is not user]
        return sorted(fitting, key=rank)

    def is_plain(self, maker: Function) -> bool:
        """Whether it can do without a document."""
        return all(
            each.shape in (Shape.LABEL, Shape.PATH, Shape.CALLBACK)
            or maker.parameters[each.place].may_be_null
            for each in self.inputs[maker]
        )

    def initialiser(self, record: str, user: Function) -> Function | None:
        """Several that each name a variant of the record fill it in, and are not needed first."""
        own = set(names.split_words(self.api.records[record].name)) | names.INITIALISES.words
        fitting = [
            each
            for each in self._users[record]
            if each.words in names.INITIALISES and not is_releaser(each) and each is not user
            if self.is_plain(each) and _fills(receiver(each))
        ]
        exact = [each for each in fitting if set(each.words) <= own]
        chosen = exact or fitting * (len(fitting) == 1)
        return min(chosen, key=lambda each: len(each.parameters), default=None)

    def releasers(self, held: Type, maker: Function) -> Sequence[Function]:
        """For an object, or a block of plain data. The likeliest is first."""
        if held.record:
            own = set(names.split_words(self.api.records[held.record].name))
            fitting = [each for each in self._releasers if _releases(each, held.record)]
        else:
            own, fitting = set(), [each for each in self._releasers if _frees_block(each, held)]

        def rank(releaser: Function) -> tuple[object, ...]:
            words = set(releaser.words) - names.DESTROYS.words - names.CLEANS.words
            strange = words - own - set(maker.words)
            return len(strange), releaser.words not in names.DESTROYS, len(releaser.parameters)

        return sorted(fitting, key=rank)[:_MAX_RELEASERS]

    def made_by(self, function: Function) -> set[str]:
        if function.form is Form.CONSTRUCTOR:
            made = {function.result.record}
        elif function.words in names.CREATES and not is_releaser(function):
            outputs = [each.type.inner for each in function.parameters if each.type.target]
            made = {function.result.record, *map(pointed_record, [function.result, *outputs])}
        else:
            return set()
        needed = {each.type.referent.record for each in function.parameters}
        is_document = any(each.shape <= Shape.CONTAINER for each in self.inputs[function])
        return set() if is_document else made - needed - {""}


def _fills(parameter: Parameter | None) -> bool:
    return bool(parameter and parameter.type.target and not parameter.type.inner.is_const)


def released_record(parameter: Parameter) -> str:
    held = parameter.type.referent
    return held.record or pointed_record(held)


def _releases(releaser: Function, record: str) -> bool:
    """Its other parameters are the object's owners before it, or optional pointers after it."""
    records = list(map(released_record, releaser.parameters))
    is_part = releaser.form is Form.METHOD and not set(releaser.words) <= names.DESTROYS.words
    if record not in records or is_part:
        return False
    place = records.index(record)
    later = releaser.parameters[place + 1 :]
    is_optional = (
        each.type.inner.kind is Kind.POINTER or _is_optional_status(each) for each in later
    )
    return all(records[:place]) and all(is_optional)


def _frees_block(releaser: Function, held: Type) -> bool:
    if not releaser.parameters or releaser.words not in names.DESTROYS:
        return False
    *owners, block = releaser.parameters
    fits = block.type.kind is Kind.POINTER and block.type.inner.kind in (Kind.VOID, held.kind)
    is_real = block.is_used(Use.FREED) or not block.is_used(Use.READ)
    return fits and is_real and all(each.type.referent.record for each in owners)
