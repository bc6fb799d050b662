/* The allocator of a build with checks. It fences each block with redzones, and keeps a freed one
 * poisoned until the input ends. The memory itself comes from glibc.
 *
 *   | size | seal | poison | the target's bytes | poison | seal |
 *
 * The functions are weak, so that a target with its own links. Those are then made weak too, and
 * lose to these, which come first. */
#include "runtime.h"

#include <malloc.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);

enum {
  UNIT = 16,
  CLASSES = LARGE_BYTES / UNIT,
  MAX_EXTRA_REDZONE = 256,
  MAX_QUARANTINED = 1 << 14,
  MAX_QUARANTINED_BYTES = 16 << 20,
  MAX_REUSABLE_BYTES = 32 << 20,
  MAPPED_BYTES = 1 << 20,
  FILL = 0xBE, /* What ASan puts in a new block, so that both builds take the same path. */
};

struct header {
  union {
    struct {
      uint64_t is_live : 1;
      uint64_t alignment_shift : 7; /* 0 for a block whose memory starts with its header. */
      uint64_t size : 56;
    };
    struct header *next; /* In a free list. */
  };
  uint64_t seal;
  uint8_t poison[UNIT];
  uint8_t data[];
};

static struct header *free_lists[CLASSES], *quarantine[MAX_QUARANTINED];
static size_t quarantined, quarantined_bytes, reusable_bytes;

static inline size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

/* From the header's start to the end of the last seal. A larger block gets a wider redzone. */
static inline size_t units_for(size_t size) {
  size_t redzone = REDZONE_BYTES + smaller(size / 8, MAX_EXTRA_REDZONE);
  return (sizeof(struct header) + size + redzone + SEAL_BYTES + UNIT - 1) / UNIT;
}

static inline size_t capacity_of(size_t units) {
  return units * UNIT - sizeof(struct header) - SEAL_BYTES;
}

static inline struct header *header_of(void *block) {
  struct header *header = (struct header *)block - 1;
  return header->seal == seal_for(UNIT) ? header : NULL;
}

static inline void *hand_out(struct header *header, size_t size, size_t units, bool is_zero) {
  *header = (struct header){.is_live = true, .size = size, .seal = seal_for(UNIT)};
  memset(header->poison, POISON, UNIT);
  if (!is_zero) fill(header->data, FILL, smaller(size < UNIT ? UNIT : size, MAX_REDZONE_BYTES + SEAL_BYTES));
  poison(header->data + size, capacity_of(units) - size);
  return header->data;
}

/* The seals must go, or glibc's next user of the memory would seem to be in a redzone. */
static void release(struct header *header, size_t units) {
  size_t capacity = capacity_of(units);
  header->seal = 0;
  memset(header->data + capacity, 0, SEAL_BYTES);
  memset(header->data + smaller(capacity, MAX_REDZONE_BYTES), 0, SEAL_BYTES);
  size_t shift = header->alignment_shift;
  __libc_free(shift ? header->data - ((size_t)1 << shift) : (uint8_t *)header);
}

void pyfuzz_end_quarantine(void) {
  if (!is_alone()) return;
  for (size_t index = 0; index < quarantined; index++) {
    struct header *header = quarantine[index];
    size_t units = units_for(header->size);
    if (units >= CLASSES || header->alignment_shift || reusable_bytes > MAX_REUSABLE_BYTES) {
      release(header, units);
      continue;
    }
    header->next = free_lists[units];
    free_lists[units] = header;
    reusable_bytes += units * UNIT;
  }
  quarantined = quarantined_bytes = 0;
}

static inline void *allocate(size_t size, bool is_zero) {
  if (UNLIKELY(size >> 55)) return errno = ENOMEM, NULL;
  size_t units = units_for(size);
  struct header *header = units < CLASSES && is_alone() ? free_lists[units] : NULL;
  if (header) {
    free_lists[units] = header->next;
    reusable_bytes -= units * UNIT;
    if (is_zero) memset(header->data, 0, size);
  } else {
    header = is_zero ? __libc_calloc(units, UNIT) : __libc_malloc(units * UNIT);
  }
  return header ? hand_out(header, size, units, is_zero) : NULL;
}

