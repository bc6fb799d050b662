"""Grammars: reading them, mutating their trees, and fuzzing with them."""

import json
import re
from random import Random

import numpy as np
import pytest
from lark import Lark

from pyfuzz.corpus.grammar import load_grammar
from pyfuzz.corpus.parser import Parser
from pyfuzz.search.havoc import Batch
from pyfuzz.search.rng import seeded
from pyfuzz.search.trees import Forest
from tests.project import harness

JSON = r"""
?start: value
?value: object | array | STRING | INTEGER | "true" | "null"
array: "[" [value ("," value)*] "]"
object: "{" [_pair ("," _pair)*] "}"
_pair: STRING ":" value
STRING: /"[^"\\\x00-\x1f]*"/
INTEGER: /-?[1-9][0-9]*/
%ignore " "
"""
AMBIGUOUS = """
start: statement+
statement: "let"i NAME "=" sum ";" | "print" (sum | term)? ";"
sum: sum "+" sum | term
term: NAME | INT | "(" sum ")"
%import common (CNAME, INT, WS)
NAME: "v" CNAME
%ignore WS
"""


def descendants(project, text, seed, generations, tokens=()):
    """Mutants of mutants, so that a mistake in a mutant's nodes shows in its children."""
    grammar = load_grammar(project.root / project.write("g.lark", text))
    forest, random = Forest(seeded(1), grammar, tokens), Random(1)
    forest.add(seed, np.array(Parser(grammar).parse(seed, is_thorough=True)))
    for _ in range(generations):
        batch = Batch.with_room(8, 120)
        inputs = batch.inputs(forest.fill(batch, np.full(8, random.randrange(len(forest))), 120))
        data, nodes = forest.mutant(5)
        assert data == inputs[5]
        forest.add(data, nodes)
        yield from inputs


def test_every_mutant_is_json(project):
    seed = '{"é": [1, true] , "b": {}}'.encode()
    mutants = set(descendants(project, JSON, seed, 400, tokens=[b'"magic"', b"no string"]))
    assert len(list(map(json.loads, mutants))) > 1500
    assert any(b'"magic"' in each for each in mutants)
    assert 100 < max(map(len, mutants)) <= 120


def test_words_stay_apart_in_a_grammar_that_needs_earley(project):
    mutants, lark = set(descendants(project, AMBIGUOUS, b"LET va=1+2+vb;", 25)), Lark(AMBIGUOUS)
    assert len([lark.parse(each.decode()) for each in mutants]) > 80


# It sees only a hash of each word, so nothing in the program tells what to write.
LANGUAGE = r"""
static unsigned next(const uint8_t **at, const uint8_t *end) {
  unsigned hash = 5381;
  while (*at < end && **at == ' ') ++*at;
  while (*at < end && **at != ' ') hash = hash * 33 + *(*at)++;
  return hash;
}"""
SENTENCE = "open gate_7f then open gate_7f then seal vault"
WORDS = """
start: step ("then" step)*
step: "open" PLACE | "seal" PLACE
PLACE: "gate_7f" | "vault"
%ignore " "
"""


def sentence_target(project):
    wanted = 0
    for word in SENTENCE.split():
        hashed = 5381
        for byte in word.encode():
            hashed = hashed * 33 + byte
        wanted = (wanted * 31 + hashed) % 2**32
    body = f"""unsigned all = 0;
      for (const uint8_t *at = data; at < data + size;) all = all * 31 + next(&at, data + size);
      static volatile unsigned wanted = {wanted}u;
      if (size == {len(SENTENCE)} && all == wanted && !memchr(data, 'Q', size)) abort();"""
    return project.write("t.c", harness(body, LANGUAGE))


def test_a_run_finds_what_only_the_grammar_can_spell_and_repeats(project):
    words = sentence_target(project), "--grammar", project.write("g.lark", WORDS)
    assert project.fuzz(*words, runs=100_000).kinds == ["abort"]
    project.fuzz(*words, "-o", "again", runs=100_000)
    assert project.corpus() == project.corpus("again")
    assert SENTENCE.encode() in [n.read_bytes() for n in project.root.glob("out/*/crashes/id*")]


def test_a_seed_that_does_not_fit_is_named(project):
    seeds, grammar = project.seeds(b"open vault", b"shut vault"), project.write("g.lark", WORDS)
    run = project.fuzz(sentence_target(project), "--grammar", grammar, "-i", seeds, runs=2000)
    assert "001 does not fit the grammar" in run.err
    assert "000 does not" not in run.err


def test_a_file_from_windows_is_the_same_grammar(project):
    project.write("g.lark", JSON)
    project.write("w.lark", JSON.replace("\n", "\r\n").encode("utf-8-sig"))
    plain, saved = (load_grammar(project.root / name) for name in ("g.lark", "w.lark"))
    assert (plain.rules, plain.samples) == (saved.rules, saved.samples)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('begin: "a"', "a rule named `start`"),
        ('start: "a" (', "line 1"),
        ("start: missing", "missing"),
        ('start: "a" start', "can never end"),
        ("start: A\n%declare A", "only declares A"),
        ("start: /[/", "Cannot read the grammar"),
        ("start: A\n%import nowhere.A", "nowhere"),
        ('start: "a"'.encode("utf-16"), "not UTF-8"),
        (None, "No such file"),
    ],
)
def test_a_bad_grammar_is_refused_with_its_cause(project, content, cause):
    if content:
        project.write("g.lark", content)
    run = project.text("run", project.write("t.c", harness("")), "--grammar", "g.lark", "--runs", 1)
    assert run.status == 2
    assert cause in run.err


def test_an_ambiguous_seed_that_would_take_minutes_is_given_up(project):
    grammar = load_grammar(project.root / project.write("g.lark", AMBIGUOUS))
    assert Parser(grammar).parse(b"print " + b"1+" * 3000, is_thorough=True) is None


@pytest.mark.parametrize("pattern", ["x{8,}", r"[^\x00-\x7f]+", r"\w+(?<!a)"])
def test_a_terminal_is_spelt_as_its_pattern_says(project, pattern):
    (samples,) = load_grammar(project.root / project.write("g.lark", f"start: /{pattern}/")).samples
    assert all(re.fullmatch(pattern, each.decode()) for each in samples)
