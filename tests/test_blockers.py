"""What a blocker says, and what counts as out of reach."""

import subprocess
from pathlib import Path

import pytest

from tests.project import HEADERS, PYFUZZ, harness


def wide(name, count):
    tests = "".join(f'if (n == {n}) puts("");' for n in range(count))
    return f"void {name}(int n) {{ {tests} }}\n"


def blockers_of(project, *words, inputs=("........",)):
    run = project.json("cov", *words, "-i", project.seeds(*inputs))
    return run, {each["line"]: each for each in reversed(run["blockers"])}


def test_code_behind_a_pointer_goes_to_the_branch_that_takes_its_address(project):
    before = f"""{wide("usual", 0)}{wide("rare", 10)}{wide("tabled", 5)}{wide("listed", 20)}
static void (*const table[])(int) = {{tabled}}, (*const list[])(int) = {{usual, listed}};
static void (*volatile handler)(int) = usual;"""
    body = """if (data[0] == 'R') handler = rare; // takes
if (data[1] == 'C') handler(1); // calls
if (data[2] == 'T') table[data[3] - 'T'](2); // table
handler(data[0]);
list[data[4] == 'L'](3);"""
    _, found = blockers_of(project, project.write("t.c", harness(body, before)))
    behind = [
        found[project.line_of("t.c", n)]["edges_behind"]
        for n in ("// takes", "// calls", "// table")
    ]
    assert behind == [21, 1, 11]


def test_the_wanted_value_is_named(project):
    body = """uint32_t word; memcpy(&word, data, 4);
if (word == 0xDEADBEEF) puts(""); // number
if (!memcmp(data, "GIF89a", 4)) puts(""); // bytes
if (strcmp((char *)data + 7, "key") == 0) puts(""); // string
if (1000 < size) puts(""); // bound
if (data[0] & 0x80) puts(""); // bits
if (word > 0xfffffff0u) puts(""); // unsigned
if (word == size) puts(""); // unknown
switch (data[1]) { // switch
  default: break;
  case PALETTE:
    puts("");
}"""
    name = project.write("t.c", harness(body, "enum { PALETTE = 7 };"))
    _, found = blockers_of(project, name, inputs=[b".......\0"])
    expected = {"number": 0xDEADBEEF, "bytes": "GIF8", "string": "key", "bound": 1001,
                "unsigned": 0xFFFFFFF1, "bits": 128, "unknown": None, "switch": 7}  # fmt: skip
    assert {n: found[project.line_of(name, f"// {n}")]["wanted"] for n in expected} == expected
    assert found[project.line_of(name, "// switch")]["advice"] == "It wants case PALETTE (7)."


OPTIONS = f"""{HEADERS}
struct parser {{ int state, seen, strict, flags; void (*on_text)(int); }};
struct header {{ int kind, length; }};
struct settings {{ int depth, extended; }};
static int verbose;
struct parser *create(int flags) {{
  struct parser *p = calloc(1, sizeof *p);
  p->flags = flags;
  return p;
}}
void set_strict(struct parser *p, int is_on) {{ p->strict = is_on; }}
void set_handler(struct parser *p, void (*f)(int)) {{ p->on_text = f; }}
void be_verbose(void) {{ verbose = 1; }}
void reset(struct parser *p) {{ p->state = 2, p->seen = 3; }}
void write_header(struct header *h, int kind) {{ h->kind = kind; }}
void parse(struct parser *p, const struct settings *s, const uint8_t *data) {{
  if (data[0] == 'S') p->state = 2;
  if (p->state == 2) puts(""); // state
  if (data[1] == 1) p->seen |= 1;
  if (data[2] == 1) p->seen |= 2;
  if (p->seen == 3) puts(""); // mixed
  if (p->strict) puts(""); // strict
  if (p->on_text) p->on_text(1); // handler
  if (verbose) puts(""); // global
  if (p->flags & 4) puts(""); // flags
  if (s->extended) puts(""); // settings
  if (((struct header *)data)->kind == 5) puts(""); // header
}}
"""


def test_an_option_that_the_harness_never_sets_is_named(project):
    before = "struct settings { int depth, extended; }; void *create(int), parse();"
    body = """struct settings s = {0}; // zeroed
void *p = create(1); // passed
parse(p, &s, data);
free(p);"""
    project.write("t.c", harness(body, before))
    _, found = blockers_of(project, "t.c", project.write("lib.c", OPTIONS))

    def cause(marker):
        option = found[project.line_of("lib.c", f"// {marker}")]["option"]
        return option and (option["setters"] or option["fixed_at"]["line"])

    expected = {"state": None, "mixed": None, "strict": ["set_strict"], "handler": ["set_handler"],
                "global": ["be_verbose"], "flags": project.line_of("t.c", "// passed"),
                "settings": project.line_of("t.c", "// zeroed"), "header": None}  # fmt: skip
    assert {marker: cause(marker) for marker in expected} == expected
    assert (
        "call set_strict"
        in project.text("cov", "t.c", "lib.c", "-i", "seeds", "--html", "site").out
        + Path("site/index.html").read_text()
    )


def test_a_branch_that_another_harness_takes_is_no_blocker(project):
    project.write(
        "lib.c",
        HEADERS
        + wide("deep", 3)
        + "void run(int a, int b) {\nif (a) deep(0); // a\nif (b) deep(1); // b\n}",
    )
    for name, flag in (("a.c", 1), ("b.c", 0)):
        project.write(name, harness(f"run({flag}, 0);", "void run(int, int);"))
    run, found = blockers_of(project, "a.c", "b.c", "lib.c")
    assert project.line_of("lib.c", "// a") not in found
    assert [each["edges_behind"] for each in run["blockers"] if each["function"] == "run"] == [1]


@pytest.mark.parametrize("way", ["-rdynamic", "shared"])
def test_exported_functions_that_nothing_names_are_out_of_reach(project, way):
    library = f"""{HEADERS}{wide("by_pointer", 1)}{wide("helper", 2)}{wide("by_name", 4)}
void (*table[])(int) = {{by_pointer}};
void exported(void) {{ helper(1); }}
"""
    project.write("lib.c", library)
    body = "if (size == 99) by_name(1); // BUG\nif (size == 98) table[0](1);"
    project.write("t.c", harness(body, "extern void by_name(int), (*table[])(int);"))
    words = "--cflags=-rdynamic", "lib.c"
    if way == "shared":
        compiler = Path(PYFUZZ).with_name("pyfuzz-cc")
        subprocess.run([compiler, "-shared", "-fPIC", "lib.c", "-o", "libx.so"], check=True)
        words = ("libx.so",)
    run, found = blockers_of(project, "t.c", *words)
    assert sorted(each["function"] for each in run["unreachable"]) == ["exported", "helper"]
    assert found[project.line_of("t.c")]["edges_behind"] == 9
