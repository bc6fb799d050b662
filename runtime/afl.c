/* What AFL++'s macros expand to. Outside the fuzzer, the loop runs once, on standard input. */
#include "runtime.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BUFFER_BYTES = 1 << 28 };

static uint8_t *buffer;
static size_t length;
static bool is_filled;

/* It never moves, since harnesses ask for it once. A reset covers only what is mapped early. */
static void map_buffer(void) {
  if (!buffer) buffer = pyfuzz_map_guarded(BUFFER_BYTES, MAP_PRIVATE, -1);
}

static void fill_buffer(void) {
  const struct channel *channel = pyfuzz_channel;
  memset(buffer, 0, length);
  if (channel) {
    length = channel->sizes[channel->cursor];
    memcpy(buffer, shared_at(channel->data_offset + channel->offsets[channel->cursor]), length);
  } else {
    for (ssize_t got; (got = read(STDIN_FILENO, buffer + length, BUFFER_BYTES - length)) > 0;)
      length += got;
  }
  is_filled = true;
}

uint8_t *__pyfuzz_afl_buffer(void) {
  map_buffer();
  return buffer;
}

unsigned __pyfuzz_afl_length(void) {
  map_buffer();
  if (!is_filled) fill_buffer();
  return length;
}

void __pyfuzz_afl_init(void) {
  const struct channel *channel = pyfuzz_channel;
  if (!pyfuzz_is_worker || channel->entry != ENTRY_DEFERRED || channel->phase != PHASE_STARTING)
    return;
  map_buffer();
  pyfuzz_finish_starting();
}

int __pyfuzz_afl_loop(unsigned rounds) {
  (void)rounds; /* A worker is replaced when it has grown, not by a count. */
  static bool has_begun;
  if (!pyfuzz_is_worker) return has_begun ? 0 : (has_begun = true);
  if (has_begun) {
    pyfuzz_next_input(STATUS_OK);
    if (!buffer) pyfuzz_rewrite_input_file();
    pyfuzz_channel->phase = PHASE_RUNNING;
  } else {
    has_begun = true;
    pyfuzz_finish_starting();
  }
  if (buffer) fill_buffer();
  return 1;
}
