/* Reset mode: many inputs in one process, each from the state in which the first began.
 *
 * pages.c puts the memory back, and with it all that libc and other libraries remember. What the
 * kernel remembers is changed only by system calls. A seccomp filter allows those that leave no
 * trace, and sends the rest here, where they are logged to be undone. An input that makes a call
 * which cannot be undone is abandoned, and the server runs it again in a process of its own.
 *
 * System calls are most of what a small input costs, so undoing follows the program's `habits`. */
#include "runtime.h"

#include <malloc.h>
#include <setjmp.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>

enum { MAX_DESCRIPTORS = 32, MAX_MAPPINGS = 256, HEAP_RESERVE = 16 << 20, KERNEL_SIGSET_BYTES = 8 };
enum { FIRST_PRIVATE = 64, STACK_BYTES = 1 << 18 };

/* This state is in a mapping of its own, which the snapshot leaves out. */
static struct {
  jmp_buf start;
  bool armed;
  enum habit habits;
  _Alignas(16) char stack[STACK_BYTES];

  /* The state at the snapshot. Descriptors from FIRST_PRIVATE to `next_private` are the runtime's. */
  struct descriptor {
    int copy, flags, status;
    off_t offset;
  } descriptors[MAX_DESCRIPTORS];
  int descriptor_count, next_private, directory, input;
  bool has_startup_files;
  sigset_t signal_mask;
  uint64_t float_modes;
  mode_t file_mask;
  void *heap_end;

  /* What the input in progress has changed. */
  struct range mappings[MAX_MAPPINGS];
  size_t mapping_count;
  uint64_t signals;
  long actions[NSIG][4];
  bool files, process;
  size_t input_size;
} *self;

static long call(long number, long a, long b, long c, long d) {
  return pyfuzz_syscall(number, (long[6]){a, b, c, d});
}

bool pyfuzz_is_resetting(void) { return self && self->armed; }

_Noreturn static void retire(void) {
  for (;;) call(SYS_exit_group, 0, 0, 0, 0);
}

_Noreturn static void abandon_input(long number) {
  pyfuzz_channel->obstacle = number;
  pyfuzz_channel->phase = PHASE_ABANDONED;
  retire();
}

_Noreturn static void retry_input(void) {
  pyfuzz_channel->phase = PHASE_RETRIED;
  retire();
}

/* The filter cannot be loosened, so the input goes to a new child that expects these. */
void pyfuzz_note_habits(enum habit habits) {
  if (!pyfuzz_is_resetting() || !(habits & ~self->habits)) return;
  pyfuzz_channel->habits |= habits;
  retry_input();
}

static bool is_inputs_own(uintptr_t start, size_t length) {
  for (size_t index = 0; index < self->mapping_count; index++)
    if (start >= self->mappings[index].start && start + length <= self->mappings[index].end)
      return true;
  return false;
}

static long map(long number, long arguments[6]) {
  bool is_new = number == SYS_mmap && !(arguments[3] & MAP_FIXED);
  if (number == SYS_mmap && !(arguments[3] & MAP_ANONYMOUS)) pyfuzz_note_habits(USES_FILES);
  bool moves_onto = number == SYS_mremap && arguments[3] & MREMAP_FIXED;
  bool is_older = !is_new && !is_inputs_own(arguments[0], arguments[1]);
  if (is_older && !pyfuzz_channel->forbids_late_snapshot) {
    pyfuzz_channel->forbids_late_snapshot = true; /* main() may have made it before a late snapshot. */
    retry_input();
  }
  if (self->mapping_count == MAX_MAPPINGS || moves_onto || is_older) abandon_input(number);
  long result = is_new ? pyfuzz_map_without_faults(arguments) : pyfuzz_syscall(number, arguments);
  if (result < 0) return result;

  struct range *last = &self->mappings[self->mapping_count - 1];
  size_t length = round_up(arguments[number == SYS_mremap ? 2 : 1], PAGE_BYTES);
  if (is_new || number == SYS_mremap)
    self->mappings[self->mapping_count++] = (struct range){result, result + length};
  else if (number == SYS_munmap && last->start == (uintptr_t)arguments[0] &&
           last->end == last->start + length)
    self->mapping_count--;
  return result;
}

