"""From changed text to the lines of code that it bears on.

A line with code stands for itself. One without stands for the code after it, or for the code that
uses what it defines.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property

from pyfuzz.compiler.program import Source
from pyfuzz.diff.git import Edit, Edits, Hunk
from pyfuzz.diff.outline import Outline, Scope
from pyfuzz.passes.table import EdgeTable

Place = tuple[str, int]
"""A path, and a line's number."""
_Use = tuple[str, str, str]
"""A name, what must stand before it, and the file that defines it if only its users count."""
_MEMBER = r"(?:\.|->)\s*"
_SIZE_OR_CONSTANT = re.compile(r"\[|\b(?:enum|const|constexpr)\b")
_EXTERN = re.compile(rb"(?i)extern\b[^;{(]*")


class CodeLines:
    def __init__(self, sources: Sequence[Source], tables: Iterable[EdgeTable]) -> None:
        self._sources = [each.by_path for each in sources]
        self._texts = {path: text for files in self._sources for path, text in files.items()}
        self._in_cxx = {path for n in sources if "++" in n.language for path in n.by_path}
        self._outline = cache(lambda path: Outline(self._texts[path]))
        self._owners: dict[str, dict[int, int]] = defaultdict(dict)
        """For each file, the index of each line with code, and of its function's first line."""
        for table in tables:
            files, lines = table.files.tolist(), table.lines[table.lines["line"] > 0]
            starts = table.functions["line"][table.blocks["function"][lines["block"]]]
            for (_, file, line), start in zip(lines.tolist(), starts.tolist(), strict=True):
                self._owners[files[file]].setdefault(line - 1, start - 1)
        self._indexes = cache(lambda path: sorted(self._owners[path]))
        self._found: set[Place] = set()
        self._uses: set[_Use] = set()

    def touched_by(self, edits: Edits) -> set[Place]:
        for path in edits.keys() & self._texts.keys():  # Another may be a failed harness's.
            self._take_edit(path, edits[path])
        followed: set[_Use] = set()
        while fresh := self._uses - followed:
            followed |= fresh
            for path, index in self._users(fresh):
                self._take_line(path, index)
        return self._found

    def _take_edit(self, path: str, edit: Edit) -> None:
        old, new = Outline(edit.old_text), self._outline(path)
        for hunk in edit.hunks:
            if old.tokens(hunk.old) == new.tokens(hunk.new):  # Only comments and layout differ.
                continue
            before = {tuple(old.tokens(range(n, n + 1))) for n in hunk.old}
            written = {n: tuple(new.tokens(range(n, n + 1))) for n in hunk.new}
            # git may join a changed comment to the hunk beside it.
            changed = [n for n, tokens in written.items() if tokens and tokens not in before]
            changed = changed or [n for n, tokens in written.items() if tokens]
            for index in changed:
                self._take_line(path, index)
            if not changed:
                self._take_deletion(path, old, hunk)

    def _take_deletion(self, path: str, old: Outline, hunk: Hunk) -> None:
        deleted, new = [index for index in hunk.old if old.line(index).strip()], self._outline(path)
        for index in deleted:
            if old.context(index).scope is not Scope.FUNCTION:
                self._follow(path, old, index)
        before, after = self._neighbours(path, hunk.new.start)
        if before is not None and after is not None:
            # At the end of a block, the statement before it in that block shows the way there.
            indent, owners = old.indent(deleted[0]), self._owners[path]
            earlier = (n for n in range(before, owners[after] - 1, -1) if n in owners)
            siblings = (
                n for n in earlier if new.indent(n) <= indent and new.line(n).strip() != "}"
            )
            chosen = next(siblings, before) if new.indent(after) < indent else after
            self._found.add((path, chosen + 1))

    def _take_line(self, path: str, index: int) -> None:
        outline = self._outline(path)
        if index in self._owners[path]:
            self._found.add((path, index + 1))
            return
        scope, (before, after) = outline.context(index).scope, self._neighbours(path, index)
        if scope is Scope.CONDITIONAL:
            self._take_conditional(path, index)
        elif scope is not Scope.FUNCTION:
            self._follow(path, outline, index)
        elif before is not None and after is not None:
            # The rest of a statement belongs to its start.
            goes_on = not outline.line(index - 1).rstrip().endswith((";", "{", "}", ":", ")"))
            self._found.add((path, (before if goes_on and before == index - 1 else after) + 1))
            if _SIZE_OR_CONSTANT.search(outline.line(index)):
                self._take_local_uses(path, outline.declared(index), after)

    def _take_conditional(self, path: str, index: int) -> None:
        """It stands for the first code in each of its branches, and for their macros."""
        outline = self._outline(path)
        for branch in outline.branches(index):
            self._found.update([(path, n + 1) for n in branch if n in self._owners[path]][:1])
            for number in branch:
                if outline.context(number).scope is Scope.MACRO:
                    self._follow(path, outline, number)

    def _take_local_uses(self, path: str, names: set[str], first: int) -> None:
        owners, outline = self._owners[path], self._outline(path)
        own = (n for n in self._indexes(path) if n >= first and owners[n] == owners[first])
        self._found.update(
            (path, n + 1) for n in own if names & set(outline.tokens(range(n, n + 1)))
        )

    def _neighbours(self, path: str, index: int) -> tuple[int | None, int | None]:
        """The lines with code around a place. One before it counts only within one function."""
        indexes, owners = self._indexes(path), self._owners[path]
        if (at := bisect_left(indexes, index)) == len(indexes):
            return None, None
        is_inside = at > 0 and owners[indexes[at]] < index
        return indexes[at - 1] if is_inside else None, indexes[at]

    def _follow(self, path: str, outline: Outline, index: int) -> None:
        scope = outline.context(index).scope
        is_field = scope is Scope.FIELDS and path not in self._in_cxx  # A method needs no `->`.
        for name in outline.declared(index):
            # Only a variable can be used by a source that does not have its definition.
            is_shared = scope in (Scope.FILE, Scope.INITIALIZER) and name in self._external
            self._uses.add((name, _MEMBER * is_field, "" if is_shared else path))

    @cached_property
    def _external(self) -> set[str]:
        """The words of all `extern` declarations."""
        heads = (head for text in self._texts.values() for head in _EXTERN.findall(text))
        return {word.decode() for head in heads for word in re.findall(rb"\w+", head)}

    def _users(self, uses: set[_Use]) -> Iterator[tuple[str, int]]:
        grouped: dict[tuple[str, str], list[str]] = defaultdict(list)
        for name, prefix, home in uses:
            grouped[prefix, home].append(name)
        for (prefix, home), names in grouped.items():
            pattern = rf"{prefix}\b(?:{'|'.join(map(re.escape, names))})\b"
            in_text, in_bytes = re.compile(pattern), re.compile(pattern.encode("latin-1"))
            for path in filter(lambda each: in_bytes.search(self._texts[each]), self._seeing(home)):
                outline = self._outline(path)
                yield from (
                    (path, outline.index_at(n.end() - 1)) for n in in_text.finditer(outline.text)
                )

    def _seeing(self, home: str) -> Mapping[str, bytes]:
        """The files that are compiled together with this one. Without one, all."""
        sharing = (files for files in self._sources if home in files)
        return {n: text for files in sharing for n, text in files.items()} if home else self._texts
