"""Turning libclang's cursors and types into the model."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from clang.cindex import AccessSpecifier, AvailabilityKind, Cursor, CursorKind, TypeKind
from clang.cindex import Type as ClangType

from pyfuzz.harness.model import Api, Constant, Form, Function, Kind, Parameter, Record, Type
from pyfuzz.harness.parsing import normal

RECORDS = (CursorKind.STRUCT_DECL, CursorKind.CLASS_DECL, CursorKind.UNION_DECL)
_SCOPES = (CursorKind.NAMESPACE, CursorKind.LINKAGE_SPEC, CursorKind.UNEXPOSED_DECL, *RECORDS)
_METHODS = (CursorKind.CXX_METHOD, CursorKind.CONVERSION_FUNCTION)
_FUNCTIONS = (CursorKind.FUNCTION_DECL, CursorKind.CONSTRUCTOR, *_METHODS)
_TEMPLATES = (CursorKind.FUNCTION_TEMPLATE, CursorKind.CLASS_TEMPLATE)
_HIDDEN = (AccessSpecifier.PRIVATE, AccessSpecifier.PROTECTED)
_INNER_NAMESPACES = ("", "detail", "details", "internal", "impl")
_KINDS = {
    name: kind
    for kind, names in {
        Kind.VOID: "VOID",
        Kind.BOOL: "BOOL",
        Kind.BYTE: "CHAR_U UCHAR CHAR_S SCHAR",
        Kind.INTEGER: "USHORT UINT ULONG ULONGLONG SHORT INT LONG LONGLONG",
        Kind.FLOAT: "FLOAT DOUBLE LONGDOUBLE",
        Kind.ENUM: "ENUM",
        Kind.RECORD: "RECORD",
        Kind.POINTER: "POINTER CONSTANTARRAY INCOMPLETEARRAY VARIABLEARRAY",
        Kind.REFERENCE: "LVALUEREFERENCE RVALUEREFERENCE",
        Kind.FUNCTION: "FUNCTIONPROTO",
    }.items()
    for name in names.split()
}
_STANDARD = {
    "_IO_FILE": Kind.FILE,
    "__jmp_buf_tag": Kind.JUMP_BUFFER,
    "std::byte": Kind.BYTE,
    "std::basic_string": Kind.STRING,
    "std::vector": Kind.VECTOR,
    "std::basic_string_view": Kind.VIEW,
    "std::span": Kind.VIEW,
    "std::filesystem::path": Kind.PATH,
    "std::basic_istream": Kind.INPUT_STREAM,
    "std::basic_ostream": Kind.OUTPUT_STREAM,
    **dict.fromkeys(("std::unique_ptr", "std::shared_ptr", "std::optional"), Kind.HOLDER),
}
_PLAIN_POINTER = re.compile(r"void|ptr|pointer|buf|data", re.IGNORECASE)


def public_cursors(scope: Cursor, is_wanted: Callable[[str], bool]) -> Iterator[Cursor]:
    """The declarations in the wanted files that a user may name, at any depth."""
    for cursor in scope.get_children():
        if not (file := cursor.location.file) or not is_wanted(file.name):
            continue
        kind = cursor.kind
        is_inner = kind == CursorKind.NAMESPACE and cursor.spelling in _INNER_NAMESPACES
        if cursor.access_specifier not in _HIDDEN and not is_inner:
            yield cursor
            if kind in _SCOPES:
                yield from public_cursors(cursor, is_wanted)


def is_function(cursor: Cursor) -> bool:
    """A method counts in its class, which alone tells whether it is public."""
    if cursor.kind not in _FUNCTIONS:
        return False
    return cursor.kind == CursorKind.FUNCTION_DECL or cursor.lexical_parent.kind in RECORDS


def qualified_name(cursor: Cursor) -> str:
    names: list[str] = []
    while cursor is not None and cursor.kind != CursorKind.TRANSLATION_UNIT:
        is_unscoped = cursor.kind == CursorKind.ENUM_DECL and names and not cursor.is_scoped_enum()
        is_versioning = cursor.kind == CursorKind.NAMESPACE and cursor.spelling.startswith("__")
        if cursor.spelling and not (is_unscoped or is_versioning):
            names.append(cursor.spelling)
        cursor = cursor.semantic_parent
    return "::".join(reversed(names))


class Reader:
    """Adds declarations to an `Api`."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._functions: dict[str, Function] = {}

    def add(self, cursor: Cursor) -> None:
        if cursor.kind == CursorKind.ENUM_DECL:
            self._api.constants.append(self._enumerators(cursor))
        elif cursor.kind in RECORDS:
            self.type(cursor.type)
        elif cursor.kind in _TEMPLATES:
            name, nothing = qualified_name(cursor), Type(Kind.OTHER, "")
            self._api.functions.append(Function(name, "", nothing, [], obstacle="is a template"))
        elif is_function(cursor) and not cursor.is_deleted_method():
            function = self._function(cursor)
            if self._functions.setdefault(function.symbol, function) is function:
                self._api.functions.append(function)

    def type(self, written: ClangType) -> Type:
        aliases, plain = _without_sugar(written)
        canonical = written.get_canonical()
        kind = _KINDS.get(_kind_name(canonical), Kind.OTHER)
        made = Type(kind, self._spell(written), canonical.is_const_qualified())
        if kind is Kind.VOID or (kind is Kind.POINTER and _is_void_pointer(canonical)):
            handles = [each for each in aliases if not _PLAIN_POINTER.search(each)]
            if handles and (kind is Kind.VOID or not _without_sugar(plain.get_pointee())[0]):
                return self._handle(made, handles[-1])
        if kind in (Kind.POINTER, Kind.REFERENCE):
            is_array = "ARRAY" in _kind_name(plain)
            target = self.type(plain.element_type if is_array else plain.get_pointee())
            if is_array:
                made = replace(made, spelling=f"{target.spelling} *", is_array=True)
                target = replace(target, is_const=target.is_const or made.is_const)
            return replace(made, target=target, length=max(plain.get_array_size(), 0))
        if kind is Kind.FUNCTION:
            parameters = [Parameter("", self.type(each)) for each in plain.argument_types()]
            parameters += [Parameter("", Type(Kind.OTHER, "..."))] * plain.is_function_variadic()
            return replace(made, target=self.type(plain.get_result()), parameters=tuple(parameters))
        size = max(canonical.get_size(), 0) if kind is not Kind.VOID else 0
        made = replace(made, size=size, is_signed=not _kind_name(canonical).startswith("U"))
        if kind in (Kind.RECORD, Kind.ENUM):
            return self._named(made, canonical)
        is_bool = kind in (Kind.INTEGER, Kind.BYTE) and "bool" in "".join(aliases).lower()
        return replace(made, kind=Kind.BOOL) if is_bool else made

    def _handle(self, made: Type, name: str) -> Type:
        """A typedef of `void` or `void *` stands for an object of the library's."""
        self._api.records.setdefault(name, Record(name))
        record = Type(Kind.RECORD, made.spelling, made.is_const, record=name)
        return record if made.kind is Kind.VOID else replace(made, target=record)

    def _named(self, made: Type, canonical: ClangType) -> Type:
        declaration = canonical.get_declaration()
        name = qualified_name(declaration)
        if kind := _STANDARD.get(name):
            has_element = canonical.get_num_template_arguments() > 0
            element = self.type(canonical.get_template_argument_type(0)) if has_element else None
            return replace(made, kind=kind, target=element)
        if made.kind is Kind.ENUM:
            return replace(made, enumerators=self._enumerators(declaration))
        if name.startswith("std::") or canonical.get_num_template_arguments() > 0:
            return replace(made, kind=Kind.OTHER)
        key = declaration.get_usr()
        if key not in self._api.records:
            self._api.records[key] = record = Record(made.mutable)
            if definition := declaration.get_definition():
                self._fill(record, definition)
        return replace(made, record=key)

    def _fill(self, record: Record, definition: Cursor) -> None:
        record.is_complete, record.is_class = (
            True,
            self._api.is_cxx and not definition.type.is_pod(),
        )
        constructors = []
        for member in definition.get_children():
            is_public = member.access_specifier not in _HIDDEN
            if member.kind == CursorKind.FIELD_DECL and is_public:
                record.fields.append(self._parameter(member))
            elif member.kind == CursorKind.CXX_BASE_SPECIFIER and is_public:
                record.bases += filter(None, [self.type(member.type).record])
            elif member.kind == CursorKind.CONSTRUCTOR:
                constructors.append(member)
            elif member.kind == CursorKind.DESTRUCTOR:
                record.has_destructor = is_public
        record.has_default_constructor = (
            record.has_destructor
            and not definition.is_abstract_record()
            and (not constructors or any(map(_is_usable_default, constructors)))
        )

    def _function(self, cursor: Cursor) -> Function:
        parameters = list(map(self._parameter, cursor.get_arguments()))
        name = qualified_name(cursor) if self._api.is_cxx else cursor.spelling
        function = Function(name, cursor.mangled_name, self.type(cursor.result_type), parameters)
        owner = cursor.semantic_parent
        if cursor.kind == CursorKind.CONSTRUCTOR:
            function.form, function.result = Form.CONSTRUCTOR, self.type(owner.type)
        elif cursor.kind in _METHODS and not cursor.is_static_method():
            this = replace(self.type(owner.type), is_const=cursor.is_const_method())
            parameters.insert(0, Parameter("", Type(Kind.POINTER, "", target=this)))
            function.form = Form.METHOD
        function.header = normal(cursor.location.file.name)
        function.comment = " ".join((cursor.raw_comment or "").split())
        if definition := cursor.get_definition():
            function.inline_lines = definition.extent.end.line - definition.extent.start.line + 1
        function.obstacle = _obstacle(cursor)
        return function

    def _parameter(self, cursor: Cursor) -> Parameter:
        made, children = self.type(cursor.type), list(cursor.get_children())
        if made.is_callback:
            _name_callback_parameters(made.referent, cursor)
        has_default = self._api.is_cxx and not made.length
        has_default &= any(each.kind.is_expression() for each in children)
        return Parameter(cursor.spelling, made, has_default)

    def _enumerators(self, enum: Cursor) -> tuple[Constant, ...]:
        return tuple(
            Constant(qualified_name(each) if self._api.is_cxx else each.spelling, each.enum_value)
            for each in enum.get_children()
            if each.kind == CursorKind.ENUM_CONSTANT_DECL
        )

    def _spell(self, written: ClangType) -> str:
        """As the header has it, unless that is valid only in the header's own scope."""
        base = written
        while _kind_name(base) in ("POINTER", "LVALUEREFERENCE", "RVALUEREFERENCE"):
            base = base.get_pointee()
        spelling, declaration = str(written.spelling), base.get_declaration()
        if not self._api.is_cxx or not declaration.kind.is_declaration():
            return spelling
        if "<" in spelling:
            return str(written.get_canonical().spelling)
        whole = qualified_name(declaration)
        return re.sub(rf"[\w:]*\b{re.escape(declaration.spelling)}\b", whole, spelling, count=1)


