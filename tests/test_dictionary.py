import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyfuzz.corpus.dictionary import load_dictionaries, parse_dictionary
from pyfuzz.errors import PyfuzzError


def parse(text):
    warnings = []
    return list(parse_dictionary(text, "d", warnings.append)), warnings


@given(
    st.lists(st.binary(), max_size=5),
    st.sampled_from([b"", b"name=", b"name@2 = ", b"  k_1="]),
    st.sampled_from([b"\n", b"\r\n", b"\r", b' \n\n# a "comment"\n']),
    st.sampled_from([b"", b"\xef\xbb\xbf"]),
)
def test_tokens_survive_any_way_of_saving(tokens, label, newline, mark):
    def escaped(token):
        return b"".join(bytes([n]) if n > 34 and n != 92 else b"\\x%02x" % n for n in token)

    text = mark + newline.join(label + b'"' + escaped(token) + b'"' for token in tokens)
    assert parse(text) == (tokens, [])


@given(st.lists(st.sampled_from([b'"', b"\\", b"x", b"4", b"=", b"#", b"\n", b"\xff"])))
def test_each_line_gives_a_token_or_a_warning(pieces):
    text = b"".join(pieces)
    tokens, warnings = parse(text)
    lines = [line for line in text.split(b"\n") if line and not line.startswith(b"#")]
    assert len(tokens) + len(warnings) == len(lines)


def test_escapes_and_raw_characters():
    text = 'a="\\\\ \\" \\n\\t"\n"say "hi"\t é"\n"x" # why'.encode()
    assert parse(text) == ([b'\\ " \n\t', 'say "hi"\t é'.encode(), b"x"], [])


def test_a_bad_line_is_named_and_the_rest_load():
    tokens, warnings = parse(b'"a"\nbare\n"\\q"\n"b"')
    assert tokens == [b"a", b"b"]
    assert [warning.split(": ")[0] for warning in warnings] == ["Skipped d:2", "Skipped d:3"]


def test_a_directory_holds_a_token_per_file(project):
    assert load_dictionaries([project.root / project.seeds("a\n", "b")], print) == [b"a\n", b"b"]


def test_a_file_with_no_tokens_is_an_error(project):
    with pytest.raises(PyfuzzError, match="holds no tokens"):
        load_dictionaries([project.root / project.write("d", "just words")], print)
