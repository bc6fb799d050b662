/* The program's real entry point: the linker sends `main` here. */
#include "runtime.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int __real_main(int argc, char **argv, char **environment);
int LLVMFuzzerInitialize(int *argc, char ***argv) WEAK;
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) WEAK;
void __asan_init(void) WEAK;

enum { MALLOC_ALIGNMENT = 16 };

/* ASan sees a read past the end only of a block that has exactly the input's size. */
static int test_heap_copy(const uint8_t *data, size_t size) {
  uint8_t *copy = malloc(size ? size : 1);
  memcpy(copy, data, size);
  /* An empty block would still have one readable byte. */
  int result = LLVMFuzzerTestOneInput(size ? copy : copy + 1, size);
  free(copy);
  return result;
}

/* Ends the copy at a guard page, so that reading on never finds an earlier input's bytes. */
static int test_guarded_copy(const uint8_t *data, size_t size, uint8_t *guard) {
  uint8_t *copy = guard - round_up(size, MALLOC_ALIGNMENT);
  memset(guard - MALLOC_ALIGNMENT, 0, MALLOC_ALIGNMENT);
  memcpy(copy, data, size);
  return LLVMFuzzerTestOneInput(copy, size);
}

static void finish_starting(void) {
  pyfuzz_set_startup_counters_aside();
  /* A fault that start-up handled, such as a probe for an instruction, is not the input's. */
  pyfuzz_channel->verdict = pyfuzz_channel->signal = 0;
  if (pyfuzz_mode == MODE_RESET) pyfuzz_reset_from_here();
}

_Noreturn static void run_batches(void) {
  struct channel *channel = pyfuzz_channel;
  const uint8_t *data = shared_at(channel->data_offset);
  size_t capacity = channel->data_capacity;
  uint8_t *guard = (uint8_t *)pyfuzz_map_guarded(capacity, MAP_PRIVATE, -1) + capacity;
  finish_starting();
  for (;;) {
    const uint8_t *input = data + channel->offsets[channel->cursor];
    size_t size = channel->sizes[channel->cursor];
    channel->phase = PHASE_RUNNING;
    int result = __asan_init ? test_heap_copy(input, size) : test_guarded_copy(input, size, guard);
    if (UNLIKELY(!pyfuzz_is_worker || channel->verdict)) _exit(0);
    pyfuzz_account_for_leaks();
    pyfuzz_finish_input(result == -1 ? STATUS_REJECTED : STATUS_OK);
    if (pyfuzz_mode != MODE_PERSISTENT) break;
    while (UNLIKELY(!pyfuzz_await_input())) pyfuzz_hand_back();
  }
  _exit(0);
}

static void replay_file(const char *path) {
  FILE *file = fopen(path, "rb");
  if (!file) pyfuzz_die(path);
  char *data = NULL, block[PAGE_BYTES];
  size_t size = 0;
  FILE *collected = open_memstream(&data, &size);
  for (size_t got; (got = fread(block, 1, sizeof block, file));) fwrite(block, 1, got, collected);
  if (ferror(file)) pyfuzz_die(path);
  fclose(collected);
  fclose(file);
  test_heap_copy((uint8_t *)data, size);
  free(data);
}

static int replay_files(int argc, char **argv) {
  if (argc < 2) fprintf(stderr, "usage: %s FILE...\nTo fuzz it: pyfuzz run %s\n", *argv, *argv);
  for (int index = 1; index < argc; index++)
    if (argv[index][0] != '-') replay_file(argv[index]);
  return 0;
}

int __wrap_main(int argc, char **argv, char **environment) {
  if (LLVMFuzzerTestOneInput) {
    if (LLVMFuzzerInitialize) LLVMFuzzerInitialize(&argc, &argv);
    if (pyfuzz_is_worker) run_batches();
    return replay_files(argc, argv);
  }
  if (pyfuzz_is_worker) {
    finish_starting();
    pyfuzz_channel->phase = PHASE_RUNNING;
  }
  return __real_main(argc, argv, environment);
}

/* The last of the program's destructors. */
static void finish_main(void) {
  pyfuzz_account_for_leaks();
  if (!pyfuzz_is_worker || pyfuzz_channel->needs_whole_exit) return;
  /* What is left is the system libraries' destructors, which cost a sixth of a small input. */
  fflush(NULL);
  _exit(0);
}

__attribute__((section(".fini_array.00000"), used)) static void (*finish_entry)(void) = finish_main;
