/* The cmplog build's hooks, which log the operands of the comparisons that the engine names. */
#include "runtime.h"

enum { RECENT = 1024, MAX_PER_SITE = 24 };

extern const char __executable_start, edata;

/* An entry of either table is valid only for the input that wrote it, so neither is cleared. */
static uint64_t recent[RECENT];
static struct {
  uint64_t input, count;
} sites[RECENT];

static bool is_wanted(const uint8_t *flag) {
  return *flag & SITE_LOGGED && pyfuzz_is_child && pyfuzz_channel->phase == PHASE_RUNNING;
}

/* Keeps each distinct record, up to a limit for each site. */
static void record(const uint8_t *flag, struct comparison *entry) {
  struct channel *channel = pyfuzz_channel;
  uint64_t input = channel->executed + 1, hash = input, words[sizeof *entry / sizeof hash];
  entry->site = flag - __pyfuzz_flags;
  entry->input = channel->cursor;
  memcpy(words, entry, sizeof words);
  for (size_t index = 0; index < sizeof words / sizeof hash; index++)
    hash = (hash ^ hash >> 29 ^ words[index]) * 0x9E3779B97F4A7C15u;
  if (recent[hash >> 54] == hash || channel->comparison_count >= MAX_COMPARISONS) return;
  recent[hash >> 54] = hash;

  __typeof__(*sites) *site = &sites[entry->site % RECENT];
  site->count = site->input == input ? site->count + 1 : 0;
  site->input = input;
  if (site->count < MAX_PER_SITE)
    ((struct comparison *)shared_at(channel->comparisons_offset))[channel->comparison_count++] = *entry;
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

/* The real comparison stops at the first difference, so the next page may be unreadable. */
static uint8_t copy_readable(uint8_t *to, const char *from, size_t limit, bool ends_at_nul) {
  uint8_t size = 0;
  for (; size < limit && size < OPERAND_BYTES; size++) {
    if (size && (uintptr_t)(from + size) % PAGE_BYTES == 0) {
      int saved_errno = errno;
      bool faults = access(from + size, F_OK) && errno == EFAULT;
      errno = saved_errno;
      if (faults) break;
    }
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
