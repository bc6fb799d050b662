/* Small blocks that the target frees are kept for the next input, which mostly asks for the same
 * sizes. To glibc they stay in use, so a block may pass freely between it and the target.
 * allocations.c alone includes this. */

enum { LARGE_BYTES = 1 << 16, MAX_SPARE_BYTES = 8 << 20 };

/* glibc's layout: before each block stands its size, which includes that word, and some flags. */
enum { UNIT = 16, MIN_UNITS = 2, PREVIOUS_IN_USE = 1 };

struct spare {
  struct spare *next;
  uintptr_t seal; /* Shows a second free, and a write after the first. */
};

static struct spare *spares[LARGE_BYTES / UNIT + 2];
static size_t spare_bytes;
static const char *may_keep = ""; /* Points to glibc's flag for having only one thread. */

void __real_free(void *block);

static inline uintptr_t seal(const struct spare *block) {
  return (uintptr_t)block->next ^ (uintptr_t)block ^ 0x9E3779B97F4A7C15u;
}

static inline void *take_spare(size_t size) {
  if (size >= LARGE_BYTES || !*may_keep) return NULL;
  size_t units = (size + sizeof size + UNIT - 1) / UNIT;
  units = units < MIN_UNITS ? MIN_UNITS : units;
  struct spare *block = spares[units];
  if (!block) return NULL;
  if (UNLIKELY(block->seal != seal(block))) abort();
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
static inline size_t units_of(const struct spare *block) {
  if (!block || !*may_keep || (uintptr_t)block % UNIT) return 0;
  size_t size = ((const size_t *)block)[-1] & ~(size_t)PREVIOUS_IN_USE;
  if (size & ~(size_t)(LARGE_BYTES - UNIT) || size < MIN_UNITS * UNIT) return 0;
  if (UNLIKELY(block->seal == seal(block))) abort();
  return size / UNIT;
}

static inline bool keep_spare(struct spare *block) {
  size_t units = units_of(block);
  if (!units) return false;
  block->next = spares[units];
  block->seal = seal(block);
  spares[units] = block;
  if (UNLIKELY((spare_bytes += units * UNIT) > MAX_SPARE_BYTES)) release_spares();
  return true;
}
