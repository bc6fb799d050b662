/* What each processor's file offers to the rest of the runtime. */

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

/* A `context` is what a signal handler gets. */
uintptr_t pyfuzz_stack_pointer(const void *context);
uintptr_t pyfuzz_program_counter(const void *context);
bool pyfuzz_is_write_fault(const void *context);
/* SIGFPE for the trap that passes/divisions.py adds, and otherwise the signal itself. */
int pyfuzz_signal_meant(int signal, const void *context);
/* After a call to a wild address, steps back into the caller, from where a stack can be read. */
void pyfuzz_undo_call(void *context);

/* A signal handler may change the floating-point modes, and a jump out of it keeps them so. */
uint64_t pyfuzz_float_modes(void);
void pyfuzz_set_float_modes(uint64_t modes);

/* The filters allow a system call made through this. It returns an error as a negative errno. */
long pyfuzz_syscall(long number, const long arguments[6]);
extern const char pyfuzz_syscall_site[];
void pyfuzz_syscall_arguments(const void *context, long arguments[6]);
void pyfuzz_set_syscall_result(void *context, long result);
void pyfuzz_repeat_syscall(void *context, long number);
_Noreturn void pyfuzz_run_on_stack(void (*function)(void), void *top);
