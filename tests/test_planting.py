"""The benchmark's planted bugs: where edits go, and that each can be taken back."""

from benchmarks.bugs.edits import Edit, Kind, insert
from benchmarks.bugs.planting import draw
from benchmarks.bugs.sites import POINTER, Dialect, possible_edits
from benchmarks.bugs.switches import last_needed

DIALECT = Dialect(("copy.c",), {"malloc": 0}, {rf"\bfree\({POINTER}\)": "free({})"})
SOURCE = """\
/* if (at < end) { malloc(1); } */
int copy(const char *at, const char *end, int length) {
  if (length < 4) return 0;
  char *text = malloc(length + 1);
  if (!text) { return 0; }
  while (at < end) {
    if (*at++ == '<') {
      text[length] = 0;
    }
  }
  free(text);
  return 1;
}
"""


def edits_of(seed: int = 1) -> list[Edit]:
    return possible_edits("copy.c", SOURCE, DIALECT, seed)


def changed_line(edit: Edit, switch: str | None = None) -> str:
    edited = insert(SOURCE, [(edit, edit.text(switch))])
    (line,) = set(edited.splitlines()) - set(SOURCE.splitlines())
    return line.strip()


def test_each_kind_of_edit_goes_the_unsafe_way() -> None:
    room, allocation, end, branch = edits_of()
    assert changed_line(room) == f"if (length + {room.amount} < 4) return 0;"
    assert changed_line(allocation) == "char *text = malloc(length + 1 - 1);"
    assert changed_line(end) == f"while (at < {end.amount} + end) {{"
    assert changed_line(branch) == "if (*at++ == '<') { free(text);"


def test_an_edit_can_depend_on_a_switch() -> None:
    _, allocation, _, branch = edits_of()
    assert changed_line(allocation, "on") == "char *text = malloc(length + 1 - 1 * on);"
    assert changed_line(branch, "on") == "if (*at++ == '<') { if (on) free(text);"


def test_the_draw_repeats_from_its_seed() -> None:
    many = [Edit("a.c", line, 1, Kind.WEAKEN, "f", " {} +") for line in range(1, 1000)]
    assert edits_of(seed=2) == edits_of(seed=2)
    assert draw(many, seed=1) == draw(many[::-1], seed=1)
    assert set(draw(many, seed=1)) != set(draw(many, seed=2))


def test_a_failure_is_traced_to_its_edit() -> None:
    edits = edits_of()
    for cause in edits:
        assert last_needed(edits, lambda on, cause=cause: cause in on) == cause
    assert last_needed(edits, lambda on: True) is None
