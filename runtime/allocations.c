/* Counting large allocations as work. Filling a gigabyte takes a second, and no edge shows it. */
#include "runtime.h"

void *__libc_malloc(size_t size) WEAK;
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *block, size_t size);

/* With checks, filling a block burns fuel too. Without them, the block is taken to be filled. */
enum { BYTES_PER_FUEL = 2048, UNCHECKED_BYTES_PER_FUEL = 8 };

static void count_large(size_t size, const void *caller) {
  struct channel *channel = pyfuzz_channel;
  if (!pyfuzz_is_child || channel->phase != PHASE_RUNNING) return;
  if (channel->has_checks && size > channel->memory_limit) pyfuzz_trip(caller, NULL);
  size = size < UINT32_MAX ? size : UINT32_MAX;
  channel->allocated += size;
  pyfuzz_burn(size / (channel->has_checks ? BYTES_PER_FUEL : UNCHECKED_BYTES_PER_FUEL), caller);
}

size_t pyfuzz_counted(size_t size, const void *caller) {
  if (UNLIKELY(size >= LARGE_BYTES)) count_large(size, caller);
  return size;
}

static void *counted_malloc(size_t size) {
  return __real_malloc(pyfuzz_counted(size, __builtin_return_address(0)));
}

static void *counted_calloc(size_t count, size_t size) {
  size_t bytes;
  bool overflows = __builtin_mul_overflow(count, size, &bytes);
  pyfuzz_counted(overflows ? SIZE_MAX : bytes, __builtin_return_address(0));
  return __real_calloc(count, size);
}

static void *counted_realloc(void *block, size_t size) {
  return __real_realloc(block, pyfuzz_counted(size, __builtin_return_address(0)));
}

/* These are weak, so that the target's own wrappers take precedence. */
void *__wrap_malloc(size_t size) WEAK __attribute__((alias("counted_malloc")));
void *__wrap_calloc(size_t count, size_t size) WEAK __attribute__((alias("counted_calloc")));
void *__wrap_realloc(void *block, size_t size) WEAK __attribute__((alias("counted_realloc")));

/* Tells whether the target's allocations reach glibc through the counting wrappers alone. */
bool pyfuzz_allocates_plainly(void) {
  void *volatile in_use[] = {malloc, calloc, realloc, __real_malloc};
  return in_use[0] == counted_malloc && in_use[1] == counted_calloc &&
         in_use[2] == counted_realloc && in_use[3] == __libc_malloc;
}
