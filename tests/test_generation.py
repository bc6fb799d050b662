"""Harnesses for libraries that have none: they find the bugs, and break no rule."""

import os
import shutil
import subprocess
from codecs import BOM_UTF8
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyfuzz.harness.names import split_words
from tests.project import HEADERS, PYFUZZ

LIBRARIES = Path(__file__).with_name("libraries")
BUG = 'if (size > 2 && !memcmp(data, "bug", 3)) *(volatile char *)(data + size); // BUG\n'


def bug_lines(path):
    return [n for n, line in enumerate(path.read_text().splitlines(), 1) if "// BUG" in line]


def found_lines(run):
    return sorted(each["frames"][0]["line"] for each in run["findings"])


def library(project, code, header=None):
    if header:
        project.write("lib.h", f"#include <stddef.h>\n{header}\n")
    return project.write("lib.c", HEADERS + '#include "lib.h"\n' * bool(header) + code)


def generate(project, *words):
    run = project.json("harness", *words, "-o", "fuzz")
    assert run.status == 0, run.out
    return run, [Path(each["file"]).read_text() for each in run["harnesses"]]


def test_each_shape_of_c_interface_gives_its_bug_and_nothing_else(project):
    for ending in ".c", ".h":
        shutil.copy(LIBRARIES / f"shapes{ending}", ".")
    run = project.fuzz("shapes.c", runs=150_000, sanitize="address,leak")
    assert found_lines(run) == bug_lines(LIBRARIES / "shapes.c")
    assert (run["skipped"], run["dropped"]) == ([], [])
    assert "writes harnesses" in run.err
    for each in run["harnesses"]:
        assert len(Path(each["file"]).read_text().splitlines()) < 60
        project.clang("-fsyntax-only", "-Werror", "-Wall", "-std=c99", "-I.", each["file"])


@pytest.mark.slow
def test_each_shape_of_cxx_interface_gives_its_bug_and_nothing_else(project):
    source = LIBRARIES / "classes.cpp"
    run = project.fuzz(source, "-std=c++20", runs=100_000, sanitize="address,leak")
    assert found_lines(run) == bug_lines(source)
    assert run["skipped"] == [{"function": "shapes::convert", "reason": "is a template"}]


def test_the_campaign_keeps_its_harness_and_serves_the_other_commands(project):
    library(project, f"void parse(const char *data, size_t size) {{\n{BUG}}}")
    first = project.fuzz("lib.c", "--stop-on-finding", sanitize="address,leak")
    assert found_lines(first) == bug_lines(project.root / "lib.c")
    (file,) = (Path(each["file"]) for each in first["harnesses"])
    assert file.parent == project.root / "out/harnesses"
    file.write_text(edited := file.read_text() + "/* Mine. */\n")
    assert "Using the harnesses" in project.fuzz("lib.c", runs=10, sanitize="address,leak").err
    assert file.read_text() == edited

    Path("out").rename("moved")
    assert project.json("findings", "moved").kinds == first.kinds
    assert project.json("replay", "moved", "-i", "moved/default/crashes").kinds == first.kinds
    assert "lib.c" in project.text("cov", "moved").out


def test_the_files_repeat_build_with_libfuzzer_and_spare_the_users_edits(project):
    project.write("src/internal.h", "int helper(const char *text);")
    header = '#include <stddef.h>\r\n#define BY "M\xfcller"\r\n/** Gr\xf6\xdfe */\r\n'
    header += "int parse(const char *data, size_t size);"
    project.write("include/lib.h", BOM_UTF8 + header.encode("latin-1"))
    code = f"""#include "lib.h"\n#include "internal.h"
        int helper(const char *text) {{ return text[40] ? 1 : 0; }}
        int parse(const char *data, size_t size) {{\n{BUG} return size > 40 && helper(data); }}"""
    words = project.write("src/lib.c", HEADERS + code), "-Iinclude"
    run, (text,) = generate(project, *words)
    assert [each["functions"] for each in run["harnesses"]] == [["parse"]]
    assert '#include "lib.h"' in text
    project.clang("-fsanitize=fuzzer,address", "fuzz/fuzz_parse.c", *words, "-o", "fuzzer")
    ended = subprocess.run(
        ["./fuzzer", project.write("bug", "bug")], capture_output=True, text=True
    )
    assert "heap-buffer-overflow" in ended.stderr

    project.write("fuzz/fuzz_parse.c", "mine")
    assert generate(project, *words)[1] == [text]
    assert Path("fuzz/fuzz_parse.c").read_text() == "mine"


@pytest.mark.parametrize("product", ["libparse.a", "libparse.so"])
def test_a_built_library_gets_its_harness(project, product):
    header = "void parse(const char *data, size_t size);"
    library(project, f"void parse(const char *data, size_t size) {{\n{BUG}}}", header)
    compiler = f"{PYFUZZ}-cc"
    making = (
        f"ar rc {product} lib.o"
        if product.endswith(".a")
        else f"{compiler} -shared lib.o -o {product}"
    )
    subprocess.run(f"{compiler} -fPIC -c lib.c && {making}", shell=True, check=True)
    run = project.fuzz(product, "--stop-on-finding", sanitize="address,leak")
    assert found_lines(run) == bug_lines(project.root / "lib.c")