def _kind_name(clang_type: ClangType) -> str:
    try:
        return str(clang_type.kind.name)
    except ValueError:  # The binding lacks some of the library's kinds.
        return ""


def _without_sugar(written: ClangType) -> tuple[list[str], ClangType]:
    """The typedefs on the way to the type itself, and that type with its parts as written."""
    aliases = []
    while (kind := _kind_name(written)) in ("ELABORATED", "TYPEDEF"):
        if kind == "TYPEDEF":
            aliases.append(written.get_typedef_name())
            written = written.get_declaration().underlying_typedef_type
        else:
            written = written.get_named_type()
    return aliases, written if kind in _KINDS else written.get_canonical()


def _is_void_pointer(canonical: ClangType) -> bool:
    return bool(canonical.get_pointee().get_canonical().spelling in ("void", "const void"))


def _is_usable_default(constructor: Cursor) -> bool:
    is_usable = constructor.access_specifier not in _HIDDEN and not constructor.is_deleted_method()
    return bool(is_usable and constructor.is_default_constructor())


def _name_callback_parameters(callback: Type, cursor: Cursor) -> None:
    """Only the declaration that spells out a function type has its parameters' names."""
    children = list(cursor.get_children())
    names = [each.spelling for each in children if each.kind == CursorKind.PARM_DECL]
    for parameter, name in zip(callback.parameters, names, strict=False):
        parameter.name = name
    aliases = [each.referenced for each in children if each.kind == CursorKind.TYPE_REF]
    if not names and aliases and aliases[-1].kind not in RECORDS:
        _name_callback_parameters(callback, aliases[-1])


def _obstacle(cursor: Cursor) -> str:
    if cursor.availability != AvailabilityKind.AVAILABLE:
        return "is deprecated"
    if cursor.type.kind == TypeKind.FUNCTIONPROTO and cursor.type.is_function_variadic():
        return "takes variable arguments"
    if any("va_list" in each.type.get_canonical().spelling for each in cursor.get_arguments()):
        return "takes variable arguments"
    if re.match(r"operator\b(?! bool)", cursor.spelling):
        return "is an operator"
    if cursor.kind == CursorKind.CONSTRUCTOR and cursor.semantic_parent.is_abstract_record():
        return "constructs an abstract class"
    return (
        "is marked as private by its name" if cursor.spelling != cursor.spelling.strip("_") else ""
    )
