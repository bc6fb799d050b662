/* The user's own feedback: libFuzzer's extra counters, and AFL++'s IJON macros.
 * passes/annotations.py gives each a part of the map, if the program uses it. */
#include "runtime.h"

#define DOMAIN(name) ((struct domain){__pyfuzz_##name, (uintptr_t)__pyfuzz_##name##_end - (uintptr_t)__pyfuzz_##name})

extern uint8_t __pyfuzz_edges[] WEAK, __pyfuzz_edges_end[] WEAK;
extern uint8_t __pyfuzz_extra[] WEAK, __pyfuzz_extra_end[] WEAK;
extern uint8_t __pyfuzz_annotated[] WEAK, __pyfuzz_annotated_end[] WEAK;
extern uint8_t __pyfuzz_maxima[] WEAK, __pyfuzz_maxima_end[] WEAK;
extern uint8_t __start___libfuzzer_extra_counters[] WEAK, __stop___libfuzzer_extra_counters[] WEAK;

struct domain {
  uint8_t *counters;
  size_t size;
};

static bool counts(struct domain domain) {
  return domain.size && pyfuzz_counter_count() && pyfuzz_is_child && pyfuzz_channel->phase == PHASE_RUNNING;
}

static uint8_t *counter_for(struct domain domain, uint64_t first, uint64_t second) {
  return &domain.counters[(hash_on(hash_on(hash_on(1, first), second), 0) >> 32) % domain.size];
}

static uint64_t bits_of(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

static size_t extra_bytes(void) {
  size_t size = (uintptr_t)__stop___libfuzzer_extra_counters - (uintptr_t)__start___libfuzzer_extra_counters;
  return size < DOMAIN(extra).size ? size : DOMAIN(extra).size;
}

void pyfuzz_clear_extra_counters(void) {
  if (UNLIKELY(extra_bytes())) memset(__start___libfuzzer_extra_counters, 0, extra_bytes());
}

void pyfuzz_read_extra_counters(void) {
  if (UNLIKELY(extra_bytes())) memcpy(__pyfuzz_extra, __start___libfuzzer_extra_counters, extra_bytes());
}

void __pyfuzz_ijon_set(uint64_t site, uint64_t value, int is_counted) {
  if (!counts(DOMAIN(annotated))) return;
  uint8_t *counter = counter_for(DOMAIN(annotated), site, value);
  *counter += *counter < (is_counted ? UINT8_MAX : 1);
}

/* Marks each edge that was taken in the state that now ends. */
static void leave_state(void) {
  struct domain edges = DOMAIN(edges);
  uint8_t *before = shared_at(pyfuzz_channel->state_offset);
  for (size_t start = 0; pyfuzz_channel->state && start < edges.size; start += CHUNK_BYTES) {
    if (!memcmp(before + start, edges.counters + start, CHUNK_BYTES)) continue;
    for (size_t edge = start; edge < start + CHUNK_BYTES; edge++)
      if (before[edge] != edges.counters[edge]) *counter_for(DOMAIN(annotated), ~edge, pyfuzz_channel->state) |= 1;
  }
  memcpy(before, edges.counters, round_up(edges.size, CHUNK_BYTES));
}

void __pyfuzz_ijon_state(uint64_t state) {
  if (!counts(DOMAIN(annotated)) || state == pyfuzz_channel->state) return;
  leave_state();
  __pyfuzz_ijon_set(0, pyfuzz_channel->state = state, false);
}

void __pyfuzz_ijon_max(uint64_t site, double value) {
  if (!counts(DOMAIN(maxima))) return;
  struct maximum *maximum = &pyfuzz_channel->maxima[(hash_on(hash_on(1, site), 0) >> 32) % MAX_MAXIMA];
  if (value != value || (maximum->is_set && value <= maximum->value)) return;
  maximum->value = value;
  maximum->is_set = true;
}

/* Each value is a feature, but only while no input has done better. `may_set_records` is false for
 * an input that cannot join the corpus, since the others could then not keep up with it. */
void pyfuzz_read_annotations(bool may_set_records) {
  struct channel *channel = pyfuzz_channel;
  if (UNLIKELY(channel->state)) leave_state(), channel->state = 0;
  for (size_t slot = 0; UNLIKELY(DOMAIN(maxima).size) && slot < MAX_MAXIMA; slot++) {
    struct maximum *maximum = &channel->maxima[slot];
    if (!maximum->is_set) continue;
    maximum->is_set = false;
    if (maximum->has_record && maximum->value < maximum->record) continue;
    *counter_for(DOMAIN(maxima), slot, bits_of(maximum->value)) = 1;
    if (may_set_records) maximum->record = maximum->value, maximum->has_record = true;
  }
}
