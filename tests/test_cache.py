"""A cache key changes with each of pyfuzz's own files that has a hand in what is cached."""

import functools
import subprocess
import symtable
import sys
from importlib import import_module
from pathlib import Path

import pytest
from numba.core.dispatcher import Dispatcher

from pyfuzz import cache, runtime
from pyfuzz.compiler.builds import build_key
from pyfuzz.compiler.toolchain import Toolchain, find_toolchain
from pyfuzz.search import jit
from tests.project import harness

IMPORTED_FILES = """
import importlib, sys
importlib.import_module(sys.argv[1])
print(*(n.__file__ for name, n in sys.modules.items() if name.startswith("pyfuzz")), sep="\\n")
"""


@pytest.fixture
def unnoticed(monkeypatch):
    """Gives the files that seem to have been edited while the key stays the same."""
    read = Path.read_bytes

    def key_after_editing(key, edited):
        def read_edited(path):
            return read(path) + b"#" * (path == edited)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "read_bytes", read_edited)
            cache.sources_digest.cache_clear()
            return key()

    def find(key, paths):
        usual = key_after_editing(key, None)
        return sorted(path for path in paths if key_after_editing(key, path) == usual)

    yield find
    cache.sources_digest.cache_clear()


def imported_by(module):
    command = [sys.executable, "-c", IMPORTED_FILES, module]
    return set(map(Path, subprocess.check_output(command, text=True).splitlines()))


def test_a_builds_key_covers_the_builder_the_backend_and_the_runtime(unnoticed):
    toolchain = find_toolchain()
    paths = imported_by("pyfuzz.compiler.builder") | imported_by("pyfuzz.compiler.backend")
    paths |= set(Path(runtime.__file__).parent.glob("*.[ch]"))
    assert {"errors.py", "edges.py", "runtime.h"} <= {path.name for path in paths}
    assert unnoticed(lambda: build_key(toolchain), paths) == []


@functools.cache
def defined_in(module):
    table = symtable.symtable(Path(module.__file__).read_text(), module.__name__, "exec")
    return {each.get_name() for each in table.get_symbols() if each.is_assigned()}


def modules_behind_the_kernels():
    """Those whose functions, classes or constants are compiled into some kernel."""
    import_module("pyfuzz.search.worker")
    modules = [module for name, module in sys.modules.items() if name.startswith("pyfuzz.")]
    functions = [
        (module, each.py_func)
        for module in modules
        for each in vars(module).values()
        if isinstance(each, Dispatcher) and each.__module__ == module.__name__
    ]
    found = {module for module, _ in functions}
    for module, function in functions:
        for name in set(function.__code__.co_names) & vars(module).keys():
            value = vars(module)[name]
            found |= {
                n
                for n in modules
                if n is value or (vars(n).get(name) is value and name in defined_in(n))
            }
    return found


def test_the_kernels_key_covers_all_that_is_compiled_into_them(unnoticed):
    paths = {Path(module.__file__) for module in modules_behind_the_kernels()}
    assert {"jit.py", "tuning.py", "table.py"} <= {path.name for path in paths}
    assert unnoticed(jit.cache_directory.__wrapped__, paths) == []


def verdicts_around(project, words, edit):
    before = project.json("replay", *words, "-i", "t.c").kinds
    edit()
    return before, project.json("replay", *words, "-i", "t.c").kinds


def test_an_edit_to_a_header_that_only_asan_includes_rebuilds(project):
    before = '#if __has_feature(address_sanitizer)\n#include "only.h"\n#else\n#define N 0\n#endif'
    project.write("t.c", harness("if (N) abort();", before))
    project.write("only.h", "#define N 1\n")
    verdicts = verdicts_around(project, ["t.c"], lambda: project.write("only.h", "#define N 0\n"))
    assert verdicts == (["abort"], [])


def test_an_edit_to_included_binary_data_rebuilds(project):
    before = r'__asm__(".data\n.globl flag\nflag: .incbin \"data/flag\"\n.text"); extern char flag;'
    project.write("t.c", harness("if (flag == 'y') abort();", before))
    project.write("data/flag", "y")
    verdicts = verdicts_around(project, ["t.c"], lambda: project.write("data/flag", "n"))
    assert verdicts == (["abort"], [])


def test_an_edit_to_an_archive_inside_linker_flags_rebuilds(project):
    def archive(value):
        project.write("lib.c", f"int flag = {value};")
        project.clang("-c", "lib.c")
        subprocess.run(["ar", "rc", "lib.a", "lib.o"], check=True)

    archive(1)
    project.write("t.c", harness("if (flag) abort();", "extern int flag;"))
    words = ["t.c", "-Wl,-z,now,--whole-archive,lib.a,--no-whole-archive"]
    assert verdicts_around(project, words, lambda: archive(0)) == (["abort"], [])


def test_a_new_compiler_behind_a_wrapper_is_noticed(project):
    toolchain = Toolchain(Path(project.write("ccache", "")), Path("llvm/lib/clang/14").absolute())
    project.write("llvm/bin/clang", "old")
    old = toolchain.identity
    project.write("llvm/bin/clang", "newer")
    assert toolchain.identity != old


@pytest.mark.slow
def test_neither_emptied_cache_files_nor_the_users_python_files_stop_a_run(project, monkeypatch):
    monkeypatch.setenv("PYFUZZ_CACHE", str(project.root / "cache"))
    project.write("random.py", "raise SystemExit(9)")
    project.write("t.c", harness("if (size == 2) abort();"))
    for output in ("first", "second"):
        with project.spawn("run", "t.c", "--runs", 999, "--sanitize", "none", "-o", output) as run:
            errors = run.communicate()[1]
            assert run.returncode == 1, errors
        for pattern in ("*.nbc", "*.nbi", "types.py"):
            for path in (project.root / "cache").rglob(pattern):
                path.write_bytes(b"")