def test_misuse_is_mended_or_dropped_and_is_no_finding(project):
    header = """typedef struct doc doc;
        doc *doc_parse(const char *data, size_t size);
        char *doc_to_string(doc *d);
        int doc_number(const doc *d);
        void doc_free(doc *d);
        int sum_table(const char *data, size_t size);"""
    code = """struct doc { char *text; };
        static int *table;
        doc *doc_parse(const char *data, size_t size) {
          assert(size >= 2);
          if (*data != '{') return NULL;
          doc *d = malloc(sizeof *d);
          d->text = strndup(data, size);
          return d;
        }
        static char *same(char *text) { return strchr(text, *text); }
        char *doc_to_string(doc *d) { return d->text[0] ? same(d->text) : NULL; }
        int doc_number(const doc *d) { assert(d->text[1] == '1'); return 1; }
        void doc_free(doc *d) { free(d->text), free(d); }
        int sum_table(const char *data, size_t size) { return table[0] + (size && *data); }"""
    run = project.fuzz(library(project, code, header), sanitize="address,leak")
    assert run.kinds == []
    assert run["harnesses"][0]["functions"] == ["doc_parse", "doc_free", "doc_to_string"]
    assert [each["function"] for each in run["dropped"]] == ["doc_number", "sum_table"]
    for each in run["dropped"]:
        assert each["frames"][0]["function"] == each["function"]
        assert Path(each["input"]).is_file()


def test_a_leak_on_every_error_is_the_librarys(project):
    code = """int parse(const char *data, size_t size) {
          char *volatile copy = strndup(data, size); // BUG
          if (size < 2 || memcmp(data, "ok", 2)) return -1;
          free(copy);
          return 0;
        }"""
    run = project.fuzz(library(project, code), sanitize="address,leak")
    assert (run.kinds, found_lines(run)) == (["leak"], bug_lines(project.root / "lib.c"))


def test_where_no_harness_can_be_made_the_message_has_a_skeleton(project):
    header = "int add(int a, int b); int launch(const char *command);"
    code = "int add(int a, int b) { return a + b; } int launch(const char *c) { return system(c); }"
    run = project.text("run", library(project, code, header), "-o", "out")
    assert run.status == 2
    assert "add takes no bytes" in run.err
    assert not os.path.lexists("out")
    project.write("mine.c", run.err[run.err.index("#include") :])
    assert project.text("build", "mine.c", "lib.c", "--sanitize", "none", "-o", "t").status == 0


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("t.cc", "int LLVMFuzzerTestOneInput"),
        ("t.c", "int LLVMFuzzerTestOneImput"),
        ("t.c", "static int LLVMFuzzerTestOneInput"),
        ("t.c", "int mian"),
    ],
)
def test_a_near_entry_point_stays_an_error(project, name, start):
    project.write(name, f"{HEADERS}{start}(const uint8_t *data, size_t size) {{ return size; }}")
    run = project.fuzz(name)
    assert run.status == 2
    assert start.split()[-1] in run["error"].partition("defines")[2]


def test_a_header_that_cannot_serve_is_named(project):
    library(project, "int parse(const char *text) { return *text; }")
    project.write("broken.h", "unknown_type parse(const char *text);")
    for header, words in ("absent.h", "no file"), ("broken.h", "unknown_type"):
        run = project.json("harness", "lib.c", "--api", header, "-o", "fuzz")
        assert (run.status, header in run["error"], words in run["error"]) == (2, True, True)


@given(st.lists(st.from_regex("[a-z]{2,8}", fullmatch=True), min_size=1, max_size=5))
def test_each_style_of_name_has_the_same_words(words):
    styles = "_".join(words), "_".join(words).upper(), "ns::" + "".join(map(str.title, words))
    assert {split_words(each) for each in styles} == {tuple(words)}


SOUND = """#include <stdbool.h>
typedef struct { bool is_deep; int width; } shape;
int indent(const char *line, int tab_size) {
  int width = 0;
  for (; *line == ' ' || *line == 9; line++) width += *line == 9 ? tab_size : 1;
  return width;
}
bool measure(const char *text, int *count, shape *out) {
  for (*count = 0; *text; text++) *count += *text == ' ';
  return out->is_deep = *count > 3;
}
void expand(const uint8_t *in, size_t n, uint8_t *out) {
  for (size_t at = 0; at + 1 < n; out += in[at], at += 2) memset(out, in[at + 1], in[at]);
}
int copy(const char *src, char *dst, int src_size, int dst_capacity) {
  for (int at = 0; at < src_size && at < dst_capacity; at++) dst[at] = src[at];
  return 0;
}
struct reader { void (*fail)(void); size_t (*read)(void *, void *, size_t); };
void *rd_open(size_t (*read)(void *user, void *buffer, size_t size)) {
  struct reader *r = calloc(1, sizeof *r);
  return r->read = read, r;
}
void rd_set_fatal_handler(void *h, void (*fail)(void)) { ((struct reader *)h)->fail = fail; }
int rd_next(void *h) {
  struct reader *r = h; char byte;
  if (!r->read(NULL, &byte, 1)) return 0;
  if (byte == '!') { if (r->fail) r->fail(); abort(); }
  return 1;
}
void rd_close(void *h) { free(h); }
"""


@pytest.mark.slow
def test_a_sound_library_without_a_header_is_driven_whole_and_has_no_finding(project):
    run = project.fuzz(library(project, SOUND), runs=100_000, sanitize="address,leak")
    assert (run.kinds, run["skipped"]) == ([], [])
