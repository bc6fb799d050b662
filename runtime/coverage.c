/* Testing and clearing the counters after each input. */
#include "runtime.h"

extern uint8_t __pyfuzz_counters[] WEAK; /* The link defines it if the build has counters. */

static uint32_t counter_count, counter_bytes, chunk_count;
static scan_function *scan;
static uint8_t *stash;
static uint32_t *stashed_numbers;

uint32_t pyfuzz_counter_count(void) { return counter_count; }

/* The counters keep their link-time address, so they are valid from the first instruction. */
void pyfuzz_share_counters(int descriptor) {
  counter_count = pyfuzz_channel->counter_count;
  counter_bytes = pyfuzz_channel->counter_bytes;
  if (!counter_count) return;
  size_t size = round_up((size_t)counter_count * counter_bytes + 1, MIN_PAGE_BYTES);
  chunk_count = round_up((size_t)counter_count * counter_bytes, CHUNK_BYTES) / CHUNK_BYTES;
  scan = pyfuzz_widest_scan();
  stash = shared_at(pyfuzz_channel->stash_offset);
  stashed_numbers = (uint32_t *)(stash + size);

  /* ifunc resolvers have already counted. */
  memcpy(shared_at(pyfuzz_channel->startup_offset), __pyfuzz_counters, size);
  pyfuzz_share(__pyfuzz_counters, size, descriptor, pyfuzz_channel->counters_offset);
}

void pyfuzz_discard_coverage(void) {
  if (counter_count) memset(__pyfuzz_counters, 0, (size_t)chunk_count * CHUNK_BYTES);
}

static uint32_t count_at(const uint8_t *counters, uint32_t index) {
  return counter_bytes == 1 ? counters[index] : ((const uint32_t *)counters)[index];
}

/* Moves start-up's counts out of the map, so that a child's first input does not get them. */
void pyfuzz_set_startup_counters_aside(void) {
  uint64_t *counters = (uint64_t *)__pyfuzz_counters;
  uint64_t *startup = shared_at(pyfuzz_channel->startup_offset);
  for (size_t word = 0; word < chunk_count * (CHUNK_BYTES / sizeof *counters); word++) {
    if (!counters[word]) continue;
    startup[word] |= counters[word];
    counters[word] = 0;
  }
}

/* What main() counted before a late snapshot. Each input starts with it, as in a fresh process. */
static struct carried {
  uint64_t word, counts;
} *carried;
static size_t carried_count;

void pyfuzz_carry_counters(void) {
  uint64_t *counters = (uint64_t *)__pyfuzz_counters;
  size_t words = chunk_count * (CHUNK_BYTES / sizeof *counters);
  carried = pyfuzz_map_guarded((words + 1) * sizeof *carried, MAP_PRIVATE, -1);
  for (size_t word = 0; word < words; word++)
    if (counters[word]) carried[carried_count++] = (struct carried){word, counters[word]};
  pyfuzz_discard_coverage();
}

static uint8_t bucket(uint8_t count) {
  static const uint8_t low[] = {LOW_NIBBLE_BUCKETS}, high[] = {HIGH_NIBBLE_BUCKETS};
  return count >> 4 ? high[count >> 4] : low[count];
}

static void list_hits(uint32_t chunks, uint8_t *seen) {
  struct hit *hits = shared_at(pyfuzz_channel->hits_offset);
  uint32_t end = pyfuzz_channel->hits_end, per_chunk = CHUNK_BYTES / counter_bytes;
  for (uint32_t chunk = 0; chunk < chunks; chunk++) {
    uint32_t first = stashed_numbers[chunk] * per_chunk;
    for (uint32_t id = first; id < first + per_chunk && id < counter_count; id++) {
      uint32_t count = count_at(stash + chunk * CHUNK_BYTES, id - first);
      hits[end] = (struct hit){id, count};
      end += count != 0;
    }
  }
  for (uint32_t hit = pyfuzz_channel->hits_end; seen && hit < end; hit++)
    seen[hits[hit].id] |= bucket(hits[hit].count);
  pyfuzz_channel->hits_end = end;
}

