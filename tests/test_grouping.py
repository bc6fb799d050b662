"""One finding for each fix. A line marked BUG is where one finding's blame must fall."""

import json
from pathlib import Path

import pytest

from pyfuzz.triage.finding import MAX_STACKS
from tests.project import harness

SINK = "volatile unsigned sink; void *volatile kept;\n"

# Each has its helpers, the cases of a switch on the first byte, and the seeds.
CASES = {
    "accessors and copy loops": (
        """static unsigned a(const uint8_t *at) { return at[0] | at[1] << 8; }
        static unsigned b(const uint8_t *at) { return a(at) | a(at + 2) << 16; }
        static void c(uint8_t *to, const uint8_t *at, size_t n) { while (n--) *to++ = *at++; }""",
        """case 'a': sink = a(data + size - 1); break; // BUG
        case 'b': sink = a(size == 1 ? NULL : data); break; // BUG
        case 'c': sink = b(data); break; // BUG
        case 'd': sink = b(data + 1); break; // BUG
        case 'e': { uint8_t t[2]; c(t, data, size); break; } // BUG
        case 'f': { uint8_t t[300]; c(t, data, 9); break; } // BUG""",
        "a b c cx cxx d exx f",
    ),
    "a reader that trusts its caller": (
        """struct reader { const uint8_t *bytes; size_t at; };
        static unsigned next(struct reader *r) { return r->bytes[r->at++]; }""",
        """case 'a': { struct reader r = {data, 1};
          sink = next(&r); // BUG
          sink = next(&r); break; }
        case 'b': { struct reader r = {data, 1}; sink = next(&r); break; } // BUG""",
        "a ax b",
    ),
    "a reader whose own check is wrong": (
        """struct reader { const uint8_t *bytes; size_t at, size; };
        static unsigned next(struct reader *r) {
          if (r->at > r->size) return 0;
          return r->bytes[r->at++]; // BUG
        }""",
        """case 'a': { struct reader r = {data, 1, size}; sink = next(&r); break; }
        case 'b': { struct reader r = {data, 2, size}; sink = next(&r); break; }""",
        "a bx",
    ),
    "allocators and reporters": (
        """static void *get(size_t n) { void *p = calloc(1, n); if (!p) exit(1); return p; }
        static void say(const char *what) { puts(what); abort(); }
        static void need(int holds) { if (!holds) say("no"); }""",
        """case 'a': kept = get(4); kept = 0; break; // BUG
        case 'b': kept = get(4); kept = 0; break; // BUG
        case 'c': say("c"); break; // BUG
        case 'd': need(size > 1); break; // BUG
        case 'e': need(size > 2); break; // BUG""",
        "a b c d e",
    ),
    "a name makes no helper": (
        """static void die_alloc(const uint8_t *data) {
          if (data[1] == '!') abort(); // BUG
        }""",
        "case 'a': die_alloc(data); break;\ncase 'b': die_alloc(data); break;",
        "a! b!",
    ),
    "handlers in a table": (
        """static int one(const uint8_t *data, size_t size) { return data[size]; } // BUG
        static int two(const uint8_t *data, size_t size) { return data[size + 1]; } // BUG
        static int (*handlers[])(const uint8_t *, size_t) = {one, two};""",
        "case 'a': case 'b': sink = handlers[*data - 'a'](data, size);",
        "a b",
    ),
    "one wild index": (
        "",
        """case 'a': {
          char *near = malloc(16), *old = malloc(16); free(old);
          sink = near[(long)data[1] * data[1] * data[1] * data[2] * data[2] + data[3]]; // BUG
          free(near); break; }""",
        "a\0\0\x10 a\0\0\x21 a\0\0\x1a a\x7f\x7f\0",
    ),
    "one early free with many uses": (
        "static void drop(void *p) { free(p); }",
        """case 'a': case 'b': case 'c': { char *p = malloc(8);
          drop(p);
          if (*data == 'a') p[0] = 1; // BUG
          if (*data == 'b') sink = p[1];
          if (*data == 'c') drop(p);
          break; }
        case 'd': { char *p = malloc(8);
          drop(p);
          p[0] = 1; break; } // BUG""",
        "a b c d",
    ),
    "pointers held across a move": (
        """struct list { char *items; size_t room; };
        static void grow(struct list *l) { if (l->room < 99) l->items = realloc(l->items, 99); }
        static void one(struct list *l) { char *p = l->items; grow(l);
          *p = 1; } // BUG
        static void two(struct list *l) { char *p = l->items; grow(l);
          *p = 2; } // BUG""",
        "case 'a': case 'b': { struct list l = {malloc(1), 1}; (*data == 'a' ? one : two)(&l); }",
        "a b",
    ),
    "one short block": (
        """struct out { char *at, *end; };
        static void first(struct out *o) { while (o->at != o->end) *o->at++ = 1; } // BUG
        static void second(struct out *o) { while (o->at != o->end) *o->at++ = 2; }""",
        """case 'a': case 'b': { char *p = malloc(7); struct out o = {p, p + 8};
          if (*data == 'a') first(&o); else second(&o); }""",
        "a b",
    ),
    "writes that go further than their checks": (
        """struct out { char *p; size_t at, room; };
        static void one(struct out *o) { if (o->at < o->room) o->p[o->at + 1] = 1; } // BUG
        static void two(struct out *o) { if (o->at >= o->room) return; o->p[o->at++] = 1;
          o->p[o->at++] = 2; } // BUG
        static void all(struct out *o) {
          if (o->at < o->room) memcpy(o->p + o->at, "abc", 4); } // BUG""",
        """case 'a': case 'b': case 'c': { struct out o = {malloc(8), 7, 8};
          if (*data == 'a') one(&o); else if (*data == 'b') two(&o); else all(&o); }""",
        "a b c",
    ),
    "a copy into the helper's own block": (
        """static char *copy(const uint8_t *p, size_t n) { char *q = malloc(n);
          memcpy(q, p, n); return q; }""",
        "case 'a': free(copy(data, 4)); break; // BUG\ncase 'b': free(copy(data, 9)); // BUG",
        "a b",
    ),
    "a length that is tested and not applied": (
        """static int header(const uint8_t *p, size_t n) { if (n == 0) return 0;
          return p[3]; } // BUG""",
        "case 'a': sink = header(data, size); break;\ncase 'b': sink = header(data, size);",
        "a b",
    ),
    "two stray frees": (
        "",
        """case 'a': case 'b': { char *p = malloc(4); free(p);
          if (*data == 'a') free(p); // BUG
          if (*data == 'b') free(p); } // BUG""",
        "a b",
    ),
    "two wrong checks on one block": (
        "",
        """case 'a': case 'b': { char *p = malloc(4);
          if (*data == 'a' && size <= 4) p[size] = 1; // BUG
          if (*data == 'b' && size <= 4) p[size] = 2; // BUG
          free(p); }""",
        "axxx bxxx",
    ),
}


