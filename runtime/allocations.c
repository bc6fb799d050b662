/* The target's own calls to the allocator.
 *
 * Large allocations count as work: filling a gigabyte takes a second, and no edge shows it.
 *
 * Small blocks that are freed are kept for the next input, which mostly asks for the same sizes.
 * To glibc they stay in use, so a block may pass freely between it and the target. */
#include "runtime.h"

#include <string.h>
#include <unistd.h>

enum { LARGE_BYTES = 1 << 16, MAX_SPARE_BYTES = 8 << 20, MAX_COPIED_BYTES = 4096 };
/* glibc's layout: before each block stands its size, which includes that word, and some flags. */
enum { UNIT = 16, MIN_UNITS = 2, PREVIOUS_IN_USE = 1 };

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *block, size_t size);
void __real_free(void *block);
void *__libc_malloc(size_t size) WEAK;
extern char __libc_single_threaded WEAK;

struct spare {
  struct spare *next;
  uintptr_t seal; /* Shows a second free, and a write after the first. */
};

static struct spare *spares[LARGE_BYTES / UNIT + 2];
static size_t spare_bytes;
static const char *may_keep = "";

/* Not under a sanitizer, nor under an allocator of the target's. */
void pyfuzz_keep_spare_blocks(void) {
  void *(*volatile in_use)(size_t) = __real_malloc;
  if (in_use == __libc_malloc && &__libc_single_threaded) may_keep = &__libc_single_threaded;
}

static uintptr_t seal(const struct spare *block) {
  return (uintptr_t)block->next ^ (uintptr_t)block ^ 0x9E3779B97F4A7C15u;
}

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

static inline void *take_spare(size_t size) {
  if (size >= LARGE_BYTES || !*may_keep) return NULL;
  size_t units = (size + sizeof size + UNIT - 1) / UNIT;
  units = units < MIN_UNITS ? MIN_UNITS : units;
  struct spare *block = spares[units];
  if (!block) return NULL;
  if (UNLIKELY(block->seal != seal(block))) __builtin_abort();
  spares[units] = block->next;
  spare_bytes -= units * UNIT;
  *block = (struct spare){0};
  return block;
}

/* Sizes that are freed and never asked for would pile up. */
__attribute__((noinline)) static void release_spares(void) {
  for (size_t units = MIN_UNITS; units < LARGE_BYTES / UNIT; units++)
    while (spares[units]) __real_free(take_spare(units * UNIT - sizeof(size_t)));
}

/* Zero for a block that is large, or looks wrong. Those are for glibc to judge. */
static inline size_t units_of(const void *block) {
  if (!*may_keep || (uintptr_t)block % UNIT) return 0;
  size_t size = ((const size_t *)block)[-1] & ~(size_t)PREVIOUS_IN_USE;
  if (size & ~(size_t)(LARGE_BYTES - UNIT) || size < MIN_UNITS * UNIT) return 0;
  if (UNLIKELY(((const struct spare *)block)->seal == seal(block))) __builtin_abort();
  return size / UNIT;
}

void *__wrap_malloc(size_t size) { return take_spare(size) ?: __real_malloc(counted(size)); }

void *__wrap_calloc(size_t count, size_t size) {
  size_t bytes;
  void *block = __builtin_mul_overflow(count, size, &bytes) ? NULL : take_spare(counted(bytes));
  return block ? memset(block, 0, bytes) : __real_calloc(count, size);
}

void __wrap_free(void *pointer) {
  if (!pointer) return;
  size_t units = units_of(pointer);
  if (!units) return __real_free(pointer);
  struct spare *block = pointer;
  block->next = spares[units];
  block->seal = seal(block);
  spares[units] = block;
  if (UNLIKELY((spare_bytes += units * UNIT) > MAX_SPARE_BYTES)) release_spares();
}

void *__wrap_realloc(void *block, size_t size) {
  if (!block) return take_spare(size) ?: __real_realloc(block, counted(size));
  size_t units = units_of(block), room = units * UNIT - sizeof size;
  if (!units || !size || size > MAX_COPIED_BYTES) return __real_realloc(block, counted(size));
  void *moved = __wrap_malloc(size);
  if (!moved) return NULL;
  memcpy(moved, block, size < room ? size : room);
  __wrap_free(block);
  return moved;
}
