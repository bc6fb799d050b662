/* What AFL++'s macros expand to. Outside the fuzzer, the loop runs once, on standard input. */
#include "runtime.h"

enum { BUFFER_BYTES = 1 << 28 };

/* A reset does not restore this mapping, so the length is stored in it, beside the bytes. */
static struct {
  size_t length;
  _Alignas(16) uint8_t bytes[BUFFER_BYTES];
} *buffer;
static bool is_filled;

/* The buffer never moves, because harnesses ask for its address once. It must be mapped before
 * the snapshot, or a reset would unmap it. */
static void map_buffer(void) {
  if (!buffer) buffer = pyfuzz_map_guarded(sizeof *buffer, MAP_PRIVATE, -1);
}

static void fill_buffer(void) {
  const struct channel *channel = pyfuzz_channel;
  memset(buffer->bytes, 0, buffer->length);
  size_t length = 0;
  if (channel) {
    length = channel->sizes[channel->cursor];
    memcpy(buffer->bytes, shared_at(channel->data_offset + channel->offsets[channel->cursor]), length);
  } else {
    for (ssize_t got; (got = read(STDIN_FILENO, buffer->bytes + length, BUFFER_BYTES - length)) > 0;)
      length += got;
  }
  buffer->length = length;
  is_filled = true;
}

uint8_t *__pyfuzz_afl_buffer(void) {
  map_buffer();
  return buffer->bytes;
}

unsigned __pyfuzz_afl_length(void) {
  map_buffer();
  if (!is_filled) fill_buffer();
  return buffer->length;
}

void __pyfuzz_afl_init(void) {
  const struct channel *channel = pyfuzz_channel;
  if (!pyfuzz_is_child || channel->entry != ENTRY_DEFERRED || channel->phase != PHASE_STARTING)
    return;
  map_buffer();
  pyfuzz_finish_starting();
}

int __pyfuzz_afl_loop(unsigned rounds) {
  static bool has_begun;
  if (!pyfuzz_is_child || pyfuzz_channel->entry != ENTRY_LOOP) return has_begun ? 0 : (has_begun = true);
  if (has_begun) {
    /* Fork mode makes the child exit after its last round. */
    if (rounds && pyfuzz_channel->earlier_inputs + 1 >= rounds) pyfuzz_mode = MODE_FORK;
    pyfuzz_next_input(STATUS_OK);
    if (!buffer) pyfuzz_rewrite_input_file();
    pyfuzz_begin_input();
  } else {
    has_begun = true;
    pyfuzz_finish_starting();
  }
  if (buffer) fill_buffer();
  return 1;
}
