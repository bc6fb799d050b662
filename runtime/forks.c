/* Forking the children that run the inputs, and finishing the input that a child has died of. */
#include "runtime.h"

#include <sys/prctl.h>
#include <sys/wait.h>

pid_t _Fork(void) WEAK;

static bool is_late_server;

/* As a subreaper, the server inherits each orphan, even one that has left its session. */
void pyfuzz_end_descendants(void) {
  while (waitpid(-1, NULL, WNOHANG) >= 0) {
    char children[256];
    int list = open("/proc/thread-self/children", O_RDONLY);
    if (list < 0) return;
    ssize_t length = read(list, children, sizeof children);
    close(list);
    pid_t child = 0;
    for (ssize_t at = 0; at < length; at++) {
      if (children[at] != ' ') {
        child = 10 * child + (children[at] - '0');
      } else {
        pyfuzz_syscall(SYS_kill, (long[6]){child, SIGKILL});
        waitpid(child, NULL, 0);
        child = 0;
      }
    }
  }
}

/* An input that reset mode has abandoned is not forked late: its process must end with it. */
bool pyfuzz_forks_late(enum mode mode) {
  const struct channel *channel = pyfuzz_channel;
  return mode == MODE_FORK && channel->mode == MODE_FORK && channel->may_fork_late &&
         channel->entry == ENTRY_MAIN && !channel->forbids_late_snapshot && !channel->is_watched;
}

static void become_child(enum mode mode) {
  pyfuzz_mode = mode;
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  pyfuzz_is_child = true;
  pyfuzz_channel->child = getpid();
  bool may_serve = !is_late_server && pyfuzz_forks_late(mode);
  if (mode == MODE_RESET || may_serve) pyfuzz_mark_input_unread();
  pyfuzz_leave_input_file();
  pyfuzz_confine_child();
  if (!may_serve) pyfuzz_close_ruleset(); /* A server needs it for its own children. */
  if (mode == MODE_RESET) pyfuzz_reserve_heap();
  if (pyfuzz_channel->is_watched) pyfuzz_report_default_options();
}

static int await_child(pid_t child) {
  int status;
  for (pid_t ended; (ended = wait(&status)) != child;)
    if (ended < 0 && errno != EINTR) pyfuzz_die("cannot wait for the child");
  pyfuzz_channel->child = 0;
  if (child == pyfuzz_channel->late_server) pyfuzz_channel->late_server = 0;
  pyfuzz_end_descendants();
  return status;
}

enum retry { NO_RETRY, RETRY_AS_USUAL, RETRY_BY_ITSELF };

/* Learns from a child's end, and tells whether its input must run again. */
static enum retry choose_retry(int status, enum mode mode) {
  struct channel *channel = pyfuzz_channel;
  bool has_learnt = channel->phase == PHASE_RETRIED || channel->awaits_first_read;
  channel->forbids_late_snapshot |= channel->awaits_first_read;
  channel->awaits_first_read = false;
  /* A call that the filter stops while the target blocks its signal ends the process. */
  bool was_stopped = mode == MODE_RESET && WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS;
  if (was_stopped) {
    has_learnt |= channel->habits != ALL_HABITS;
    channel->habits = ALL_HABITS;
    channel->obstacle = SIGNALS_BLOCKED;
  }
  if (has_learnt) return RETRY_AS_USUAL;
  return was_stopped || channel->phase == PHASE_ABANDONED ? RETRY_BY_ITSELF : NO_RETRY;
}

static void forget_input(void) {
  struct channel *channel = pyfuzz_channel;
  pyfuzz_discard_coverage();
  channel->allocated = channel->site = channel->check = channel->verdict = channel->signal = 0;
  channel->text_end = channel->text_start;
  channel->phase = PHASE_IDLE;
}

static void finish_fatal_input(int status) {
  struct channel *channel = pyfuzz_channel;
  if (WIFSIGNALED(status) && !channel->verdict) {
    channel->verdict = STATUS_CRASH;
    channel->signal = WTERMSIG(status);
  }
  if (channel->phase == PHASE_STARTING) channel->verdict = STATUS_NO_START;
  pyfuzz_finish_input(STATUS_OK);
}

/* Forks one child after another. It returns only in the child. */
void pyfuzz_serve(void) {
  struct channel *channel = pyfuzz_channel;
  for (enum retry retry = NO_RETRY;;) {
    pyfuzz_await_input();
    if (is_late_server && !pyfuzz_forks_late(channel->mode)) __real__exit(0);
    pyfuzz_prepare_scratch();
    enum mode mode = retry == RETRY_BY_ITSELF ? MODE_FORK : channel->mode;
    channel->earlier_inputs = 0;
    channel->phase = PHASE_STARTING;
    /* The server has no threads, so _Fork is safe. It skips libc's locks and their page faults. */
    bool needs_hooks = __sanitizer_set_death_callback && !__msan_unpoison; /* MSan's take 15 ms. */
    pid_t child = _Fork && !needs_hooks ? _Fork() : fork();
    if (child < 0) pyfuzz_die("cannot fork");
    if (child == 0) return become_child(mode);
    int status = await_child(child);
    retry = channel->phase == PHASE_IDLE ? NO_RETRY : choose_retry(status, mode);
    channel->abandoned += retry == RETRY_BY_ITSELF;
    if (retry) forget_input();
    else if (channel->phase != PHASE_IDLE) finish_fatal_input(status);
  }
}

/* Whether forks would share nothing with each other but the standard streams. */
static bool is_forkable(void) {
  for (int descriptor = STDERR_FILENO + 1; descriptor < FD_SETSIZE; descriptor++)
    if ((fcntl(descriptor, F_GETFD) >= 0) != (descriptor == pyfuzz_channel->confinement.ruleset)) return false;
  return is_alone() && pyfuzz_is_input_unread() && !pyfuzz_scratch_has_files();
}

/* Makes this child a server too, which forks the program as it now is. Returns once for each input. */
void pyfuzz_fork_from_here(void) {
  struct channel *channel = pyfuzz_channel;
  if (!is_forkable()) {
    channel->forbids_late_snapshot = true;
    return;
  }
  sigset_t all, mask;
  struct sigaction action;
  sigfillset(&all);
  sigdelset(&all, SIGSYS);
  sigprocmask(SIG_SETMASK, &all, &mask);
  __sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &action);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  channel->late_server = getpid();
  channel->awaits_first_read = pyfuzz_is_child = false;
  is_late_server = true;
  pyfuzz_serve();
  __sigaction(SIGCHLD, &action, NULL);
  sigprocmask(SIG_SETMASK, &mask, NULL);
}
