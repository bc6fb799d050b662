"""Source text as lines of highlighted HTML."""

from html import escape

from markupsafe import Markup
from pygments.lexer import RegexLexer, words
from pygments.token import Comment, Keyword, Number, String, Text

from pyfuzz.report.text import printable

_KEYWORDS = """
    auto bool break case catch char class const constexpr continue default delete do double else
    enum explicit extern false float for friend goto if inline int long namespace new noexcept
    nullptr operator override private protected public register return short signed sizeof static
    struct switch template this throw true try typedef typename union unsigned using virtual void
    volatile while
"""
_CLASSES = {Comment: "c", Comment.Preproc: "p", Keyword: "k", Number: "n", String: "s"}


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