static void save_action(long signal) {
  if (signal < 1 || signal >= NSIG || self->signals >> (signal - 1) & 1) return;
  if (signal == SIGSYS) abandon_input(SYS_rt_sigaction);
  self->signals |= 1ull << (signal - 1);
  call(SYS_rt_sigaction, signal, 0, (long)self->actions[signal], KERNEL_SIGSET_BYTES);
}

static bool close_new_descriptors(void) {
  return !call(SYS_close_range, self->descriptor_count, FIRST_PRIVATE - 1, 0, 0) &&
         !call(SYS_close_range, self->next_private, INT32_MAX, 0, 0);
}

static bool undo_descriptors(void) {
  if (!(self->habits & USES_FILES)) return true;
  if (!close_new_descriptors()) return false;
  if (!(self->habits & CHANGES_STANDARD_STREAMS))
    return !pyfuzz_channel->input_on_stdin || !lseek(STDIN_FILENO, 0, SEEK_SET);
  for (int number = 0; number < self->descriptor_count; number++) {
    struct descriptor kept = self->descriptors[number];
    if (kept.copy < 0) close(number);
    else if (dup3(kept.copy, number, kept.flags) < 0) return false;
    else if (kept.offset >= 0) lseek(number, kept.offset, SEEK_SET);
    if (kept.copy >= 0) fcntl(number, F_SETFL, kept.status);
  }
  return true;
}

static void undo_process(void) {
  call(SYS_fchdir, self->directory, 0, 0, 0);
  call(SYS_umask, self->file_mask, 0, 0, 0);
  call(SYS_brk, (long)self->heap_end, 0, 0, 0);
  for (int timer = ITIMER_REAL; timer <= ITIMER_PROF; timer++)
    call(SYS_setitimer, timer, (long)&(struct itimerval){0}, 0, 0);
}

static bool undo_input(bool may_be_in_handler) {
  if (self->process) undo_process();
  for (int signal = 1; self->signals; signal++, self->signals >>= 1)
    if (self->signals & 1)
      call(SYS_rt_sigaction, signal, (long)self->actions[signal], 0, KERNEL_SIGSET_BYTES);
  if (may_be_in_handler || self->habits & CHANGES_SIGNAL_MASK)
    call(SYS_rt_sigprocmask, SIG_SETMASK, (long)&self->signal_mask, 0, KERNEL_SIGSET_BYTES);
  if (!undo_descriptors() || !pyfuzz_restore_memory()) return false;
  while (self->mapping_count) {
    struct range mapping = self->mappings[--self->mapping_count];
    call(SYS_munmap, mapping.start, mapping.end - mapping.start, 0, 0);
  }
  if (self->files) {
    if (self->has_startup_files) return false;
    pyfuzz_empty_scratch();
    if (self->input >= 0 && !pyfuzz_is_input_file(self->input)) return false;
    self->input_size = SIZE_MAX;
  }
  self->files = self->process = false;
  return true;
}

/* Runs on a stack outside the snapshot, and jumps back to where the snapshot was taken. */
_Noreturn static void next_input(void) {
  struct channel *channel = pyfuzz_channel;
  if (channel->verdict && !is_stop(channel->verdict)) retire(); /* It may have damaged anything. */
  bool may_be_in_handler = channel->verdict || self->process; /* The latter may have set a timer. */
  if (channel->phase == PHASE_RUNNING) pyfuzz_finish_input(STATUS_OK);
  if (!undo_input(may_be_in_handler)) retire();
  pyfuzz_await_input();
  bool needs_file = self->input >= 0 && self->habits & USES_FILES;
  if (needs_file && !pyfuzz_fill_input_file(self->input, self->input_size)) retire();
  self->input_size = channel->sizes[channel->cursor];
  channel->earlier_inputs = 0;
  pyfuzz_set_float_modes(self->float_modes);
  _longjmp(self->start, 1);
}

/* Like `_exit(0)`, but without the cost of a trap. */
_Noreturn void pyfuzz_end_input(void) {
  if (pyfuzz_is_resetting()) pyfuzz_run_on_stack(next_input, self->stack + STACK_BYTES);
  __real__exit(0);
}

