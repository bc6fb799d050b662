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

struct range {
  uintptr_t start, end;
};

/* glibc's own name for it. TSan takes the usual one over, and then delays signals. */
int __sigaction(int signal, const struct sigaction *action, struct sigaction *old);

/* server.c */
extern struct channel *pyfuzz_channel; /* Null when the program runs by itself. */
extern bool pyfuzz_is_child;          /* False in the server and in the target's children. */
extern enum mode pyfuzz_mode;          /* This child's. */
_Noreturn void pyfuzz_die(const char *what);

static inline void *shared_at(uint64_t offset) { return (char *)pyfuzz_channel + offset; }

/* mappings.c */
void *pyfuzz_map_guarded(size_t size, int flags, int descriptor);
void pyfuzz_note_own_mapping(const void *start);
bool pyfuzz_is_own_mapping(uintptr_t start);

/* batch.c */
bool pyfuzz_await_input(void);
void pyfuzz_hand_back(void);
void pyfuzz_ask_for_mutation(void);
void pyfuzz_finish_input(enum status status);

/* child.c */
void pyfuzz_finish_starting(void);
void pyfuzz_next_input(enum status status);

/* harness.c */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) WEAK;
int pyfuzz_run_harness(int argc, char **argv);

/* coverage.c */
void pyfuzz_share_counters(int descriptor);
void pyfuzz_set_startup_counters_aside(void);
bool pyfuzz_collect_coverage(uint32_t index, bool completed, bool wanted);
void pyfuzz_discard_coverage(void);
uint32_t pyfuzz_counter_count(void);

/* allocations.c */
enum { LARGE_BYTES = 1 << 16 };
size_t pyfuzz_counted(size_t size);
bool pyfuzz_allocates_plainly(void);

/* spares.c */
void pyfuzz_keep_spare_blocks(void);

/* comparisons.c */
void pyfuzz_share_flags(int descriptor);

/* faults.c */
void pyfuzz_catch_faults(void);
void pyfuzz_append_text(const char *text);

/* housekeeping.c */
void pyfuzz_enter_scratch(void);
void pyfuzz_end_descendants(void);
void pyfuzz_empty_scratch(void);
void pyfuzz_remove_scratch(void);
bool pyfuzz_scratch_has_files(void);
bool pyfuzz_scratch_is_surely_empty(void);

/* input_file.c */
void pyfuzz_name_input_file(void);
const char *pyfuzz_input_name(void);
int pyfuzz_open_input_file(void);
bool pyfuzz_is_input_file(int file);
bool pyfuzz_fill_input_file(int file, size_t old_size);
void pyfuzz_prepare_scratch(void);
void pyfuzz_rewrite_input_file(void);
void pyfuzz_leave_input_file(void);

/* pages.c */
bool pyfuzz_snapshot_memory(int pagemap);
bool pyfuzz_restore_memory(void);
long pyfuzz_map_without_faults(long arguments[6]);

/* reset.c */
void pyfuzz_reserve_heap(void);
void pyfuzz_reset_from_here(void);
bool pyfuzz_is_resetting(void);
long pyfuzz_call_undoably(long number, long arguments[6], bool changes_files);

/* traps.c */
bool pyfuzz_install_filter(const struct filter *filter);
void pyfuzz_confine_server(void);
void pyfuzz_confine_child(void);

/* sanitizers.c */
void __sanitizer_set_death_callback(void (*callback)(void)) WEAK; /* Every sanitizer has it. */
void pyfuzz_hook_sanitizers(void);
void pyfuzz_account_for_leaks(void);

/* x86_64.c */
struct summary {
  uint64_t path;
  uint32_t work, novelty;
  uint32_t chunks; /* How many chunks were moved. */
};
enum { CHUNK_BYTES = 64 };
/* Moves the chunks that have a count into `stash`, and their numbers into `numbers`. */
typedef struct summary scan_function(uint8_t *counters, const uint8_t *seen, uint32_t chunks,
                                     uint8_t *stash, uint32_t *numbers);
scan_function *pyfuzz_widest_scan(void);
uintptr_t pyfuzz_stack_pointer(const void *context);
uintptr_t pyfuzz_program_counter(const void *context);
void pyfuzz_undo_call(void *context);
uint64_t pyfuzz_float_modes(void);
void pyfuzz_set_float_modes(uint64_t modes);
/* The filters let this one through. It returns an error as a negative errno. */
long pyfuzz_syscall(long number, const long arguments[6]);
extern const char pyfuzz_syscall_site[];
void pyfuzz_syscall_arguments(const void *context, long arguments[6]);
void pyfuzz_set_syscall_result(void *context, long result);

/* AFL's buckets: 1, 2, 3, 4-7, 8-15, 16-31, 32-127 and more, by the count's two nibbles. */
#define LOW_NIBBLE_BUCKETS 0, 1, 2, 4, 8, 8, 8, 8, 16, 16, 16, 16, 16, 16, 16, 16
#define HIGH_NIBBLE_BUCKETS 0, 32, 64, 64, 64, 64, 64, 64, 128, 128, 128, 128, 128, 128, 128, 128
