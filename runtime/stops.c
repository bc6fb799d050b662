/* Ending an input early and cheaply: when a check trips, its fuel runs out, or a known crash recurs.
 *
 * A new process costs as much as a thousand inputs. So where stops are frequent, a harness jumps
 * back to its loop instead. That may leave the target's state half updated, so such a tainted
 * process soon ends, and an input that fails in a new way there gets a fresh one. */
#include "runtime.h"

enum { PROBES = 8, FREQUENT_WITHIN = 2048, MAX_LEAKED_BYTES = 64 << 20 };

jmp_buf *pyfuzz_recovery_point;
bool pyfuzz_is_tainted;

/* When the table has no room, the site shares a count with another. */
uint64_t *pyfuzz_site_count(uint64_t key) {
  struct failure_site *site;
  for (uint64_t probe = 0; probe < PROBES; probe++) {
    site = &pyfuzz_channel->failure_sites[((key >> 32) + probe) % MAX_FAILURE_SITES];
    if (!site->key) site->key = key;
    if (site->key == key) break;
  }
  return &site->count;
}

bool pyfuzz_may_stop(void) {
  return pyfuzz_is_child && pyfuzz_channel->stops && pyfuzz_channel->phase == PHASE_RUNNING;
}

/* Tells whether the site has failed before in an untainted process. */
bool pyfuzz_note_site(uint64_t key) {
  bool is_known = *pyfuzz_site_count(key) >= FULL_REPORTS;
  if (!is_known && pyfuzz_is_tainted) {
    pyfuzz_channel->phase = PHASE_ABANDONED;
    __real__exit(0);
  }
  pyfuzz_channel->site = key;
  return is_known;
}

_Noreturn void pyfuzz_stop(enum status status) {
  static uint64_t leaked;
  struct channel *channel = pyfuzz_channel;
  channel->verdict = status;
  leaked += channel->allocated;
  bool is_frequent = pyfuzz_is_tainted || channel->earlier_inputs < FREQUENT_WITHIN;
  bool is_possible = pyfuzz_recovery_point && is_alone() && !channel->never_recovers;
  if (!is_possible || !is_frequent || leaked > MAX_LEAKED_BYTES) __real__exit(0);
  channel->has_recovered = pyfuzz_is_tainted = true;
  _longjmp(*pyfuzz_recovery_point, 1);
}

/* `check` is the address of the check that fired. Tells whether that counts. */
bool pyfuzz_note_check(const void *check, const void *caller) {
  /* The cmplog build, which has no counters, leaves the alarms to the fast one. */
  if (!pyfuzz_may_stop() || !pyfuzz_channel->counter_count) return false;
  struct channel *channel = pyfuzz_channel;
  for (uint32_t index = 0; index < channel->muted_count; index++)
    if (channel->muted[index] == (uintptr_t)check) return false;
  pyfuzz_note_site(hash_on(hash_on(0, (uintptr_t)check), (uintptr_t)caller));
  channel->check = (uintptr_t)check;
  return true;
}

void pyfuzz_trip(const void *check, const void *caller) {
  if (pyfuzz_note_check(check, caller)) pyfuzz_stop(STATUS_TRIPPED);
}