def switch(cases, before=""):
    return harness(f"if (size) switch (*data) {{\n{cases}\n}}", SINK + before)


def blamed_lines(project):
    results = json.loads((project.root / "out.sarif").read_text())["runs"][0]["results"]
    return sorted(n["locations"][0]["physicalLocation"]["region"]["startLine"] for n in results)


@pytest.mark.parametrize("name", CASES)
def test_each_fix_has_one_finding(project, name):
    before, cases, seeds = CASES[name]
    source = switch(cases, before)
    project.write("t.c", source)
    project.json("replay", "t.c", "-i", project.seeds(*seeds.split(" ")), "--sarif", "out.sarif")
    marked = [number for number, line in enumerate(source.splitlines(), 1) if "BUG" in line]
    assert blamed_lines(project) == marked


def test_the_search_tells_the_callers_of_nested_helpers_apart(project):
    """Both fail at one check with one caller, in code that the corpus covers."""
    before = """
      __attribute__((noinline)) unsigned byte(const uint8_t *at) { return *at; }
      __attribute__((noinline)) unsigned word(const uint8_t *at) { return byte(at) * 3; }"""
    cases = """case 'a': sink = word(data + 3); break;
      case 'b': if (size > 5) sink = word(data + 6); break;"""
    project.write("t.c", switch(cases, before))
    seeds = project.seeds("a0000000", "b0000000", "b")
    assert len(project.fuzz("t.c", "-i", seeds, runs=30_000, sanitize="address")["findings"]) == 2