/* Makes a system call that the filter has stopped, in such a way that it can be undone. */
long pyfuzz_call_undoably(long number, long arguments[6], bool changes_files) {
  switch (number) {
  case SYS_exit_group:
    next_input();
  case SYS_mmap:
  case SYS_munmap:
  case SYS_mremap:
  case SYS_mprotect:
  case SYS_madvise:
    return map(number, arguments);
  case SYS_rt_sigaction:
    save_action(arguments[0]);
    break;
  case SYS_brk:
    if (arguments[0] && (void *)arguments[0] < self->heap_end) abandon_input(number);
    /* fall through */
  case SYS_chdir:
  case SYS_fchdir:
  case SYS_umask:
#ifdef SYS_alarm /* Not every processor has it. */
  case SYS_alarm:
#endif
  case SYS_setitimer:
    self->process = true;
    break;
  default:
    if (!changes_files) abandon_input(number);
    pyfuzz_note_habits(USES_FILES);
    self->files = true;
  }
  return pyfuzz_syscall(number, arguments);
}

static int privately(int descriptor) {
  int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, self->next_private);
  if (copy >= 0) self->next_private = copy + 1;
  close(descriptor);
  return copy;
}

static bool keep_descriptors(void) {
  struct rlimit limit;
  getrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_cur < 2 * FIRST_PRIVATE || fcntl(MAX_DESCRIPTORS, F_GETFD) >= 0) return false;
  self->next_private = FIRST_PRIVATE;
  for (int number = 0; number < MAX_DESCRIPTORS; number++) {
    struct descriptor *kept = &self->descriptors[number];
    kept->copy = fcntl(number, F_DUPFD_CLOEXEC, self->next_private);
    if (kept->copy < 0) continue;
    self->next_private = kept->copy + 1;
    bool is_output = number == STDOUT_FILENO || number == STDERR_FILENO;
    kept->offset = is_output ? -1 : lseek(number, 0, SEEK_CUR);
    if (!is_output && kept->offset < 0) return false; /* A pipe's content cannot be restored. */
    kept->flags = fcntl(number, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0;
    kept->status = fcntl(number, F_GETFL);
    self->descriptor_count = number + 1;
  }
  return true;
}

/* Grows the heap in advance, so that most allocations and frees need no system call. */
void pyfuzz_reserve_heap(void) {
  mallopt(M_MMAP_THRESHOLD, HEAP_RESERVE);
  mallopt(M_TRIM_THRESHOLD, INT32_MAX);
  void *volatile block = malloc(HEAP_RESERVE - PAGE_BYTES);
  free(block);
}

static bool arm(void) {
  if (!is_alone() || !pyfuzz_is_input_unread() || !keep_descriptors()) return false;
  if (call(SYS_close_range, self->descriptor_count, FIRST_PRIVATE - 1, 0, 0)) return false;
  if (self->descriptor_count > STDERR_FILENO + 1) pyfuzz_channel->habits |= USES_FILES | CHANGES_STANDARD_STREAMS;
  self->habits = pyfuzz_channel->habits;
  if (pyfuzz_take_over_streams()) {
    pyfuzz_streams.serves_input = pyfuzz_channel->input_on_stdin && !(self->habits & USES_FILES);
    pyfuzz_streams.drops_output = pyfuzz_is_output_dropped() && !(self->habits & CHANGES_STANDARD_STREAMS);
  }
  self->directory = privately(open(".", O_PATH));
  self->input = privately(pyfuzz_open_input_file());
  self->input_size = SIZE_MAX;
  self->has_startup_files = pyfuzz_scratch_has_files();
  umask(self->file_mask = umask(0));
  sigprocmask(SIG_SETMASK, NULL, &self->signal_mask);
  self->float_modes = pyfuzz_float_modes();
  self->heap_end = sbrk(0);
  return pyfuzz_snapshot_memory(privately(open("/proc/self/pagemap", O_RDONLY))) &&
         pyfuzz_install_filter(&pyfuzz_channel->reset_filter);
}

/* Returns once for each input. */
void pyfuzz_reset_from_here(void) {
  self = pyfuzz_map_guarded(sizeof *self, MAP_PRIVATE, -1);
  if (_setjmp(self->start)) return;
  self->armed = arm();
  if (!self->armed) abandon_input(NO_SNAPSHOT);
}