static inline void deallocate(void *block, const void *check) {
  struct header *header = block ? header_of(block) : NULL;
  if (!header) return __libc_free(block); /* glibc judges what is not ours. */
  if (UNLIKELY(!header->is_live)) {
    pyfuzz_trip(check, NULL);
    abort();
  }
  /* This catches the writes of code without checks, such as a system library. */
  if (UNLIKELY(header->data[header->size] != POISON)) pyfuzz_trip(check, NULL);
  size_t units = units_for(header->size);
  header->is_live = false;
  if (!is_alone() || units * UNIT > MAX_QUARANTINED_BYTES) return release(header, units);
  poison(header->data, smaller(capacity_of(units), MAX_REDZONE_BYTES));
  if (UNLIKELY(quarantined == MAX_QUARANTINED || quarantined_bytes > MAX_QUARANTINED_BYTES))
    pyfuzz_end_quarantine();
  quarantine[quarantined++] = header;
  quarantined_bytes += units * UNIT;
}

static void *allocate_aligned(size_t alignment, size_t size) {
  if (alignment <= UNIT) return allocate(size, false);
  size_t shift = 64 - __builtin_clzll(alignment - 1), offset = (size_t)1 << shift % 64;
  if (size >> 55 || shift > 32) return errno = ENOMEM, NULL;
  uint8_t *memory = __libc_memalign(offset, offset + units_for(size) * UNIT);
  if (!memory) return NULL;
  struct header *header = (struct header *)(memory + offset) - 1;
  hand_out(header, size, units_for(size), false);
  header->alignment_shift = shift;
  return header->data;
}

WEAK void *malloc(size_t size) { return allocate(size, false); }
WEAK void free(void *block) { deallocate(block, __builtin_return_address(0)); }

WEAK void *calloc(size_t count, size_t size) {
  return allocate(__builtin_mul_overflow(count, size, &size) ? SIZE_MAX : size, true);
}

/* The block always moves, so that a pointer into the old one is caught. */
WEAK void *realloc(void *block, size_t size) {
  struct header *header = block ? header_of(block) : NULL;
  if (block && !header) return __libc_realloc(block, size);
  void *moved = size || !block ? allocate(size, false) : NULL;
  if (!block || (size && !moved)) return moved;
  size_t kept = header->is_live ? smaller(size, header->size) : 0;
  if (kept) memcpy(moved, block, kept);
  __pyfuzz_meters.fuel -= kept / UNIT;
  deallocate(block, __builtin_return_address(0));
  return moved;
}

WEAK void *memalign(size_t alignment, size_t size) { return allocate_aligned(alignment, size); }
WEAK void *aligned_alloc(size_t alignment, size_t size) { return allocate_aligned(alignment, size); }
WEAK void *valloc(size_t size) { return allocate_aligned(PAGE_BYTES, size); }
WEAK void *pvalloc(size_t size) { return allocate_aligned(PAGE_BYTES, round_up(size, PAGE_BYTES)); }

WEAK int posix_memalign(void **result, size_t alignment, size_t size) {
  if (alignment < sizeof(void *) || alignment & (alignment - 1)) return EINVAL;
  void *block = allocate_aligned(alignment, size);
  if (block) *result = block;
  return block ? 0 : ENOMEM;
}

WEAK size_t malloc_usable_size(void *block) {
  struct header *header = block ? header_of(block) : NULL;
  return header ? header->size : 0;
}

/* Large blocks are mapped, so that the pages which the target never touches cost nothing. */
void pyfuzz_prepare_heap(void) {
  mallopt(M_MMAP_THRESHOLD, MAPPED_BYTES);
  mallopt(M_TRIM_THRESHOLD, MAX_REUSABLE_BYTES);
}
