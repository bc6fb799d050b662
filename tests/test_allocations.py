"""The runtime's reuse of freed blocks changes nothing that a program may rely on."""

import subprocess

import pytest

from pyfuzz.executor.executor import EVERY_OUTCOME
from pyfuzz.executor.outcome import Status
from tests.project import harness

CHURN = """
    static struct { unsigned char *bytes; size_t size; } blocks[64];
    unsigned seed = size;
    for (int round = 0; round < 4000; round++) {
      int slot = rand_r(&seed) % 64;
      size_t old = blocks[slot].size, wanted = 1 + rand_r(&seed) % (2 << rand_r(&seed) % 17);
      unsigned char *block = blocks[slot].bytes;
      for (size_t n = 0; n < old; n += 7) assert(block[n] == slot + 1);
      switch (rand_r(&seed) % 4) {
      case 0: free(block); block = malloc(wanted); break;
      case 1: free(block); block = calloc(wanted, 1); assert(!*block && !block[wanted - 1]); break;
      case 2: block = realloc(block, wanted); assert(!old || block[0] == slot + 1); break;
      case 3: free(block); block = (unsigned char *)strdup("from libc"); wanted = 9;
      }
      blocks[slot].bytes = memset(block, slot + 1, blocks[slot].size = wanted);
    }"""

OWN_OPERATORS = """
    alignas(16) static char arena[64];
    static size_t deleted;
    void *operator new(size_t size) { *(size_t *)(arena + 8) = 48; return arena + 16; }
    void operator delete(void *block) noexcept { deleted++; }"""


def statuses(project, name, code, inputs, *more):
    with project.target(project.write(name, code), *more).fast_executor() as executor:
        return {each.status for each in executor.run_all(inputs, EVERY_OUTCOME)}


def test_blocks_keep_their_bytes_however_they_are_made(project):
    assert statuses(project, "t.c", harness(CHURN), [bytes(n) for n in range(40)]) == {Status.OK}


@pytest.mark.parametrize(
    "misuse", ["free(block);", "block = realloc(block, 9);", "block[8] ^= 1; block = malloc(2000);"]
)
def test_misuse_of_a_freed_block_is_a_crash(project, misuse):
    body = f"static char *volatile block; block = malloc(2000); free(block); {misuse}"
    assert statuses(project, "t.c", harness(body), [b""]) == {Status.CRASH}


@pytest.mark.parametrize(("before", "check"), [("", "1"), (OWN_OPERATORS, "deleted == ++calls")])
def test_operator_new_works_and_may_be_replaced(project, before, check):
    body = f"""static size_t calls; static int *volatile number;
               number = new int(7); assert(*number == 7); delete number; assert({check});"""
    assert statuses(project, "t.cc", harness(body, before), [b""] * 3) == {Status.OK}


def test_an_overflow_into_the_next_block_is_still_caught_on_free(project):
    body = """static char *volatile first, *volatile second;
              first = malloc(2000); second = malloc(2000);
              memset(first, 'A', 2000 + size); free(first);"""
    assert statuses(project, "t.c", harness(body), [bytes(24)]) == {Status.CRASH}


@pytest.mark.parametrize("name", ["malloc", "free"])
def test_the_targets_own_wrapper_sees_every_call(project, name):
    kind, argument = ("void *", "size_t") if name == "malloc" else ("void ", "void *")
    wrapper = f"""static volatile int calls; {kind}__real_{name}({argument});
                  {kind}__wrap_{name}({argument} it) {{ calls++; return __real_{name}(it); }}"""
    body = "int before = calls; void *volatile block = malloc(9); free(block);"
    code = harness(f"{body} assert(calls == before + 1);", wrapper)
    assert statuses(project, "t.c", code, [b""] * 3, f"-Wl,--wrap={name}") == {Status.OK}


def test_blocks_are_reused_through_pointers_which_keep_their_value(project):
    project.write("lib.c", "#include <stdlib.h>\nint is_free(void *it) { return it == free; }")
    project.clang("-shared", "-fPIC", "lib.c", "-o", "libit.so")
    body = """static void (*volatile release)(void *) = free;
              char *volatile first = malloc(3000), *volatile second;
              release(first);
              assert(is_free(release));
              second = malloc(2000); /* glibc would cut this from the first. */
              assert(first != second && first == malloc(3000));"""
    code = harness(body, "int is_free(void *);")
    assert statuses(project, "t.c", code, [b""], "libit.so") == {Status.OK}


def test_operator_new_from_a_native_archive_is_used(project):
    project.write(
        "own.cc", f"#include <stddef.h>\n{OWN_OPERATORS.replace('static size_t', 'size_t')}"
    )
    project.clang("-c", "-fPIC", "own.cc")
    subprocess.run(["ar", "rc", "libown.a", "own.o"], check=True)
    body = "static size_t calls; int *volatile n = new int; delete n; assert(deleted == ++calls);"
    code = harness(body, "extern size_t deleted;")
    assert statuses(project, "t.cc", code, [b""] * 3, "libown.a") == {Status.OK}
