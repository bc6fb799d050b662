"""The runtime's reuse of freed blocks changes nothing that a program may rely on."""

import pytest

from pyfuzz.executor.outcome import Reporting, Status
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


def statuses(project, name, code, inputs):
    with project.target(project.write(name, code)).fast_executor() as executor:
        return {each.status for each in executor.run_all(inputs, Reporting.ALL)}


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
