/* Taking inputs from the batch and reporting on them. Both the server and the child do this. */
#include "runtime.h"

#include <linux/futex.h>

enum { ALLOCATED_BYTES_PER_UNIT = 64 };

static bool has_room_for_report(const struct channel *channel) {
  return channel->hits_capacity - channel->hits_end >= pyfuzz_counter_count() &&
         TEXT_CAPACITY - channel->text_end >= MAX_TEXT_PER_INPUT;
}

static void await_turn(void) {
  uint32_t *turn = &pyfuzz_channel->turn;
  for (uint32_t now; UNLIKELY((now = __atomic_load_n(turn, __ATOMIC_ACQUIRE)) != TARGET_TURN);)
    syscall(SYS_futex, turn, FUTEX_WAIT, now, NULL);
}

static void pass_turn(enum turn turn) {
  __atomic_store_n(&pyfuzz_channel->turn, turn, __ATOMIC_RELEASE);
  syscall(SYS_futex, &pyfuzz_channel->turn, FUTEX_WAKE, 1);
}

/* Hands the turn back to the engine until there is an input to run, and room for its report. */
void pyfuzz_await_input(void) {
  const struct channel *channel = pyfuzz_channel;
  for (;; pass_turn(ENGINE_TURN)) {
    await_turn();
    if (channel->cursor < channel->count && has_room_for_report(channel)) return;
  }
}

void pyfuzz_ask_for_mutation(void) {
  pass_turn(MUTATOR_TURN);
  await_turn();
}

void pyfuzz_finish_input(enum status status) {
  struct channel *channel = pyfuzz_channel;
  uint32_t index = channel->cursor, hits_start = channel->hits_end;
  if (UNLIKELY(channel->verdict)) status = channel->verdict;
  bool failed = status > STATUS_REJECTED;
  bool noteworthy = failed || channel->text_end != channel->text_start;
  bool wanted = noteworthy || channel->reporting == REPORT_ALL;

  if (UNLIKELY(pyfuzz_collect_coverage(index, status == STATUS_OK, wanted))) {
    channel->reports[channel->report_count++] = (struct report){
        .index = index,
        .status = status,
        .allocated = channel->allocated,
        .signal = channel->signal,
        .earlier_inputs = channel->earlier_inputs,
        .hits_start = hits_start,
        .hits_end = channel->hits_end,
        .text_start = channel->text_start,
        .text_end = channel->text_end,
    };
    channel->text_start = channel->text_end;
    channel->verdict = channel->signal = 0;
    /* Further hangs would each cost the whole time limit, so the engine decides what follows. */
    if (status > STATUS_CRASH || status == STATUS_NO_START || (noteworthy && channel->stop_on_failure))
      channel->count = index + 1;
  }
  if (UNLIKELY(channel->allocated) && status != STATUS_OVERSIZED)
    channel->work[index] += channel->allocated / ALLOCATED_BYTES_PER_UNIT;
  channel->allocated = 0;
  channel->cursor = index + 1;
  channel->earlier_inputs++;
  channel->executed++;
  channel->phase = PHASE_IDLE;
}
