"""Declarations for a library that has no header, printed by clang from its source."""

from collections.abc import Iterable
from ctypes import CFUNCTYPE, c_int, c_uint, c_void_p
from typing import Any

from clang.cindex import Cursor, CursorKind, _CXString, conf

from pyfuzz.harness.declarations import RECORDS

_TERSE_OUTPUT, _INCLUDE_TAG_DEFINITION = 17, 3
"""Of CXPrintingPolicyProperty. The binding lacks the printer."""
_TAGS = (*RECORDS, CursorKind.ENUM_DECL)
_ALIASES = (CursorKind.TYPEDEF_DECL, CursorKind.TYPE_ALIAS_DECL)


class Prototypes:
    def __init__(self, cursors: Iterable[Cursor], includes: Iterable[str], is_cxx: bool) -> None:
        self.includes = list(dict.fromkeys(includes))
        """The system's headers that the sources include, and whose types they may use."""
        self._is_cxx, self._needs = is_cxx, {}
        for cursor in cursors:
            if cursor.kind == CursorKind.FUNCTION_DECL:
                self._needs[cursor.mangled_name] = list(self._closure(cursor, set()))

    def of(self, symbols: Iterable[str]) -> list[str]:
        """The functions' prototypes, each after the types that it needs."""
        return list(dict.fromkeys(text for each in symbols for text in self._needs.get(each, ())))

    def _closure(self, cursor: Cursor, seen: set[str]) -> Iterable[str]:
        seen.add(cursor.get_usr())
        if cursor.kind in RECORDS and not cursor.is_anonymous() and _has_tag(cursor):
            keyword = cursor.kind.name.removesuffix("_DECL").lower()
            yield self._in_scope(cursor, f"{keyword} {cursor.spelling};")
        for used in _used_types(cursor):
            if used.get_usr() not in seen and not used.location.is_in_system_header:
                yield from self._closure(used.get_definition() or used, seen)
        if cursor.kind not in _TAGS or _has_tag(cursor):
            is_c = cursor.kind == CursorKind.FUNCTION_DECL and cursor.mangled_name[:2] != "_Z"
            text = _printed(cursor).removeprefix("extern ") + ";"
            yield f'extern "C" {text}' if is_c and self._is_cxx else self._in_scope(cursor, text)

    def _in_scope(self, cursor: Cursor, text: str) -> str:
        while (cursor := cursor.semantic_parent).kind == CursorKind.NAMESPACE:
            text = f"namespace {cursor.spelling} {{ {text} }}"
        return text


def _used_types(cursor: Cursor) -> Iterable[Cursor]:
    for child in cursor.get_children():
        if child.kind == CursorKind.TYPE_REF and child.referenced.kind in (*_TAGS, *_ALIASES):
            yield child.referenced
        elif child.kind in _TAGS and _has_tag(child) and cursor.kind in _ALIASES:
            yield child
        elif child.kind.is_declaration():
            yield from _used_types(child)


def _has_tag(cursor: Cursor) -> bool:
    """One that a typedef names has that name as its spelling."""
    return "@" + cursor.spelling in cursor.get_usr() and "A@" not in cursor.get_usr()


def _printed(cursor: Cursor) -> str:
    def function(name: str, *types: Any) -> Any:
        return CFUNCTYPE(*types)((name, conf.lib))

    policy = function("clang_getCursorPrintingPolicy", c_void_p, Cursor)(cursor)
    change = function("clang_PrintingPolicy_setProperty", None, c_void_p, c_int, c_uint)
    change(policy, _TERSE_OUTPUT, cursor.kind == CursorKind.FUNCTION_DECL)
    tags = [each for each in cursor.get_children() if each.kind in _TAGS]
    change(
        policy, _INCLUDE_TAG_DEFINITION, cursor.kind in _ALIASES and not all(map(_has_tag, tags))
    )
    text = function("clang_getCursorPrettyPrinted", _CXString, Cursor, c_void_p)(cursor, policy)
    function("clang_PrintingPolicy_dispose", None, c_void_p)(policy)
    return str(_CXString.from_result(text))
