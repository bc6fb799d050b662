/* Measuring an input's loops, its stack depth and its allocations. passes/meters.py adds the code.
 *
 * Edge counters stop at 254, so they cannot tell a long loop from an endless one. Fuel can: each
 * iteration burns one unit, and large copies and allocations burn by their size. */
#include "runtime.h"

enum { FUEL_PER_INPUT_BYTE = 32, FIRST_DEPTH_BYTES = 4096, MAX_DEPTH_BYTES = 1 << 28 };

/* A page of its own, which is shared so that the server can read it after the child's end. */
_Alignas(MAX_PAGE_BYTES) union meters __pyfuzz_meters;
extern uint8_t __pyfuzz_peaks[] WEAK; /* The link defines it, with PEAK_FEATURES counters. */

void pyfuzz_start_meters(void) {
  struct channel *channel = pyfuzz_channel;
  int64_t fuel = channel->fuel + (int64_t)FUEL_PER_INPUT_BYTE * channel->sizes[channel->cursor];
  if (!channel->earlier_inputs) fuel += channel->setup_fuel;
  __pyfuzz_meters.fuel = __pyfuzz_meters.given = channel->fuel ? fuel : INT64_MAX;
  __pyfuzz_meters.stack_low = __pyfuzz_meters.stack_base = (uintptr_t)__builtin_frame_address(0);
}

static uint32_t clamped(uint64_t value) { return value < UINT32_MAX ? value : UINT32_MAX; }

/* Records the readings of the input in progress, and marks a feature for each peak's magnitude. */
void pyfuzz_read_meters(void) {
  struct channel *channel = pyfuzz_channel;
  uint64_t depth = __pyfuzz_meters.stack_base - __pyfuzz_meters.stack_low;
  struct reading reading = {
      .fuel = clamped(__pyfuzz_meters.given - __pyfuzz_meters.fuel),
      .depth = depth < MAX_DEPTH_BYTES ? depth : 0, /* Another thread's stack lies anywhere. */
      .allocated = clamped(channel->allocated),
  };
  channel->readings[channel->cursor] = reading;
  __pyfuzz_meters.given = __pyfuzz_meters.fuel;
  if (!channel->has_checks) return;
  if (reading.depth >= FIRST_DEPTH_BYTES) __pyfuzz_peaks[__builtin_clz(reading.depth)] = 1;
  if (reading.allocated) __pyfuzz_peaks[PEAK_FEATURES / 2 + __builtin_clz(reading.allocated)] = 1;
}

static void run_dry(const void *place) {
  if (pyfuzz_may_stop() && pyfuzz_channel->fuel) {
    pyfuzz_channel->site = hash_on(1, (uintptr_t)place);
    pyfuzz_stop(STATUS_OVERSIZED);
  }
  if (pyfuzz_is_child || !pyfuzz_channel) __pyfuzz_meters.fuel = __pyfuzz_meters.given = INT64_MAX;
}

SLOW_PATH void __pyfuzz_out_of_fuel(void) { run_dry(__builtin_return_address(0)); }

/* For work that is about to be done. What cannot be paid for is neither done nor counted. */
void pyfuzz_burn(size_t fuel, const void *place) {
  if (UNLIKELY(__pyfuzz_meters.fuel < clamped(fuel))) run_dry(place);
  __pyfuzz_meters.fuel -= clamped(fuel);
}
