/* What the runtime's files share. Its symbols are prefixed, as they live among the target's. */
#pragma once

#define _GNU_SOURCE
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "channel.h"

#define WEAK __attribute__((weak))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define PAGE_BYTES ((size_t)4096)

static inline size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

/* glibc's own name for it. TSan takes the usual one over, and then delays signals. */
int __sigaction(int signal, const struct sigaction *action, struct sigaction *old);

/* server.c */
extern struct channel *pyfuzz_channel; /* Null when the program runs by itself. */
extern bool pyfuzz_is_worker;          /* False in the server and in the target's children. */
_Noreturn void pyfuzz_die(const char *what);
void *pyfuzz_map_guarded(size_t size, int flags, int descriptor);

static inline void *shared_at(uint64_t offset) { return (char *)pyfuzz_channel + offset; }

/* batch.c */
bool pyfuzz_await_input(void);
void pyfuzz_hand_back(void);
void pyfuzz_finish_input(enum status status);

/* coverage.c */
void pyfuzz_share_counters(int descriptor);
void pyfuzz_set_startup_counters_aside(void);
bool pyfuzz_collect_coverage(uint32_t index, bool completed, bool wanted);
uint32_t pyfuzz_counter_count(void);

/* faults.c */
void pyfuzz_catch_faults(void);
void pyfuzz_append_text(const char *text);

/* housekeeping.c */
void pyfuzz_enter_scratch(void);
void pyfuzz_end_descendants(void);
void pyfuzz_empty_scratch(void);
void pyfuzz_remove_scratch(void);
void pyfuzz_write_input_file(void);

/* sanitizers.c */
void pyfuzz_hook_sanitizers(void);
void pyfuzz_account_for_leaks(void);

/* x86_64.c */
struct summary {
  uint64_t path;
  uint32_t work, novelty;
  uint32_t chunks; /* How many chunks had a count. */
};
enum { CHUNK_BYTES = 64 };
/* Moves the chunks that have a count into `stash`, and their numbers into `numbers`. */
typedef struct summary scan_function(uint8_t *counters, const uint8_t *seen, uint32_t chunks,
                                     uint8_t *stash, uint32_t *numbers);
scan_function *pyfuzz_widest_scan(void);
uintptr_t pyfuzz_stack_pointer(const void *context);
uintptr_t pyfuzz_program_counter(const void *context);
void pyfuzz_undo_call(void *context);

/* AFL's buckets: 1, 2, 3, 4-7, 8-15, 16-31, 32-127 and more, by the count's two nibbles. */
#define LOW_NIBBLE_BUCKETS 0, 1, 2, 4, 8, 8, 8, 8, 16, 16, 16, 16, 16, 16, 16, 16
#define HIGH_NIBBLE_BUCKETS 0, 32, 64, 64, 64, 64, 64, 64, 128, 128, 128, 128, 128, 128, 128, 128