def many_callers(count, fixed=0):
    before = "static void work(int n) { char b[2]; if (!(FIXED)) b[2 + n / 99] = 1; }"
    cases = "\n".join(f"case {65 + n}: work({n}); break;" for n in range(count))
    return switch(cases, f"#define FIXED {fixed}\n{before}")


def test_a_finding_keeps_an_input_for_each_stack_up_to_its_cap(project):
    project.write("t.c", many_callers(12))
    seeds = project.seeds(*(chr(65 + n) for n in range(12)))
    (finding,) = project.fuzz("t.c", "-i", seeds, runs=3000, sanitize="address")["findings"]
    inputs = {Path(each).read_bytes()[:1] for each in (finding["input"], *finding["other_inputs"])}
    assert len(inputs) == MAX_STACKS


@pytest.mark.parametrize("command", [["replay", "out"], ["run", "out", "--runs", 0]])
def test_a_bug_is_not_fixed_while_another_of_its_stacks_fails(project, command):
    project.write("t.c", many_callers(2))
    (old,) = project.fuzz("t.c", "-i", project.seeds("A", "B"), sanitize="address")["findings"]
    first, other = (Path(each).read_bytes()[0] for each in (old["input"], *old["other_inputs"]))
    project.write("t.c", many_callers(2, fixed=f"n == {first - 65}"))
    assert project.json(*command).status == 1
    (new,) = project.json("findings", "out")["findings"]
    assert (new["id"], Path(new["input"]).read_bytes()[0]) == (old["id"], other)
    project.write("t.c", many_callers(2, fixed=1))
    assert project.json(*command).status == project.json("findings", "out").status == 0


def test_the_gravest_come_first(project):
    cases = """case 'a': kept = malloc(1); kept = 0; break;
      case 'b': { int n = 2147483647; sink = n + *data; break; }
      case 'c': abort();
      case 'd': sink = *(volatile int *)0; break;
      case 'e': sink = data[size]; break;
      case 'f': { char *p = malloc(1); p[size] = 0; }"""
    run = project.fuzz(project.write("t.c", switch(cases)), runs=3000, sanitize=None)
    ranked = [each["frames"][0]["line"] for each in run["findings"]]
    assert ranked == sorted(ranked, reverse=True) and len(ranked) == 6


def test_the_closing_summary_of_fifty_findings_fits_a_screen(project, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    project.write("t.c", switch("\n".join(f"case {n}: abort();" for n in range(50))))
    seeds = project.seeds(*(bytes([n]) for n in range(50)))
    run = project.text("run", "t.c", "-i", seeds, "--runs", 0, "--sanitize", "none", "-o", "out")
    assert "50 findings" in run.out and "and 35 more" in run.out
    assert sum(len(line) // 81 + 1 for line in run.out.splitlines()) <= 24


def test_a_bug_stays_open_when_an_edit_changes_what_is_a_helper(project):
    before = """static int get(const uint8_t *p) { return p[8]; }
      static void one(const uint8_t *p) { sink = FIRST; }
      static void two(const uint8_t *p) { sink = get(p); }"""
    cases = "case 'a': one(data); break;\ncase 'b': two(data);"
    project.write("t.c", switch(cases, before.replace("FIRST", "get(p)")))
    project.fuzz("t.c", "-i", project.seeds("a", "b"), runs=0, sanitize="address")
    project.write("t.c", switch(cases, before.replace("FIRST", "0")))
    assert len(project.json("replay", "out")["gone"]) == 1
    assert len(project.json("findings", "out")["findings"]) == 1
