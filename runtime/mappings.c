/* The runtime's own memory, which a reset leaves alone. */
#include "runtime.h"

#include <sys/mman.h>

enum { GUARD_BYTES = 1 << 16, MAX_OWN_MAPPINGS = 32 };

static uintptr_t starts[MAX_OWN_MAPPINGS];
static size_t count;

void pyfuzz_note_own_mapping(const void *start) {
  if (count < MAX_OWN_MAPPINGS) starts[count++] = (uintptr_t)start;
}

bool pyfuzz_is_own_mapping(uintptr_t start) {
  for (size_t index = 0; index < count; index++)
    if (starts[index] == start) return true;
  return false;
}

/* Guards keep an overflow of a neighbouring mapping out, and catch reads past this one. */
void *pyfuzz_map_guarded(size_t size, int flags, int descriptor) {
  size = round_up(size, PAGE_BYTES);
  int reserve = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  char *area = mmap(NULL, size + 2 * GUARD_BYTES, PROT_NONE, reserve, -1, 0);
  if (area == MAP_FAILED) pyfuzz_die("cannot reserve memory");
  flags |= MAP_FIXED | MAP_NORESERVE | (descriptor < 0 ? MAP_ANONYMOUS : 0);
  area = mmap(area + GUARD_BYTES, size, PROT_READ | PROT_WRITE, flags, descriptor, 0);
  if (area == MAP_FAILED) pyfuzz_die("cannot map memory");
  pyfuzz_note_own_mapping(area);
  return area;
}
