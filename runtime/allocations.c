/* Counting large allocations as work. Filling a gigabyte takes a second, and no edge shows it. */
#include "runtime.h"

void *__libc_malloc(size_t size) WEAK;
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *block, size_t size);

static void count_large(size_t size) {
  struct channel *channel = pyfuzz_channel;
  if (!pyfuzz_is_child || channel->phase != PHASE_RUNNING) return;
  channel->allocated += size < UINT32_MAX ? size : UINT32_MAX;
  if (!channel->allocation_budget || channel->allocated <= channel->allocation_budget) return;
  channel->verdict = STATUS_OVERSIZED;
  _exit(0);
}

size_t pyfuzz_counted(size_t size) {
  if (UNLIKELY(size >= LARGE_BYTES)) count_large(size);
  return size;
}

static void *counted_malloc(size_t size) { return __real_malloc(pyfuzz_counted(size)); }

static void *counted_calloc(size_t count, size_t size) {
  pyfuzz_counted(count * size);
  return __real_calloc(count, size);
}

static void *counted_realloc(void *block, size_t size) {
  return __real_realloc(block, pyfuzz_counted(size));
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
