/* Free lists keep the target's small blocks for the next input, which mostly asks for the same
 * sizes. glibc regards them as still in use, so either allocator can free the other's blocks.
 * passes/allocations.py sends the fast build's calls here. */
#include "runtime.h"

#include <dlfcn.h>

enum { MAX_LISTED_BYTES = 8 << 20, MAX_COPIED_BYTES = 4096 };

/* glibc's layout: before each block stands its size, which includes that word, and some flags. */
enum { UNIT = 16, MIN_UNITS = 2, PREVIOUS_IN_USE = 1 };

struct free_block {
  struct free_block *next;
  uintptr_t seal; /* A check word that detects a double free, and a write after free. */
};

static struct free_block *free_lists[LARGE_BYTES / UNIT + 2];
static size_t listed_bytes;
static const char *may_keep = ""; /* Points to glibc's flag for having only one thread. */

static bool operators_use_malloc;

void __libc_free(void *block) WEAK;
/* operator new, and delete without and with a size. */
void *_Znwm(size_t size) WEAK;
void _ZdlPv(void *block) WEAK;
void _ZdlPvm(void *block, size_t size) WEAK;

static bool is_from(void *function, const char *library) {
  Dl_info found;
  return dladdr(function, &found) && strstr(found.dli_fname, library);
}

static bool is_standard(void *operator) {
  return !operator || is_from(operator, "/libstdc++.so") || is_from(operator, "/libc++");
}

/* The lists stay off under a sanitizer, and if the target has its own allocator or wrappers. */
void pyfuzz_enable_free_lists(void) {
  void (*volatile in_use)(void *) = free;
  if (in_use != __libc_free || !pyfuzz_allocates_plainly() || !&__libc_single_threaded) return;
  if (!is_from(__libc_free, "/libc.so")) return; /* tcmalloc and mimalloc define that name too. */
  may_keep = &__libc_single_threaded;
  operators_use_malloc = is_standard(_Znwm) && is_standard(_ZdlPv) && is_standard(_ZdlPvm);
}

static inline uintptr_t seal(const struct free_block *block) {
  return (uintptr_t)block->next ^ (uintptr_t)block ^ 0x9E3779B97F4A7C15u;
}

static inline void *take_block(size_t size) {
  if (size >= LARGE_BYTES || !*may_keep) return NULL;
  size_t units = (size + sizeof size + UNIT - 1) / UNIT;
  units = units < MIN_UNITS ? MIN_UNITS : units;
  struct free_block *block = free_lists[units];
  if (!block) return NULL;
  if (UNLIKELY(block->seal != seal(block))) abort();
  free_lists[units] = block->next;
  listed_bytes -= units * UNIT;
  *block = (struct free_block){0};
  return block;
}

/* Empties the lists, because blocks of a size that is never asked for again would pile up. */
__attribute__((noinline)) static void release_blocks(void) {
  for (size_t units = MIN_UNITS; units < LARGE_BYTES / UNIT; units++)
    while (free_lists[units]) free(take_block(units * UNIT - sizeof(size_t)));
}

/* Returns zero for a block that is large or looks overrun, which leaves it to glibc's checks. */
static inline size_t units_of(const struct free_block *block) {
  if (!block || !*may_keep || (uintptr_t)block % UNIT) return 0;
  size_t size = ((const size_t *)block)[-1] & ~(size_t)PREVIOUS_IN_USE;
  if (size & ~(size_t)(LARGE_BYTES - UNIT) || size < MIN_UNITS * UNIT) return 0;
  size_t next_size = *(const size_t *)((const char *)block + size - sizeof size);
  if (!(next_size & PREVIOUS_IN_USE) || next_size < MIN_UNITS * UNIT || next_size >> 30) return 0;
  if (UNLIKELY(block->seal == seal(block))) abort();
  return size / UNIT;
}

static inline bool keep_block(struct free_block *block) {
  size_t units = units_of(block);
  if (!units) return false;
  block->next = free_lists[units];
  block->seal = seal(block);
  free_lists[units] = block;
  if (UNLIKELY((listed_bytes += units * UNIT) > MAX_LISTED_BYTES)) release_blocks();
  return true;
}

void __pyfuzz_freelist_free(void *block) {
  if (!keep_block(block)) free(block);
}

void *__pyfuzz_freelist_malloc(size_t size) { return take_block(size) ?: malloc(size); }

void *__pyfuzz_freelist_calloc(size_t count, size_t size) {
  size_t bytes;
  void *block = __builtin_mul_overflow(count, size, &bytes) ? NULL : take_block(bytes);
  return block ? memset(block, 0, bytes) : calloc(count, size);
}

void *__pyfuzz_freelist_realloc(void *block, size_t size) {
  if (!block) return take_block(size) ?: realloc(block, size);
  size_t units = units_of(block), room = units * UNIT - sizeof size;
  if (!units || !size || size > MAX_COPIED_BYTES) return realloc(block, size);
  void *moved = __pyfuzz_freelist_malloc(size);
  if (!moved) return NULL;
  memcpy(moved, block, size < room ? size : room);
  __pyfuzz_freelist_free(block);
  return moved;
}

void *__pyfuzz_freelist__Znwm(size_t size) {
  return (operators_use_malloc ? take_block(size) : NULL) ?: _Znwm(pyfuzz_counted(size, __builtin_return_address(0)));
}

void __pyfuzz_freelist__ZdlPv(void *block) {
  if (!operators_use_malloc || !keep_block(block)) _ZdlPv(block);
}

void __pyfuzz_freelist__ZdlPvm(void *block, size_t size) {
  if (!operators_use_malloc || !keep_block(block)) _ZdlPvm(block, size);
}
