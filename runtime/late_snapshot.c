/* Taking the snapshot where a main() first turns to its input, so that all it does before is done
 * once. Until then the kernel hands each system call to this file (Linux 5.11, and not on every
 * processor). In fork mode the snapshot is the process itself, which becomes a second server.
 *
 * If anything goes wrong before the snapshot, the server takes later ones at the start of main(). */
#include "runtime.h"

#include <sys/ioctl.h>
#include <sys/prctl.h>

enum { SET_USER_DISPATCH = 59, DISPATCH_OFF = 0, DISPATCH_ON = 1, RESTORER_BYTES = 16 };
enum { HAS_RESTORER = 0x04000000 };

static volatile bool is_dispatching;
static struct sigaction usual_action;

/* Returns once for each input. */
static void take_snapshot(void) {
  is_dispatching = false;
  if (pyfuzz_channel->verdict) __real__exit(0);
  int saved_errno = errno;
  prctl(SET_USER_DISPATCH, DISPATCH_OFF, 0, 0, 0);
  __sigaction(SIGSYS, &usual_action, NULL);
  pyfuzz_streams.before_first_read = NULL;
  pyfuzz_carry_counters();
  if (pyfuzz_mode == MODE_FORK) pyfuzz_fork_from_here();
  pyfuzz_finish_starting();
  pyfuzz_channel->awaits_first_read = false;
  errno = saved_errno;
}

/* Whether a call has no part in the input, and leaves only what a snapshot can hold. */
static bool precedes_input(long number, const long arguments[6]) {
  int descriptor = arguments[0];
  switch (number) {
  case SYS_brk: case SYS_munmap: case SYS_mremap: case SYS_mprotect: case SYS_madvise:
  case SYS_getuid: case SYS_geteuid: case SYS_getgid: case SYS_getegid:
  case SYS_uname: case SYS_sysinfo: case SYS_getcwd: case SYS_getrandom: case SYS_clock_gettime:
  case SYS_readlinkat: case SYS_faccessat: case SYS_futex: case SYS_sched_getaffinity:
    return true;
  case SYS_getpid: case SYS_gettid:
    return pyfuzz_mode == MODE_RESET;
  case SYS_read: case SYS_pread64: case SYS_lseek: case SYS_fstat: case SYS_getdents64: case SYS_fcntl:
  case SYS_write: case SYS_writev:
    return descriptor != STDIN_FILENO;
  case SYS_close:
    return descriptor > STDERR_FILENO;
  case SYS_ioctl:
    return arguments[1] == TCGETS || arguments[1] == TIOCGWINSZ;
  case SYS_mmap:
    if (arguments[3] & MAP_SHARED && arguments[3] & MAP_ANONYMOUS) return false;
    return arguments[3] & MAP_ANONYMOUS || (int)arguments[4] != STDIN_FILENO;
  case SYS_rt_sigaction:
    return arguments[0] != SIGSYS;
  case SYS_prlimit64:
    return !arguments[2];
  case SYS_openat:
    if (arguments[2] & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC)) return false;
    /* fall through */
  case SYS_newfstatat: case SYS_statx:
    return !pyfuzz_names_input(arguments[0], arguments[1]);
#ifdef SYS_stat /* Not every processor has these. */
  case SYS_stat: case SYS_lstat:
    return !pyfuzz_names_input(AT_FDCWD, arguments[0]);
  case SYS_access: case SYS_readlink:
    return true;
#endif
  default:
    return false;
  }
}

/* This runs on the program's own stack, which the snapshot holds. */
static void on_call(int signal, siginfo_t *info, void *context) {
  (void)signal;
  is_dispatching = false;
  long arguments[6];
  pyfuzz_syscall_arguments(context, arguments);
  if (precedes_input(info->si_syscall, arguments)) {
    pyfuzz_set_syscall_result(context, pyfuzz_syscall(info->si_syscall, arguments));
    is_dispatching = true;
  } else {
    pyfuzz_repeat_syscall(context, info->si_syscall);
    take_snapshot();
  }
}

/* Tells whether the snapshot will follow. */
bool pyfuzz_put_snapshot_off(void) {
  struct channel *channel = pyfuzz_channel;
  bool is_in_file = !channel->input_in_arguments && !*channel->input_variable;
  bool is_wanted = pyfuzz_mode == MODE_RESET ? !channel->forbids_late_snapshot : pyfuzz_forks_late(pyfuzz_mode);
  if (!is_wanted || !is_in_file) return false;
  struct sigaction action = {.sa_sigaction = on_call, .sa_flags = SA_SIGINFO | SA_NODEFER};
  __sigaction(SIGSYS, &action, &usual_action);
  __sigaction(SIGSYS, NULL, &action); /* Returning from the handler is a system call too. */
  if (!(action.sa_flags & HAS_RESTORER) ||
      prctl(SET_USER_DISPATCH, DISPATCH_ON, action.sa_restorer, RESTORER_BYTES, &is_dispatching)) {
    __sigaction(SIGSYS, &usual_action, NULL);
    channel->forbids_late_snapshot = true;
    return false;
  }
  pyfuzz_set_startup_counters_aside();
  if (pyfuzz_take_over_streams()) pyfuzz_streams.before_first_read = take_snapshot;
  return channel->awaits_first_read = is_dispatching = true;
}
