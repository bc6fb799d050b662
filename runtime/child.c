/* How the fork server's child starts its first input, moves on to the next, and exits. */
#include "runtime.h"

/* Most batches are a few inputs that trim a find, and a new process for each would cost too much. */
enum { TAINTED_INPUTS = 8192 };

enum mode pyfuzz_mode;

/* In reset mode, this returns once for each input. */
void pyfuzz_finish_starting(void) {
  pyfuzz_set_startup_counters_aside();
  /* A fault that start-up handled, such as a probe for an instruction, is not the input's. */
  pyfuzz_channel->verdict = pyfuzz_channel->signal = 0;
  if (pyfuzz_mode == MODE_RESET) pyfuzz_reset_from_here();
  pyfuzz_begin_input();
}

/* Ends the input in progress. Returns only in persistent mode, once there is another. */
void pyfuzz_next_input(enum status status) {
  struct channel *channel = pyfuzz_channel;
  if (UNLIKELY(!pyfuzz_is_child || channel->verdict >= STATUS_CRASH)) _exit(0);
  __pyfuzz_afl_on();
  pyfuzz_account_for_leaks();
  pyfuzz_finish_input(status);
  bool is_spent = pyfuzz_is_tainted && channel->earlier_inputs >= TAINTED_INPUTS;
  if (pyfuzz_mode != MODE_PERSISTENT || (is_spent && channel->cursor >= channel->count)) pyfuzz_end_input();
  if (pyfuzz_end_quarantine) pyfuzz_end_quarantine();
  pyfuzz_await_input();
  channel->has_recovered |= pyfuzz_is_tainted;
}

/* This runs as the last of the program's destructors. */
static void finish_main(void) {
  __pyfuzz_afl_on();
  pyfuzz_account_for_leaks();
  if (pyfuzz_saw_undefined_behaviour && __pyfuzz_sanitizers) fflush(NULL), _exit(1);
  if (!pyfuzz_is_child || pyfuzz_channel->needs_whole_exit) return;
  /* Skip the system libraries' destructors, which are slow compared with a small input. */
  fflush(NULL);
  pyfuzz_end_input();
}

__attribute__((section(".fini_array.00000"), used)) static void (*finish_entry)(void) = finish_main;
