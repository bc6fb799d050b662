/* The slow paths of the memory checks, which passes/checks.py adds to the target.
 *
 * Objects are fenced by redzones of one byte value, POISON, and freed blocks are filled with it.
 * A check only compares the byte that is about to be accessed with that value, so it needs no
 * shadow memory. Data can hold the value too. A true redzone is told by the seal at its far end,
 * which gives its length. */
#include "runtime.h"

/* The target changes this when it unwinds, so that the redzones of dead frames stop counting. */
uint64_t __pyfuzz_stack_seal = SEAL + SEAL_EPOCH;

/* Tells whether the byte may be read, given that its neighbour on the other side may. */
static bool can_step_to(const uint8_t *at, int step) {
  return (uintptr_t)at % MIN_PAGE_BYTES != (step > 0 ? 0 : MIN_PAGE_BYTES - 1) || pyfuzz_is_readable(at);
}

/* Follows the poison from `at` in one direction. Returns how far, and whether a seal covers `at`. */
static size_t follow(const uint8_t *at, int step, bool *is_sealed) {
  const uint8_t *end = at;
  size_t length = 0;
  *is_sealed = false;
  for (; *end == POISON; length++)
    if (length > MAX_REDZONE_BYTES || !can_step_to(end += step, step)) return length;
  const uint8_t *last = end + step * (SEAL_BYTES - 1);
  if ((uintptr_t)last / MIN_PAGE_BYTES != (uintptr_t)end / MIN_PAGE_BYTES && !pyfuzz_is_readable(last))
    return length;
  uint64_t seal;
  memcpy(&seal, step > 0 ? end : last, sizeof seal);
  uint64_t covered = (uint16_t)(seal >> SEAL_LENGTH_SHIFT);
  seal -= covered << SEAL_LENGTH_SHIFT;
  *is_sealed = (seal == SEAL || seal == __pyfuzz_stack_seal) && length <= covered;
  return length;
}

static bool is_redzone(const uint8_t *at) {
  bool ahead, behind;
  __pyfuzz_meters.fuel -= follow(at, 1, &ahead) + follow(at, -1, &behind);
  return ahead || behind;
}

/* The first byte of a redzone in the range, or null. */
const uint8_t *pyfuzz_find_redzone(const uint8_t *at, size_t size) {
  for (const uint8_t *found; size && (found = memchr(at, POISON, size));) {
    if (is_redzone(found)) return found;
    /* Data that ends in the poison value runs straight on into the redzone. */
    bool is_sealed;
    size_t run = follow(found, 1, &is_sealed), left = size - (found - at);
    size_t skipped = run < left ? run : left;
    if (skipped > 1 && is_redzone(found + skipped - 1)) return found + skipped - 1;
    at = found + skipped;
    size = left - skipped;
  }
  return NULL;
}

/* Data that is all poison makes this slow, which must not count when triage judges a hang. */
SLOW_PATH void __pyfuzz_saw_poison(const uint8_t *at, const void *caller) {
  if (pyfuzz_may_stop() && is_redzone(at)) pyfuzz_trip(__builtin_return_address(0), caller);
}

SLOW_PATH void __pyfuzz_redzone_overwritten(const void *caller) {
  pyfuzz_trip(__builtin_return_address(0), caller);
}

/* The input goes on, as it does under UBSan, since the index may be harmless. */
SLOW_PATH void __pyfuzz_bad_index(const void *caller) {
  pyfuzz_note_check(__builtin_return_address(0), caller);
}

static inline void check_range(const uint8_t *at, size_t size, const void *check, const void *caller) {
  enum { BYTES_PER_FUEL = 32, FAULTING_BYTES_PER_FUEL = 2 };
  /* A short range cannot jump a redzone, so its two ends tell. */
  if (size <= REDZONE_BYTES && (!size || (*at != POISON && at[size - 1] != POISON))) return;
  if (size >= LARGE_BYTES) {
    /* A length that has wrapped around is a bug, and not just a slow input. */
    if (pyfuzz_find_redzone(at, LARGE_BYTES)) pyfuzz_trip(check, caller);
    pyfuzz_burn(size / FAULTING_BYTES_PER_FUEL, check);
    at += size - LARGE_BYTES; /* Reading all of it would double its page faults. */
    size = LARGE_BYTES;
  }
  __pyfuzz_meters.fuel -= size / BYTES_PER_FUEL;
  if (pyfuzz_may_stop() && UNLIKELY(pyfuzz_find_redzone(at, size))) pyfuzz_trip(check, caller);
}

void __pyfuzz_check_range(const uint8_t *at, size_t size, const void *caller) {
  check_range(at, size, __builtin_return_address(0), caller);
}

void __pyfuzz_check_string(const char *text, const void *caller) {
  check_range((const uint8_t *)text, strlen(text) + 1, __builtin_return_address(0), caller);
}
