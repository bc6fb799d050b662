/* The target's own calls to the allocator. Small blocks are reused, and large ones count as work:
 * filling a gigabyte takes a second, and no edge shows it. */
#include "runtime.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "spares.h"

enum { MAX_COPIED_BYTES = 4096 };

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *block, size_t size);
void *__libc_malloc(size_t size) WEAK;
extern char __libc_single_threaded WEAK;

/* operator new, and delete without and with a size. A C program has none. */
void *__real__Znwm(size_t size) WEAK;
void __real__ZdlPv(void *block) WEAK;
void __real__ZdlPvm(void *block, size_t size) WEAK;
static bool operators_use_malloc;

static bool is_standard(void *operator) {
  Dl_info found;
  return !operator || (dladdr(operator, &found) && strstr(found.dli_fname, "c++.so"));
}

/* Not under a sanitizer, nor under an allocator of the target's. */
void pyfuzz_keep_spare_blocks(void) {
  void *(*volatile in_use)(size_t) = __real_malloc;
  if (in_use != __libc_malloc || !&__libc_single_threaded) return;
  may_keep = &__libc_single_threaded;
  operators_use_malloc =
      is_standard(__real__Znwm) && is_standard(__real__ZdlPv) && is_standard(__real__ZdlPvm);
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

void *__wrap_malloc(size_t size) { return take_spare(size) ?: __real_malloc(counted(size)); }

void *__wrap_calloc(size_t count, size_t size) {
  size_t bytes;
  void *block = __builtin_mul_overflow(count, size, &bytes) ? NULL : take_spare(counted(bytes));
  return block ? memset(block, 0, bytes) : __real_calloc(count, size);
}

void __wrap_free(void *block) {
  if (!keep_spare(block)) __real_free(block);
}

void *__wrap_realloc(void *block, size_t size) {
  if (!block) return take_spare(size) ?: __real_realloc(block, counted(size));
  size_t units = units_of(block), room = units * UNIT - sizeof size;
  if (!units || !size || size > MAX_COPIED_BYTES) return __real_realloc(block, counted(size));
  void *moved = __wrap_malloc(size);
  if (!moved) return NULL;
  memcpy(moved, block, size < room ? size : room);
  keep_spare(block);
  return moved;
}

/* A program that needs nothing else of the C++ library is linked without it. */
void *__wrap__Znwm(size_t size) {
  void *block = operators_use_malloc ? take_spare(size) : NULL;
  return block ?: (__real__Znwm ?: __real_malloc)(counted(size));
}

void __wrap__ZdlPv(void *block) {
  if (!operators_use_malloc || !keep_spare(block)) (__real__ZdlPv ?: __real_free)(block);
}

void __wrap__ZdlPvm(void *block, size_t size) {
  if (operators_use_malloc || !__real__ZdlPvm) return __wrap__ZdlPv(block);
  __real__ZdlPvm(block, size);
}
