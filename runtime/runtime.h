/* What the runtime's files share. Its symbols are prefixed, because they live among the target's.
 * The files are listed from the bottom up: each uses only those listed before it. */
#pragma once

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "channel.h"
#include "processors/interface.h"

#ifndef SYS_landlock_restrict_self /* Older kernel headers lack these two. */
#define SYS_landlock_restrict_self 446
#endif
#ifndef SYS_close_range
#define SYS_close_range 436
#endif

#define PAGE_BYTES ((size_t)getpagesize())
enum { MIN_PAGE_BYTES = 1 << 12 }; /* MAX_PAGE_BYTES comes from the command line. */

#define WEAK __attribute__((weak))
/* Called from cold blocks of the target, which then need not save any register. */
#define SLOW_PATH __attribute__((preserve_most, noinline))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* AFL's buckets: 1, 2, 3, 4-7, 8-15, 16-31, 32-127 and more, by the count's two nibbles. */
#define LOW_NIBBLE_BUCKETS 0, 1, 2, 4, 8, 8, 8, 8, 16, 16, 16, 16, 16, 16, 16, 16
#define HIGH_NIBBLE_BUCKETS 0, 32, 64, 64, 64, 64, 64, 64, 128, 128, 128, 128, 128, 128, 128, 128

static inline size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

static inline uint64_t hash_on(uint64_t hash, uint64_t value) {
  return (hash ^ hash >> 29 ^ value) * 0x9E3779B97F4A7C15u;
}

struct range {
  uintptr_t start, end;
};

/* glibc's internal name for sigaction. TSan intercepts the usual one, and then delays signals. */
int __sigaction(int signal, const struct sigaction *action, struct sigaction *old);
_Noreturn void __real__exit(int status); /* The plain name is wrapped, to catch a harness's exit. */
extern char __libc_single_threaded WEAK;
static inline bool is_alone(void) { return &__libc_single_threaded && __libc_single_threaded; }
void __sanitizer_set_death_callback(void (*callback)(void)) WEAK; /* Every sanitizer has it. */
int __sanitizer_install_malloc_and_free_hooks(void (*on_malloc)(const volatile void *, size_t),
                                              void (*on_free)(const volatile void *)) WEAK;
void __msan_unpoison(const volatile void *start, size_t size) WEAK;
void __msan_unpoison_param(size_t count) WEAK;

/* MemorySanitizer sees neither the runtime's writes, nor the arguments that it passes. */
static inline void mark_written(const void *start, size_t size) {
  if (UNLIKELY(__msan_unpoison) && start) __msan_unpoison(start, size);
}

static inline void mark_arguments(size_t count) {
  if (UNLIKELY(__msan_unpoison_param)) __msan_unpoison_param(count);
}

/* base.c */
extern struct channel *pyfuzz_channel; /* Null when the program runs without the fuzzer. */
extern bool pyfuzz_is_child; /* True in the fork server's child, but not in processes it forks. */
void pyfuzz_append_text(const char *text);
_Noreturn void pyfuzz_die(const char *what);
bool pyfuzz_is_readable(const void *address);
bool pyfuzz_is_own_mapping(uintptr_t start);
void *pyfuzz_map_guarded(size_t size, int flags, int descriptor);
void pyfuzz_share(void *start, size_t size, int descriptor, uint64_t offset);
bool pyfuzz_install_filter(const struct filter *filter);

static inline void *shared_at(uint64_t offset) { return (char *)pyfuzz_channel + offset; }

/* stops.c */
extern jmp_buf *pyfuzz_recovery_point;
extern bool pyfuzz_is_tainted;
bool pyfuzz_may_stop(void);
uint64_t *pyfuzz_site_count(uint64_t key);
bool pyfuzz_note_site(uint64_t key);
_Noreturn void pyfuzz_stop(enum status status);
bool pyfuzz_note_check(const void *check, const void *caller);
void pyfuzz_trip(const void *check, const void *caller);

static inline bool is_stop(enum status status) {
  return status >= STATUS_OVERSIZED && status <= STATUS_REPEATED;
}

/* meters.c. The passes rely on the order of the first two fields. */
enum { LARGE_BYTES = 1 << 16, PEAK_FEATURES = 64 };
extern union meters {
  struct {
    int64_t fuel;
    uintptr_t stack_low, stack_base;
    int64_t given;
  };
  char pages[MAX_PAGE_BYTES];
} __pyfuzz_meters;
void pyfuzz_start_meters(void);
void pyfuzz_read_meters(void);
void pyfuzz_burn(size_t fuel, const void *place);

/* redzones.c. passes/redzones.py has the same constants. */
enum { POISON = 0x9D, REDZONE_BYTES = 24, MAX_REDZONE_BYTES = 2048 };
enum { SEAL_BYTES = 8, SEAL_LENGTH_SHIFT = 8, SEAL_EPOCH = 1 << 24 };
#define SEAL 0x005EA1C0DE00005Aull
extern uint64_t __pyfuzz_stack_seal;
const uint8_t *pyfuzz_find_redzone(const uint8_t *at, size_t size);

static inline uint64_t seal_for(size_t length) { return SEAL + (length << SEAL_LENGTH_SHIFT); }

