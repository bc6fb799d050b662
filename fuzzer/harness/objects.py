"""Getting the objects that one call needs: at hand, from a maker, or as variables."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from pyfuzz.harness import callbacks, names
from pyfuzz.harness.inputs import is_view
from pyfuzz.harness.lifecycle import Lifecycles, receiver
from pyfuzz.harness.model import Function, Kind, Parameter, Type, UnsupportedError
from pyfuzz.harness.plain_arguments import variable_hint
from pyfuzz.harness.plan import Call, Local, Object, Plan, Purpose
from pyfuzz.harness.releases import Releases
from pyfuzz.harness.spelling import moved

_MAX_MAKERS = 4

Make = Callable[[Function, Sequence[Object]], list[Call]]
"""Builds the calls for a maker, given the objects at hand."""


class Objects:
    def __init__(
        self, plan: Plan, call: Call, cycles: Lifecycles, scope: Sequence[Object], make: Make | None
    ) -> None:
        """Of two objects in `scope` with one type, the later is used."""
        self._plan, self._call, self._cycles, self._make = plan, call, cycles, make
        self._function, self._records = call.function, cycles.api.records
        self.scope = list(scope)
        self.earlier: list[Call] = []
        self.used: list[Object] = []
        self.variant = 0
        """Which of the makers of the first object to take."""
        self.is_initialiser = False
        """Whether the call's first object is the variable that it sets up."""

    @property
    def releases(self) -> Releases:
        return Releases(self._plan, self._call, self._cycles, self.scope)

    def argument(self, parameter: Parameter) -> str:
        wanted, held = parameter.type, parameter.type.referent
        is_first = parameter is self._function.parameters[0]
        is_optional = wanted.kind is Kind.POINTER and parameter.may_be_null and not is_first
        is_optional &= not self._cycles.is_parsed(held.record)
        if self.is_initialiser and parameter is receiver(self._function):
            found = self._variable(parameter, is_output=True)
        elif at_hand := self._at_hand(held):
            found = at_hand
        elif parameter.may_be_null and self._is_dispensable(parameter, is_first):
            return "NULL"
        else:
            try:
                found = self._new(parameter)
            except UnsupportedError:
                if not is_optional:
                    raise
                return "NULL"
        self.used.append(found)
        if wanted.kind is not Kind.POINTER:
            return moved(wanted, found.value)
        if is_optional and found not in (*self.scope, *self._call.products):
            return self._plan.either(self._call, Purpose.TUNING, ["NULL", found.pointer])
        return found.pointer

    def _at_hand(self, held: Type) -> Object | None:
        """One object serves for two parameters only if the call changes neither."""
        first = receiver(self._function)
        may_share = held.is_const and bool(first and first.type.referent.is_const)
        for each in reversed(self.scope):
            is_free = (may_share or each not in self.used) and (held.is_const or not each.is_const)
            if is_free and held.record in self._cycles.api.lineage(each.record):
                return each
        return None

    def _is_dispensable(self, parameter: Parameter, is_first: bool) -> bool:
        """Options and allocators have defaults. Only a way to set a limit is worth making one."""
        record = parameter.type.referent.record
        has_limits = any(names.sets_limit(each.words) for each in self._cycles.users(record))
        is_receiver = is_first and not self._cycles.made_by(self._function)
        return self._records[record].name in names.SETTINGS and not (has_limits or is_receiver)

    def _new(self, parameter: Parameter) -> Object:
        held = parameter.type.referent
        record = self._records[held.record]
        is_output = not held.is_const and parameter.type is not held
        if not is_output and self._cycles.is_parsed(held.record):
            raise UnsupportedError(f"needs a `{record.name}` that another function has parsed")
        is_follower = bool(self._plan.calls)
        if is_follower and not record.is_class and self._cycles.is_lent(held.record):
            raise UnsupportedError(f"needs a `{record.name}` that belongs to another object")
        if record.is_class and record.has_default_constructor:
            return self._variable(parameter, is_output)
        if made := self._by_maker(held):
            return made
        if record.is_class:
            return self._of_subclass(parameter)
        if not record.is_complete or (self._cycles.is_allocated(held.record) and not held.is_const):
            raise UnsupportedError(f"needs a `{record.name}`, and no function makes an empty one")
        if record.fields and all(each.type.is_callback for each in record.fields):
            return self._callback_table(parameter)
        return self._variable(parameter, is_output)

    def _by_maker(self, held: Type) -> Object | None:
        """A structure that follows a context is mostly an output, and needs at most an init."""
        cycles, record = self._cycles, self._records[held.record]
        is_output = (
            record.is_complete and bool(self.used) and not (held.is_const or record.is_class)
        )
        is_allocated = cycles.is_allocated(held.record)
        makers = (
            []
            if is_output and not is_allocated
            else cycles.makers(held.record, self._function)[:_MAX_MAKERS]
        )
        init = cycles.initialiser(held.record, self._function) if record.is_complete else None
        if init and not (makers and is_allocated) and not (is_output and init.parameters[1:]):
            makers = [init]
        for maker in makers[self.variant * (not self.earlier) :] if self._make else ():
            with suppress(UnsupportedError):
                assert self._make
                calls = self._make(maker, self.scope)
                self.earlier += calls
                self.scope += [each for call in calls for each in call.products]
                return next(each for each in calls[-1].products if each.record == held.record)
        return None

    def _of_subclass(self, parameter: Parameter) -> Object:
        wanted = parameter.type.referent.record
        for key, record in self._records.items():
            if record.has_default_constructor and wanted in self._cycles.api.lineage(key):
                concrete = Parameter(parameter.name, Type(Kind.RECORD, record.name, record=key))
                return self._variable(concrete, is_output=False)
        name = self._records[wanted].name
        raise UnsupportedError(f"needs a `{name}`, and has no way to construct one")

    def _callback_table(self, parameter: Parameter) -> Object:
        fields = self._records[parameter.type.referent.record].fields
        if any(each.name in names.MEMORY or callbacks.is_reader(each) for each in fields):
            raise UnsupportedError(f"needs a table of callbacks, `{parameter.name}`")
        stubs = [callbacks.stub(self._plan, self._call, each) for each in fields]
        return self._variable(parameter, is_output=False, members=", ".join(stubs))

    def _variable(self, parameter: Parameter, is_output: bool, members: str = "") -> Object:
        held, api = parameter.type.referent, self._cycles.api
        name = self._plan.variable(variable_hint(parameter.name, held, api))
        is_class = self._records[held.record].is_class
        value = "" if is_class else f" = {{{members or '0' * (not api.is_cxx)}}}"
        self._call.locals.append(Local(name, f"{held.mutable} {name}{value};"))
        made = Object(held.record, f"&{name}")
        if is_output:
            self._call.products.append(made)
            if is_view(held, api):
                self._call.products.pop()
            elif not is_class:
                self.releases.of_variable(held, name)
        return made
