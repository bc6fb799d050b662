"""Asking git which lines of a project's files have changed."""

import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pyfuzz.compiler.arguments import LANGUAGES
from pyfuzz.errors import PyfuzzError
from pyfuzz.progress import and_more
from pyfuzz.project import Project
from pyfuzz.report.text import short_path
from pyfuzz.runtime import HARNESS

_HUNK = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
_DIFF = ("diff", "--no-ext-diff", "--no-textconv", "--no-color", "--find-renames")
_DEEPEN = (
    "This clone is too shallow for --diff: {}. Deepen it with `git fetch --unshallow`, and fetch "
    "the branch to compare with. In GitHub Actions, give the checkout step `fetch-depth: 0`."
)


class Hunk(NamedTuple):
    """Indexes of lines, from 0. An empty range stands before the line at which it starts."""

    old: range
    new: range


class Edit(NamedTuple):
    old_text: bytes
    hunks: list[Hunk]


Edits = dict[str, Edit]
"""By the path that the program has for the file."""


def read_edits(revision: str, project: Project) -> Edits:
    """From the merge base of HEAD and the revision, to the files as they are."""
    texts = project.texts
    repository = _Repository([Path.cwd(), *(Path(each).parent for each in list(texts)[:1])])
    base, paths = repository.merge_base(revision), {os.path.realpath(n): n for n in texts}
    edits, foreign = Edits(), []
    for old, new in repository.changed_files(base):
        if path := paths.get(os.path.realpath(repository.root / new)):
            edits[path] = repository.edit(base, old, new)
        elif Path(new).suffix in LANGUAGES:
            foreign.append(new)
    # An untracked header is more likely generated, and an untracked harness is no change to test.
    sources = {n.path for each in project.targets.values() for n in each.program.all_sources}
    for name in repository.names("ls-files", "-z", "--others", "--exclude-standard"):
        path = paths.get(str(repository.root / name), "")
        if path in sources and HARNESS.encode() not in texts[path]:
            edits[path] = Edit(b"", [Hunk(range(0), range(texts[path].count(b"\n") + 1))])
    if foreign:
        files = and_more([short_path(repository.root / each) for each in foreign])
        project.progress.note(f"No harness is built from {files}, so changes there go unfuzzed.")
    return edits


class _Repository:
    def __init__(self, places: list[Path]) -> None:
        """That of the first of the places which is in one."""
        errors = []
        for self.root in filter(Path.is_dir, places):
            try:
                self.root = Path(os.fsdecode(self._ask("rev-parse", "--show-toplevel")[:-1]))
                return
            except PyfuzzError as error:
                errors.append(error)
        raise PyfuzzError(f"--diff must be run inside the project's git repository. {errors[0]}")

    def merge_base(self, revision: str) -> str:
        problem = f"git does not know the revision {revision!r}"
        try:
            commit = self._ask(
                "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}"
            )
            problem = f"HEAD and {revision} have no ancestor in common"
            return self._ask("merge-base", "HEAD", commit.decode().strip()).decode().strip()
        except PyfuzzError as error:
            if self._ask("rev-parse", "--is-shallow-repository").strip() == b"true":
                raise PyfuzzError(_DEEPEN.format(problem)) from error
            raise PyfuzzError(
                f"--diff: {problem}. Give the branch that the change goes into, such as "
                "origin/main, and fetch it first."
            ) from error

    def changed_files(self, base: str) -> Iterator[tuple[str, str]]:
        """The old and new name of each that still exists. A new file has no old name."""
        words = iter(self.names(*_DIFF, "--name-status", "-z", "--diff-filter=d", base, "--"))
        for status in words:
            first = next(words)
            yield first * (status != "A"), next(words) if status[0] in "RC" else first

    def edit(self, base: str, old: str, new: str) -> Edit:
        context = "--unified=0", "--inter-hunk-context=0", "--text"
        patch = self._ask(*_DIFF, *context, base, "--", *filter(None, {old, new}))
        hunks = [Hunk(_lines(*each[:2]), _lines(*each[2:])) for each in _HUNK.findall(patch)]
        return Edit(self._ask("cat-file", "blob", f"{base}:{old}") if old else b"", hunks)

    def names(self, *words: str) -> list[str]:
        return os.fsdecode(self._ask(*words)).split("\0")[:-1]

    def _ask(self, *words: str) -> bytes:
        command = ["git", "--literal-pathspecs", "--no-optional-locks", *words]
        try:
            answer = subprocess.run(command, cwd=self.root, capture_output=True, check=False)
        except FileNotFoundError as error:
            raise PyfuzzError("git is not installed. Install it, or leave --diff out.") from error
        if answer.returncode != 0:
            raise PyfuzzError(f"git says: {answer.stderr.decode(errors='replace').strip()}")
        return answer.stdout


def _lines(start: bytes, count: bytes) -> range:
    first = int(start) - (count != b"0")
    return range(first, first + int(count or 1))
