"""Which functions make, use and release the objects of each type."""

from collections import defaultdict
from collections.abc import Sequence

from pyfuzz.harness import names
from pyfuzz.harness.inputs import Shape, find_inputs
from pyfuzz.harness.model import Api, Form, Function, Kind, Parameter, Type, Use

_MAX_RELEASERS = 3


def receiver(function: Function) -> Parameter | None:
    """The first of its parameters that is one of the library's objects."""
    return next((each for each in function.parameters if each.type.referent.record), None)


def pointed_record(pointer: Type) -> str:
    """The record that a result or an out-parameter's value gives access to."""
    return pointer.inner.record if pointer.kind in (Kind.POINTER, Kind.HOLDER) else ""


def is_releaser(function: Function) -> bool:
    words = function.words
    has_verb = words in names.DESTROYS or (words in names.CLEANS and words not in names.DRIVES)
    pointers = all(each.type.referent.kind is not Kind.INTEGER for each in function.parameters)
    is_final = "finalize" in words and function.form is Form.FUNCTION
    return (has_verb or is_final) and pointers and function.result.kind is not Kind.POINTER


class Lifecycles:
    def __init__(self, api: Api) -> None:
        self._api = api
        self.inputs = {each: find_inputs(each, api) for each in api.callable}
        self._users: dict[str, list[Function]] = defaultdict(list)
        self._makers: dict[str, list[Function]] = defaultdict(list)
        self._releasers = [each for each in api.callable if is_releaser(each)]
        for function in api.callable:
            if (object_ := receiver(function)) and function.form is not Form.CONSTRUCTOR:
                self._users[object_.type.referent.record].append(function)
            for record in self._made_by(function):
                self._makers[record].append(function)

    def users(self, record: str) -> list[Function]:
        return [each for base in self._api.lineage(record) for each in self._users[base]]

    def is_class(self, record: str) -> bool:
        return self._api.records[record].is_class

    def makers(self, record: str, user: Function) -> list[Function]:
        """Those that make an empty one, the best for `user` first."""
        own = set(names.split_words(self._api.records[record].name))

        def rank(maker: Function) -> tuple[object, ...]:
            words = set(maker.words) - own - names.CREATES.words - names.INITIALISES.words
            is_opposite = words in names.WRITES and user.words not in names.WRITES
            needed = sum(not each.has_default for each in maker.parameters)
            return is_opposite, not self.is_plain(maker), len(words - set(user.words)), needed

        fitting = [each for each in self._makers[record] if each is not user]
        return sorted(fitting, key=rank)

    def is_plain(self, maker: Function) -> bool:
        """Whether it can do without a document."""
        shapes = (each.shape for each in self.inputs[maker])
        return all(each in (Shape.LABEL, Shape.PATH, Shape.CALLBACK) for each in shapes)

    def initialiser(self, record: str, user: Function) -> Function | None:
        """Several that each name a variant of the record fill it in, and are not needed first."""
        own = set(names.split_words(self._api.records[record].name)) | names.INITIALISES.words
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
            own = set(names.split_words(self._api.records[held.record].name))
            fitting = [each for each in self._releasers if _releases(each, held.record)]
        else:
            own, fitting = set(), [each for each in self._releasers if _frees_block(each, held)]

        def rank(releaser: Function) -> tuple[object, ...]:
            words = set(releaser.words) - names.DESTROYS.words - names.CLEANS.words
            strange = words - own - set(maker.words)
            return len(strange), releaser.words not in names.DESTROYS, len(releaser.parameters)

        return sorted(fitting, key=rank)[:_MAX_RELEASERS]

    def _made_by(self, function: Function) -> set[str]:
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
    if record not in records:
        return False
    place = records.index(record)
    is_optional = (
        each.type.inner.kind is Kind.POINTER for each in releaser.parameters[place + 1 :]
    )
    return all(records[:place]) and all(is_optional)


def _frees_block(releaser: Function, held: Type) -> bool:
    if not releaser.parameters or releaser.words not in names.DESTROYS:
        return False
    *owners, block = releaser.parameters
    fits = block.type.kind is Kind.POINTER and block.type.inner.kind in (Kind.VOID, held.kind)
    is_real = block.is_used(Use.FREED) or not block.is_used(Use.READ)
    return fits and is_real and all(each.type.referent.record for each in owners)
