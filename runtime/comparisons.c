/* The cmplog build's hooks, which log the operands of the comparisons that the engine names. */
#include "runtime.h"

enum { RECENT = 1024, MAX_PER_SITE = 24, MAX_MEASUREMENTS = 8, MAX_MEASURED_BYTES = 1 << 17 };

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
static void record(const uint8_t *flag, struct comparison *entry) {
  struct channel *channel = pyfuzz_channel;
  uint64_t hash = channel->executed + 1, words[sizeof *entry / sizeof hash];
  entry->site = flag - __pyfuzz_flags;
  entry->input = channel->cursor;
  memcpy(words, entry, sizeof words);
  for (size_t index = 0; index < sizeof words / sizeof hash; index++) hash = hash_on(hash, words[index]);
  if (recent[hash >> 54] == hash || channel->comparison_count >= MAX_COMPARISONS) return;
  recent[hash >> 54] = hash;

  struct site *site = site_of(flag);
  if (site->count++ < MAX_PER_SITE) site->place = channel->comparison_count++;
  ((struct comparison *)shared_at(channel->comparisons_offset))[site->place] = *entry;
}

static void log_integers(const uint8_t *flag, __uint128_t first, __uint128_t second, uint8_t size) {
  struct comparison entry = {.sizes = {size, size}};
  memcpy(entry.operands[0], &first, sizeof first);
  memcpy(entry.operands[1], &second, sizeof second);
  record(flag, &entry);
}

void __pyfuzz_log_values(const uint8_t *flag, uint64_t first, uint64_t second) {
  if (is_wanted(flag)) log_integers(flag, first, second, sizeof first);
}

void __pyfuzz_log_wide(const uint8_t *flag, __uint128_t first, __uint128_t second) {
  if (is_wanted(flag)) log_integers(flag, first, second, sizeof first);
}

void __pyfuzz_log_pointers(const uint8_t *flag, uintptr_t first, uintptr_t second) {
  __pyfuzz_log_values(flag, first, second);
}

/* The bytes up to the next redzone, or SIZE_MAX if none is near. */
static size_t room_at(const uint8_t *start) {
  for (size_t room = 0, step; room < MAX_MEASURED_BYTES; room += step) {
    step = PAGE_BYTES - (uintptr_t)(start + room) % PAGE_BYTES;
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
  if (base && site->room != SIZE_MAX) log_integers(flag, count, site->room / size, sizeof count);
}

/* The real comparison stops at the first difference, so the next page may be unreadable. */
static uint8_t copy_readable(uint8_t *to, const char *from, size_t limit, bool ends_at_nul) {
  uint8_t size = 0;
  for (; size < limit && size < OPERAND_BYTES; size++) {
    if (size && (uintptr_t)(from + size) % PAGE_BYTES == 0 && !pyfuzz_is_readable(from + size)) break;
    if (!(to[size] = from[size]) && ends_at_nul) break;
  }
  return size;
}

static bool is_programs_own(const char *pointer) {
  return pointer >= &__executable_start && pointer < &edata;
}

void __pyfuzz_log_bytes(const uint8_t *flag, const char *first, size_t first_limit,
                        const char *second, size_t second_limit, int ends_at_nul) {
  if (!is_wanted(flag) || !first || !second) return;
  int swap = is_programs_own(first); /* A constant comes second. */
  struct comparison entry = {.has_constant = swap != is_programs_own(second)};
  entry.sizes[swap] = copy_readable(entry.operands[swap], first, first_limit, ends_at_nul);
  entry.sizes[!swap] = copy_readable(entry.operands[!swap], second, second_limit, ends_at_nul);
  record(flag, &entry);
}
