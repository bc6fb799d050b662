/* The cmplog build's hooks, which log the operands of the comparisons that the engine names. */
#include "runtime.h"

enum { RECENT = 1024, MAX_PER_SITE = 24, MAX_MEASUREMENTS = 8, MAX_MEASURED_BYTES = 1 << 17 };
enum { MAX_STRINGS_PER_SITE = 256, MAX_WORD = 256, CASE_BIT = 0x20, LOOKUPS = 64 };

extern const char __executable_start, edata;

/* An entry of either table is valid only for the input that wrote it, so neither is cleared. */
static uint64_t recent[RECENT];
static struct site {
  uint64_t input, count, place;
  const uint8_t *base; /* The last pointer that was measured, and the bytes that it has room for. */
  size_t room, measurements;
} sites[RECENT];

static bool is_wanted(const uint8_t *flag) {
  return *flag & SITE_LOGGED && pyfuzz_is_child && pyfuzz_channel->phase == PHASE_RUNNING;
}

static struct site *site_of(const uint8_t *flag) {
  struct site *site = &sites[(flag - __pyfuzz_flags) % RECENT];
  uint64_t input = pyfuzz_channel->executed + 1;
  if (site->input != input) *site = (struct site){.input = input};
  return site;
}

/* Keeps a site's first distinct records, and its last, which shows how far a loop has come. */
static bool record(const uint8_t *flag, struct comparison entry, uint64_t hash) {
  struct channel *channel = pyfuzz_channel;
  entry.site = flag - __pyfuzz_flags;
  entry.input = channel->cursor;
  hash = hash_on(hash_on(hash, entry.site), channel->executed + 1);
  if (recent[hash >> 54] == hash || channel->comparison_count >= MAX_COMPARISONS) return false;
  recent[hash >> 54] = hash;

  struct site *site = site_of(flag);
  if (site->count++ < MAX_PER_SITE) site->place = channel->comparison_count++;
  ((struct comparison *)shared_at(channel->comparisons_offset))[site->place] = entry;
  return true;
}

/* Tells whether the comparison is forced. */
bool __pyfuzz_log_values(const uint8_t *flag, uint64_t first, uint64_t second) {
  if (is_wanted(flag))
    record(flag, (struct comparison){.operands = {first, second}}, hash_on(hash_on(1, first), second));
  return *flag & SITE_FORCED;
}

void __pyfuzz_log_pointers(const uint8_t *flag, uintptr_t first, uintptr_t second) {
  __pyfuzz_log_values(flag, first, second);
}

/* The bytes up to the next redzone, or SIZE_MAX if none is near. */
static size_t room_at(const uint8_t *start) {
  for (size_t room = 0, step; room < MAX_MEASURED_BYTES; room += step) {
    step = MIN_PAGE_BYTES - (uintptr_t)(start + room) % MIN_PAGE_BYTES;
    if (!pyfuzz_is_readable(start + room)) break;
    const uint8_t *end = pyfuzz_find_redzone(start + room, step);
    if (end) return end - start;
  }
  return SIZE_MAX;
}

/* Logs a count of elements against the number that fit at `base`. */
void __pyfuzz_log_extent(const uint8_t *flag, uint64_t count, const uint8_t *base, size_t size) {
  if (!is_wanted(flag) || !size) return;
  struct site *site = site_of(flag);
  if (site->base != base) {
    if (site->measurements++ >= MAX_MEASUREMENTS) return;
    site->base = base;
    site->room = room_at(base);
  }
  if (base && site->room != SIZE_MAX) __pyfuzz_log_values(flag, count, site->room / size);
}

static bool holds(const uint8_t *element, size_t size, uint64_t value) { return !memcmp(element, &value, size); }

/* Logs an index against one whose element compares the other way with `wanted`. */
void __pyfuzz_log_lookup(const uint8_t *flag, uint64_t index, const uint8_t *array, uint64_t length,
                         uint64_t size, uint64_t wanted) {
  static struct lookup { const uint8_t *flag, *array; uint64_t place; } lookups[LOOKUPS][2];
  if (!is_wanted(flag) || index >= length) return;
  bool is_equal = holds(array + index * size, size, wanted);
  struct lookup *known = &lookups[(flag - __pyfuzz_flags) % LOOKUPS][is_equal];
  /* A batch searches only once, since the array may be large. */
  if (known->flag != flag || (!pyfuzz_channel->cursor && !site_of(flag)->measurements++)) {
    *known = (struct lookup){flag, array, 0};
    while (known->place < length && holds(array + known->place * size, size, wanted) == is_equal) known->place++;
  }
  if (known->array == array && known->place < length) __pyfuzz_log_values(flag, index, known->place);
}

struct string {
  const char *start;
  size_t limit;
  bool ends_at_nul;
};

/* The real comparison stops at the first difference, so the next page may be unreadable. */
static uint32_t copy_readable(char *to, struct string from, uint64_t *hash) {
  uint32_t size = 0;
  for (; size < from.limit && size < MAX_STRING; size++) {
    const char *at = from.start + size;
    if (size && (uintptr_t)at % MIN_PAGE_BYTES == 0 && !pyfuzz_is_readable(at)) break;
    if (!(to[size] = *at) && from.ends_at_nul) break;
    *hash = hash_on(*hash, *at);
  }
  return size;
}

static bool is_programs_own(const char *pointer) {
  return pointer >= &__executable_start && pointer < &edata;
}

static void log_strings(const uint8_t *flag, struct string first, struct string second) {
  struct channel *channel = pyfuzz_channel;
  if (!first.start || !second.start || site_of(flag)->count >= MAX_STRINGS_PER_SITE) return;
  if (channel->strings_end > STRINGS_CAPACITY - 2 * MAX_STRING) return;
  bool swap = is_programs_own(first.start); /* A constant comes second. */
  struct comparison entry = {.has_constant = swap != is_programs_own(second.start)};
  char *text = shared_at(channel->strings_offset);
  uint64_t hash = 1, end = channel->strings_end;
  for (int side = 0; side < 2; side++) {
    entry.operands[side] = end;
    end += entry.sizes[side] = copy_readable(text + end, side == swap ? first : second, &hash);
  }
  if (record(flag, entry, hash)) channel->strings_end = end;
}

void __pyfuzz_log_strings(const uint8_t *flag, const char *first, size_t first_limit,
                          const char *second, size_t second_limit, int end_at_nul) {
  if (is_wanted(flag))
    log_strings(flag, (struct string){first, first_limit, end_at_nul & 1},
                (struct string){second, second_limit, end_at_nul & 2});
}

/* A loop compares two strings by their characters. Logs the rest of both from where they differ. */
void __pyfuzz_log_cursors(const uint8_t *flag, const char *first, const char *second) {
  if (is_wanted(flag) && (*first ^ *second) & ~CASE_BIT)
    log_strings(flag, (struct string){first, MAX_WORD, true}, (struct string){second, MAX_WORD, true});
}

void __pyfuzz_log_wide(const uint8_t *flag, __uint128_t first, __uint128_t second) {
  __pyfuzz_log_strings(flag, (char *)&first, sizeof first, (char *)&second, sizeof second, 0);
}
