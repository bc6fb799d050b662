/* Counting large allocations as work. Filling a gigabyte takes a second, and no edge shows it. */
#include "runtime.h"

#include <unistd.h>

enum { LARGE_BYTES = 1 << 16 };

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *block, size_t size);

static void count_large(size_t size) {
  struct channel *channel = pyfuzz_channel;
  if (!pyfuzz_is_worker || channel->phase != PHASE_RUNNING) return;
  channel->allocated += size < UINT32_MAX ? size : UINT32_MAX;
  if (!channel->allocation_budget || channel->allocated <= channel->allocation_budget) return;
  channel->verdict = STATUS_COSTLY;
  _exit(0);
}

static inline size_t counted(size_t size) {
  if (UNLIKELY(size >= LARGE_BYTES)) count_large(size);
  return size;
}

void *__wrap_malloc(size_t size) { return __real_malloc(counted(size)); }
void *__wrap_realloc(void *block, size_t size) { return __real_realloc(block, counted(size)); }

void *__wrap_calloc(size_t count, size_t size) {
  counted(count * size);
  return __real_calloc(count, size);
}