/* Like memset, for 16 bytes or more. Most blocks are too small to be worth a call. */
static inline void fill(uint8_t *at, uint8_t value, size_t length) {
  if (length > 64) return (void)memset(at, value, length);
  size_t middle = length > 32 ? 16 : 0;
  memset(at, value, 16);
  memset(at + middle, value, 16);
  memset(at + length - 16 - middle, value, 16);
  memset(at + length - 16, value, 16);
}

/* Makes a redzone, with its seal after it. */
static inline void poison(uint8_t *at, size_t length) {
  fill(at, POISON, length);
  memcpy(at + length, &(uint64_t){seal_for(length)}, SEAL_BYTES);
}

/* heap.c, which only a build with checks has. */
void pyfuzz_prepare_heap(void) WEAK;
void pyfuzz_end_quarantine(void) WEAK;

/* allocations.c */
size_t pyfuzz_counted(size_t size, const void *caller);
bool pyfuzz_allocates_plainly(void);

/* freelist.c */
void pyfuzz_enable_free_lists(void);

/* faults.c */
extern struct range pyfuzz_const_input; /* A read-only copy of the input, while there is one. */
void pyfuzz_catch_faults(void);
void pyfuzz_catch_exits(void);

/* sanitizers.c */
extern const char __pyfuzz_sanitizers[] WEAK; /* The link of a sanitized build lists them here. */
extern bool pyfuzz_saw_undefined_behaviour;  /* Only when the program runs by itself. */
void pyfuzz_hook_sanitizers(void);
void pyfuzz_account_for_leaks(void);
bool pyfuzz_has_leaked(void);
void pyfuzz_report_default_options(void);

/* comparisons.c */
extern uint8_t __pyfuzz_flags[] WEAK; /* The link defines it, with a byte for each comparison. */

/* coverage.c */
void pyfuzz_share_counters(int descriptor);
void pyfuzz_set_startup_counters_aside(void);
void pyfuzz_carry_counters(void);
bool pyfuzz_collect_coverage(uint32_t index, enum status status, bool wanted);
void pyfuzz_discard_coverage(void);
uint32_t pyfuzz_counter_count(void);
void pyfuzz_start_counting(void);
void __pyfuzz_afl_on(void);

/* annotations.c */
void pyfuzz_clear_extra_counters(void);
void pyfuzz_read_extra_counters(void);
void pyfuzz_read_annotations(bool may_set_records);

/* batch.c */
void pyfuzz_await_input(void);
void pyfuzz_ask_for_mutation(void);
void pyfuzz_begin_input(void);
void pyfuzz_finish_input(enum status status);

/* scratch.c */
void pyfuzz_enter_scratch(void);
void pyfuzz_prepare_scratch(void);
bool pyfuzz_scratch_has_files(void);
void pyfuzz_empty_scratch(void);
void pyfuzz_remove_scratch(void);
int pyfuzz_open_input_file(void);
bool pyfuzz_is_input_file(int file);
bool pyfuzz_names_input(long directory, long path);
bool pyfuzz_fill_input_file(int file, size_t old_size);
void pyfuzz_rewrite_input_file(void);
void pyfuzz_mark_input_unread(void);
bool pyfuzz_is_input_unread(void);
void pyfuzz_leave_input_file(void);

/* pages.c */
bool pyfuzz_snapshot_memory(int pagemap);
bool pyfuzz_restore_memory(void);
long pyfuzz_map_without_faults(long arguments[6]);

/* streams.c */
extern struct standard_streams {
  bool serves_input, drops_output;
  void (*before_first_read)(void);
} pyfuzz_streams;
bool pyfuzz_take_over_streams(void);
bool pyfuzz_is_output_dropped(void);

/* reset.c */
void pyfuzz_reserve_heap(void);
void pyfuzz_reset_from_here(void);
bool pyfuzz_is_resetting(void);
_Noreturn void pyfuzz_end_input(void);
void pyfuzz_note_habits(enum habit habits);
long pyfuzz_call_undoably(long number, long arguments[6], bool changes_files);

/* traps.c */
void pyfuzz_confine_server(void);
void pyfuzz_confine_child(void);
void pyfuzz_close_ruleset(void);

/* child.c */
extern enum mode pyfuzz_mode; /* The mode in which this child runs its inputs. */
void pyfuzz_finish_starting(void);
void pyfuzz_next_input(enum status status);

/* forks.c */
void pyfuzz_serve(void);
bool pyfuzz_forks_late(enum mode mode);
void pyfuzz_fork_from_here(void);
void pyfuzz_end_descendants(void);

/* late_snapshot.c */
bool pyfuzz_put_snapshot_off(void);

/* delivery.c */
void pyfuzz_deliver_input(int argc, char **argv);

/* harness.c */
typedef int harness_function(const uint8_t *data, size_t size);
harness_function LLVMFuzzerTestOneInput WEAK;
void pyfuzz_start_harness(int *argc, char ***argv, harness_function *function);
bool pyfuzz_test_alone(const uint8_t *data, size_t size);

/* libfuzzer.c */
int pyfuzz_run_harness(int argc, char **argv, harness_function *function);

/* driver.c */
extern const bool pyfuzz_has_driver WEAK;
