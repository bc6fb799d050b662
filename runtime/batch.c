/* Taking inputs from the batch and reporting on them. Both the server and the child do this. */
#include "runtime.h"

#include <linux/futex.h>

/* In the scheduler's units, which are about a nanosecond. */
enum { STOP_WORK = 10000, ALARM_WORK = 500, NEW_PROCESS_WORK = 300000 };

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

void pyfuzz_begin_input(void) {
  pyfuzz_start_meters();
  pyfuzz_start_counting();
  pyfuzz_channel->phase = PHASE_RUNNING;
}

/* Counts the failure at its site, and tells whether this one is to be reported. */
static bool count_at_site(void) {
  uint64_t count = ++*pyfuzz_site_count(pyfuzz_channel->site);
  return !(count & (count - 1));
}

void pyfuzz_finish_input(enum status status) {
  struct channel *channel = pyfuzz_channel;
  uint32_t index = channel->cursor, hits_start = channel->hits_end;
  if (UNLIKELY(channel->verdict)) status = channel->verdict;
  bool noteworthy = (status > STATUS_REJECTED && !is_stop(status)) || channel->text_end != channel->text_start;
  if (UNLIKELY(channel->site)) noteworthy |= count_at_site();
  bool wanted = noteworthy || channel->reporting == REPORT_ALL;
  pyfuzz_read_meters();
  pyfuzz_read_annotations(status == STATUS_OK && channel->reporting == REPORT_NOVEL);
  channel->readings[index].status = status;

  if (UNLIKELY(pyfuzz_collect_coverage(index, status, wanted))) {
    channel->reports[channel->report_count++] = (struct report){
        .index = index,
        .status = status,
        .site = channel->site,
        .check = channel->check,
        .fuel = channel->readings[index].fuel,
        .signal = channel->signal,
        .earlier_inputs = channel->earlier_inputs,
        .hits_start = hits_start,
        .hits_end = channel->hits_end,
        .text_start = channel->text_start,
        .text_end = channel->text_end,
    };
    channel->text_start = channel->text_end;
    /* Further hangs would each cost the whole time limit, so the engine decides what follows. */
    if (status > STATUS_CRASH || status == STATUS_NO_START || (noteworthy && channel->stop_on_failure))
      channel->count = index + 1;
  }
  struct reading *reading = &channel->readings[index];
  uint64_t work = (uint64_t)reading->work + reading->fuel;
  if (UNLIKELY(is_stop(status)))
    work += !pyfuzz_is_child ? NEW_PROCESS_WORK : status == STATUS_TRIPPED ? ALARM_WORK : STOP_WORK;
  reading->work = work < UINT32_MAX ? work : UINT32_MAX;
  if (UNLIKELY((channel->work_left -= work) < 0)) channel->count = index + 1;
  channel->allocated = channel->site = channel->check = channel->verdict = channel->signal = 0;
  channel->cursor = index + 1;
  channel->earlier_inputs++;
  channel->executed++;
  channel->phase = PHASE_IDLE;
}
