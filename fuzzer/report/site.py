"""Coverage as a static site that works offline."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup
from pygments.lexer import RegexLexer, words
from pygments.token import Comment, Keyword, Number, String, Text

from pyfuzz.compiler.sources import SourceTexts
from pyfuzz.corpus.inputs import read_inputs
from pyfuzz.errors import PyfuzzError
from pyfuzz.report.coverage import Coverage, FileCoverage
from pyfuzz.report.text import abbreviated, duration, plural, preview, printable
from pyfuzz.triage.finding import Finding

LINES_PER_PAGE = 4000
"""A browser lays out a page of this many lines without a noticeable pause."""
_TEMPLATES = Path(__file__).with_name("templates")
_ASSETS = ("style.css", "sort.js")
_MARKER = ".pyfuzz-report"
_OWN_FILE = re.compile(r"source-\d+-\d+\.html|input-\d+\.bin")
_KEYWORDS = """
    auto bool break case catch char class const constexpr continue default delete do double else
    enum explicit extern false float for friend goto if inline int long namespace new noexcept
    nullptr operator override private protected public register return short signed sizeof static
    struct switch template this throw true try typedef typename union unsigned using virtual void
    volatile while
"""
_CLASSES = {Comment: "c", Comment.Preproc: "p", Keyword: "k", Number: "n", String: "s"}


class Plot(NamedTuple):
    title: str
    points: list[tuple[float, float]]
    """Each point is a time in seconds and a value."""


class _Row(NamedTuple):
    number: int
    code: Markup
    state: str
    hits: str = ""
    branches: str = ""
    example: int | None = None


def check_site_directory(directory: Path) -> None:
    is_empty = directory.is_dir() and not any(directory.iterdir())
    if os.path.lexists(directory) and not is_empty and not (directory / _MARKER).exists():
        raise PyfuzzError(
            f"{directory} is not empty, and is not a pyfuzz report. Give --html a new directory."
        )


@dataclass
class Site:
    name: str
    coverage: Coverage
    sources: SourceTexts
    findings: Sequence[Finding] = ()
    plots: Sequence[Plot] = ()

    def __post_init__(self) -> None:
        files, blockers = self.coverage.files, self.coverage.blockers
        self._file_numbers = {file.path: number for number, file in enumerate(files)}
        self._root = self.coverage.root
        shown = [path for file in files for path in file.examples.values()]
        shown += [each.nearest_input for each in blockers if each.nearest_input]
        shown += [finding.input for finding in self.findings]
        self._input_numbers = {path: number for number, path in enumerate(dict.fromkeys(shown))}
        self._templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(_TEMPLATES),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        filters = self._templates.filters
        filters |= {each.__name__: each for each in (abbreviated, duration, plural, preview)}
        filters["short"] = lambda path: str(path).removeprefix(self._root + "/")
        self._templates.globals |= {"site": self, "input_numbers": self._input_numbers}

    def write(self, directory: Path) -> None:
        check_site_directory(directory)
        directory.mkdir(parents=True, exist_ok=True)
        (directory / _MARKER).touch()
        for path in directory.iterdir():
            if _OWN_FILE.fullmatch(path.name):
                path.unlink()
        for name in _ASSETS:
            (directory / name).write_bytes((_TEMPLATES / name).read_bytes())

        previews = {}
        for path, data in read_inputs(self._input_numbers, lambda _: None):
            (directory / f"input-{self._input_numbers[path]}.bin").write_bytes(data)
            previews[path] = preview(data), len(data)
        self._render(directory / "inputs.html", "inputs.html", previews=previews)
        self._render(directory / "index.html", "index.html", previews=previews)
        for file in self.coverage.files:
            rows = list(self._rows(file))
            starts = range(1, len(rows) + 1, LINES_PER_PAGE)
            common = {"file": file, "ratios": file.ratios(), "starts": starts}
            for start in starts:
                page = directory / self.link(file.path, start).partition("#")[0]
                shown = rows[start - 1 : start - 1 + LINES_PER_PAGE]
                self._render(page, "source.html", rows=shown, **common)

    def link(self, path: str, line: int = 1) -> str:
        """The URL of a source line, or an empty string if the report leaves its file out."""
        if path not in self._file_numbers:
            return ""
        page = max(line - 1, 0) // LINES_PER_PAGE
        return f"source-{self._file_numbers[path]}-{page}.html#L{line}"

    def _render(self, path: Path, template: str, **values: Any) -> None:
        text = self._templates.get_template(template).render(**values)
        path.write_bytes(printable(text).encode())

    def _rows(self, file: FileCoverage) -> Iterator[_Row]:
        lines = self.sources.lines(file.path)
        missing = [""] * (max(file.lines, default=1) - len(lines))
        for number, code in enumerate(highlight(lines + missing), start=1):
            if number not in file.lines:
                yield _Row(number, code, "")
                continue
            count, outcomes = file.lines[number], file.branches.get(number, {}).values()
            taken = sum(each > 0 for each in outcomes)
            state = "miss" if not count else "half" if taken < len(outcomes) else "hit"
            yield _Row(
                number,
                code,
                state + " unstable" * (number in file.unstable),
                abbreviated(count),
                f"{taken}/{len(outcomes)}" if outcomes else "",
                self._input_numbers[file.examples[number]] if number in file.examples else None,
            )


class _Lexer(RegexLexer):
    """Pygments' C lexers also look for declarations, which makes them ten times slower."""

    tokens = {  # noqa: RUF012 - Pygments' convention.
        "root": [
            (words(_KEYWORDS.split(), suffix=r"\b"), Keyword),
            (r"[A-Za-z_]\w*[^\w\"'/#]*|[^\w\"'/#]+", Text),
            (r"//(?:\\\n|.)*|/\*[\s\S]*?(?:\*/|\Z)", Comment),
            (r"#[ \t]*\w+", Comment.Preproc),
            (r""""(?:\\[\s\S]|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", String),
            (r"\d[\w.']*", Number),
            (r".", Text),
        ]
    }


def highlight(lines: list[str]) -> list[Markup]:
    pieces = []
    for _, token, text in _Lexer().get_tokens_unprocessed(printable("\n".join(lines))):
        text = escape(text, quote=False)
        if name := _CLASSES.get(token):
            text = f"<i class={name}>" + text.replace("\n", f"</i>\n<i class={name}>") + "</i>"
        pieces.append(text)
    return [Markup(line) for line in "".join(pieces).split("\n")]