/* Tells whether the input has hit a counter with fewer errors than any before it. */
static bool is_cleaner(uint32_t chunks, uint8_t grade) {
  uint8_t *cleanest = shared_at(pyfuzz_channel->cleanest_offset), is_better = 0;
  for (uint32_t chunk = 0; chunk < chunks; chunk++) {
    const uint8_t *restrict counts = stash + chunk * CHUNK_BYTES;
    uint8_t *restrict best = cleanest + stashed_numbers[chunk] * CHUNK_BYTES;
    for (int place = 0; place < CHUNK_BYTES; place++) {
      uint8_t own = counts[place] ? grade : 0, better = own > best[place] ? own : best[place];
      is_better |= better ^ best[place];
      best[place] = better;
    }
  }
  return is_better;
}

/* Lists the input's hits if they are wanted or novel, and tells whether it did. A stopped input
 * is compared with those that were stopped like it, so that it hides nothing from the corpus. */
bool pyfuzz_collect_coverage(uint32_t index, enum status status, bool wanted) {
  struct channel *channel = pyfuzz_channel;
  if (UNLIKELY(!counter_count)) return wanted;
  uint8_t *seen = shared_at(!is_stop(status)             ? channel->seen_offset
                            : status == STATUS_OVERSIZED ? channel->oversized_seen_offset
                                                         : channel->failed_seen_offset);
  uint8_t errors = channel->counts_errors ? __pyfuzz_counters[channel->error_counter] : MAX_ERRORS;
  struct summary summary = scan(__pyfuzz_counters, seen, chunk_count, stash, stashed_numbers);
  channel->paths[index] = summary.path;
  channel->readings[index].work = summary.work;
  channel->readings[index].errors = errors < MAX_ERRORS ? errors : MAX_ERRORS;
  channel->novelty[index] = status == STATUS_OK ? summary.novelty : 0;

  bool is_sought = is_stop(status) || (status == STATUS_OK && channel->reporting == REPORT_NOVEL);
  bool novel = summary.novelty && is_sought;
  if (errors < MAX_ERRORS && is_sought && status == STATUS_OK) novel |= is_cleaner(summary.chunks, MAX_ERRORS - errors);
  if (UNLIKELY(novel || wanted)) list_hits(summary.chunks, novel ? seen : NULL);
  return novel || wanted;
}

/* AFL++'s switches. The probes always count, so turning them on again undoes what they have counted
 * since. A build with wide counters is for reports, which show all that ran. */
extern int __pyfuzz_afl_starts_off WEAK;
static bool is_off;

static size_t switched_bytes(void) { return counter_bytes == 1 ? (size_t)chunk_count * CHUNK_BYTES : 0; }

void __pyfuzz_afl_off(void) {
  if (!is_off && switched_bytes()) memcpy(stash, __pyfuzz_counters, switched_bytes());
  is_off = true;
}

void __pyfuzz_afl_on(void) {
  if (is_off && switched_bytes()) memcpy(__pyfuzz_counters, stash, switched_bytes());
  is_off = false;
}

void __pyfuzz_afl_discard(void) {
  if (switched_bytes()) memset(is_off ? stash : __pyfuzz_counters, 0, switched_bytes());
}

void __pyfuzz_afl_skip(void) {
  __pyfuzz_afl_discard();
  __pyfuzz_afl_off();
}

void pyfuzz_start_counting(void) {
  is_off = false;
  for (size_t index = 0; UNLIKELY(index < carried_count); index++)
    ((uint64_t *)__pyfuzz_counters)[carried[index].word] = carried[index].counts;
  if (UNLIKELY(&__pyfuzz_afl_starts_off)) __pyfuzz_afl_skip();
}
