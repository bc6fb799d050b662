/* libFuzzer's contract. */
#include "runtime.h"

int LLVMFuzzerInitialize(int *argc, char ***argv) WEAK;
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t limit, unsigned seed) WEAK;
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *out, size_t limit, unsigned seed) WEAK;

enum { MALLOC_ALIGNMENT = 16, INPUT_REDZONE_BYTES = 1024 - SEAL_BYTES };

static harness_function *harness;
static bool was_overwritten;

/* The engine's own mutators do this, so that none is written twice. */
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t limit) {
  struct channel *channel = pyfuzz_channel;
  if (!pyfuzz_is_child || !limit) return size;
  uint8_t *shared = shared_at(channel->mutation_offset);
  channel->mutation_limit = limit < MAX_MUTATION ? limit : MAX_MUTATION;
  channel->mutation_size = size < channel->mutation_limit ? size : channel->mutation_limit;
  memcpy(shared, data, channel->mutation_size);
  pyfuzz_ask_for_mutation();
  memcpy(data, shared, channel->mutation_size);
  return channel->mutation_size;
}

/* The batch holds parents, each with room to grow. A parent's partner is the one after it. */
static void mutate_in_place(uint8_t *batch, uint8_t *spare) {
  struct channel *channel = pyfuzz_channel;
  uint32_t index = channel->cursor, partner = (index + 1) % channel->count;
  uint8_t *parent = batch + channel->offsets[index];
  size_t size = channel->sizes[index], limit = channel->mutant_limit;
  unsigned seed = (channel->mutation_seed + index) * 2654435761u;
  if (channel->mutation == MUTATION_CROSS_OVER) {
    size = LLVMFuzzerCustomCrossOver(parent, size, batch + channel->offsets[partner],
                                     channel->sizes[partner], spare, limit, seed);
  } else {
    size = LLVMFuzzerCustomMutator(memcpy(spare, parent, size), size, limit, seed);
  }
  if (size && size <= limit) memcpy(parent, spare, channel->sizes[index] = size);
}

/* Runs the input again in read-only memory, so that the write itself faults. */
static void find_write_to_input(const uint8_t *data, size_t size) {
  uint8_t *copy = memcpy(pyfuzz_map_guarded(size, MAP_PRIVATE, -1), data, size);
  mprotect(copy, size, PROT_READ);
  pyfuzz_const_input = (struct range){(uintptr_t)copy, (uintptr_t)copy + size};
  harness(copy, size);
  /* The kernel made the write, or the harness does it only once. */
  pyfuzz_append_text("==pyfuzz== overwrites-input at 0x0\n");
  pyfuzz_channel->verdict = STATUS_CRASH;
  _exit(1);
}

/* ASan sees a read past the end only of a block that has exactly the input's size. */
static int test_heap_copy(const uint8_t *data, size_t size) {
  uint8_t *copy = malloc(size ? size : 1);
  memcpy(copy, data, size);
  /* An empty block would still have one readable byte. */
  mark_arguments(2);
  int result = harness(size ? copy : copy + 1, size);
  was_overwritten = memcmp(copy, data, size);
  if (pyfuzz_is_child && was_overwritten) find_write_to_input(data, size);
  free(copy);
  return result;
}

/* Ends the copy at a guard page, so that reading on never finds an earlier input's bytes. */
static int test_guarded_copy(const uint8_t *data, size_t size, uint8_t *guard) {
  uint8_t *copy = guard - round_up(size, MALLOC_ALIGNMENT);
  memset(guard - MALLOC_ALIGNMENT, 0, MALLOC_ALIGNMENT);
  memcpy(copy, data, size);
  mark_arguments(2);
  return harness(copy, size);
}

/* Puts the copy between two redzones. Most of the second one stays from input to input. */
static int test_fenced_copy(const uint8_t *data, size_t size, uint8_t *guard) {
  uint8_t *seal = guard - SEAL_BYTES, *end = seal - INPUT_REDZONE_BYTES;
  uint8_t *copy = end - round_up(size, MALLOC_ALIGNMENT);
  if (UNLIKELY(*end != POISON || pyfuzz_is_tainted)) memset(end, POISON, INPUT_REDZONE_BYTES);
  memset(end - MALLOC_ALIGNMENT, POISON, MALLOC_ALIGNMENT);
  memcpy(seal, &(uint64_t){seal_for(seal - (copy + size))}, SEAL_BYTES);
  memset(copy - REDZONE_BYTES, POISON, REDZONE_BYTES);
  memcpy(copy - REDZONE_BYTES - SEAL_BYTES, &(uint64_t){seal_for(REDZONE_BYTES)}, SEAL_BYTES);
  memcpy(copy, data, size);
  int result = harness(copy, size);
  if (UNLIKELY(memcmp(copy, data, size) || copy[size] != POISON)) pyfuzz_trip(test_fenced_copy, NULL);
  return result;
}

static int test(const uint8_t *data, size_t size, uint8_t *guard) {
  if (__sanitizer_set_death_callback) return test_heap_copy(data, size);
  return (pyfuzz_channel->has_checks ? test_fenced_copy : test_guarded_copy)(data, size, guard);
}

_Noreturn static void run_batches(void) {
  static jmp_buf recovery_point;
  struct channel *channel = pyfuzz_channel;
  uint8_t *batch = shared_at(channel->data_offset);
  uint8_t *spare = pyfuzz_map_guarded(channel->data_capacity + PAGE_BYTES, MAP_PRIVATE, -1);
  uint8_t *guard = spare + channel->data_capacity + PAGE_BYTES;
  if (channel->warms_up) test(batch, 0, guard);
  pyfuzz_finish_starting();
  if (pyfuzz_mode == MODE_PERSISTENT) {
    pyfuzz_recovery_point = &recovery_point;
    if (_setjmp(recovery_point)) {
      __pyfuzz_stack_seal += SEAL_EPOCH;
      pyfuzz_next_input(STATUS_OK);
    }
  }
  for (;;) {
    pyfuzz_begin_input();
    int result = 0;
    pyfuzz_clear_extra_counters();
    if (UNLIKELY(channel->mutation)) mutate_in_place(batch, spare);
    else result = test(batch + channel->offsets[channel->cursor], channel->sizes[channel->cursor], guard);
    pyfuzz_read_extra_counters();
    pyfuzz_next_input(result == -1 ? STATUS_REJECTED : STATUS_OK);
  }
}

/* Tells whether the harness has left its input as it was. */
bool pyfuzz_test_alone(const uint8_t *data, size_t size) {
  was_overwritten = false;
  test_heap_copy(data, size);
  return !was_overwritten;
}

/* Under the fuzzer, this never returns. */
void pyfuzz_start_harness(int *argc, char ***argv, harness_function *function) {
  harness = function;
  mark_written(argc, sizeof *argc);
  mark_written(argv, sizeof *argv);
  mark_arguments(2);
  if (LLVMFuzzerInitialize) LLVMFuzzerInitialize(argc, argv);
  if (!pyfuzz_is_child) return;
  pyfuzz_catch_exits();
  run_batches();
}
