/* The fork server.
 *
 * The engine starts the target with PYFUZZ_CHANNEL naming a descriptor of shared memory, laid out
 * as in channel.h. The process becomes the server before any of the target's constructors runs,
 * so that threads which they start exist in the process that needs them.
 *
 *  1. The engine writes a batch of inputs, sets `turn` to TARGET_TURN, and waits on that futex.
 *  2. The server forks a child, which runs the constructors and then takes inputs at `cursor`:
 *     one in fork mode, or as many as it survives, batch after batch. reset.c explains how a
 *     child in reset mode starts each input afresh.
 *  3. Whoever sees an input end finishes it: the child if it lives, or else the server. That
 *     tests and clears the counters, adds a report if the input matters, and advances `cursor`.
 *  4. When the batch is done, or there is no room for another report, `turn` goes back.
 *
 * The engine watches `executed` and the child's memory. To end an input it sets `verdict` and
 * kills the child. All state is in the shared memory, so a target cannot lose contact by closing
 * descriptors, and either process can take over at any point.
 *
 * On SIGTERM, which the engine's death also sends, the server ends its descendants, removes the
 * scratch directory, and exits. */
#include "runtime.h"

#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

pid_t _Fork(void) WEAK;
int __real_main(int argc, char **argv, char **environment);

enum { ORPHANED_SIGNAL = SIGHUP };

static void attach(int descriptor) {
  struct stat file;
  if (fstat(descriptor, &file)) pyfuzz_die("PYFUZZ_CHANNEL is not an open descriptor");
  pyfuzz_channel = pyfuzz_map_guarded(file.st_size, MAP_SHARED, descriptor);
  pyfuzz_share_counters(descriptor);
  uint32_t flags = pyfuzz_channel->flag_count;
  if (flags) pyfuzz_share(__pyfuzz_flags, flags, descriptor, pyfuzz_channel->flags_offset);
  pyfuzz_share(&__pyfuzz_meters, sizeof __pyfuzz_meters, descriptor, pyfuzz_channel->meters_offset);
  close(descriptor);
}

static void set_soft_limit(int resource, rlim_t value) {
  struct rlimit limit;
  getrlimit(resource, &limit);
  limit.rlim_cur = value < limit.rlim_max ? value : limit.rlim_max;
  setrlimit(resource, &limit);
}

/* As a subreaper, the server inherits each orphan, even one that has left its session. */
static void end_descendants(void) {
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

static void shut_down(int signal) {
  /* The signal also comes when only the engine's thread that started the server has ended. */
  if (signal == ORPHANED_SIGNAL && getppid() == pyfuzz_channel->engine) return;
  end_descendants();
  pyfuzz_remove_scratch();
  _exit(0);
}

static void handle_shutdown_with(void (*handler)(int)) {
  struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
  __sigaction(SIGTERM, &action, NULL);
  __sigaction(ORPHANED_SIGNAL, &action, NULL);
}

static void disown_child(void) { pyfuzz_is_child = false; }

static void become_child(enum mode mode) {
  pyfuzz_mode = mode;
  handle_shutdown_with(SIG_DFL);
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  pyfuzz_is_child = true;
  pyfuzz_channel->child = getpid();
  pyfuzz_leave_input_file();
  pyfuzz_confine_child();
  if (mode == MODE_RESET) pyfuzz_reserve_heap();
  if (pyfuzz_channel->is_watched) pyfuzz_report_default_options();
}

/* Tells whether the input in progress must run again, in a process of its own. */
static bool await_child(pid_t child, enum mode mode) {
  struct channel *channel = pyfuzz_channel;
  int status;
  for (pid_t ended; (ended = wait(&status)) != child;)
    if (ended < 0 && errno != EINTR) pyfuzz_die("cannot wait for the child");
  channel->child = 0;
  end_descendants();

  if (channel->phase == PHASE_IDLE) return false;
  /* A call that the filter stops while the target blocks its signal ends the process. */
  bool was_stopped = mode == MODE_RESET && WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS;
  bool may_try_again = channel->phase == PHASE_RETRIED || channel->awaits_first_read;
  if (was_stopped && channel->habits != ALL_HABITS) channel->habits = ALL_HABITS, may_try_again = true;
  if (channel->phase == PHASE_ABANDONED || was_stopped || may_try_again) {
    pyfuzz_discard_coverage();
    channel->snapshots_early |= channel->awaits_first_read;
    channel->awaits_first_read = false;
    channel->abandoned += !may_try_again;
    channel->allocated = channel->site = channel->check = channel->verdict = channel->signal = 0;
    channel->text_end = channel->text_start;
    if (was_stopped) channel->obstacle = SIGNALS_BLOCKED;
    channel->phase = PHASE_IDLE;
    return !may_try_again;
  }
  if (WIFSIGNALED(status) && !channel->verdict) {
    channel->verdict = STATUS_CRASH;
    channel->signal = WTERMSIG(status);
  }
  if (channel->phase == PHASE_STARTING) channel->verdict = STATUS_NO_START;
  pyfuzz_finish_input(STATUS_OK);
  return false;
}

/* Forks one child after another. It returns only in the child. */
static void serve(void) {
  struct channel *channel = pyfuzz_channel;
  for (bool needs_fork = false;;) {
    pyfuzz_await_input();
    pyfuzz_prepare_scratch();
    enum mode mode = needs_fork ? MODE_FORK : channel->mode;
    channel->earlier_inputs = 0;
    channel->phase = PHASE_STARTING;
    /* The server has no threads, so _Fork is safe. It skips libc's locks and their page faults. */
    bool needs_hooks = __sanitizer_set_death_callback && !__msan_unpoison; /* MSan's take 15 ms. */
    pid_t child = _Fork && !needs_hooks ? _Fork() : fork();
    if (child < 0) pyfuzz_die("cannot fork");
    if (child == 0) return become_child(mode);
    needs_fork = await_child(child, mode);
  }
}

static void start(void) {
  const char *descriptor = getenv("PYFUZZ_CHANNEL");
  if (!descriptor) return;
  attach(atoi(descriptor));
  unsetenv("PYFUZZ_CHANNEL");

  pyfuzz_enter_scratch();
  handle_shutdown_with(shut_down);
  prctl(PR_SET_PDEATHSIG, ORPHANED_SIGNAL);
  shut_down(ORPHANED_SIGNAL);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  dup2(STDOUT_FILENO, STDERR_FILENO); /* Until now, stderr captured the loader's errors. */
  /* With a buffer, the output printed just before a crash would be lost. */
  if (pyfuzz_channel->output_is_kept) setvbuf(stdout, NULL, _IONBF, 0);
  /* A limit of 1, unlike 0, also stops core dumps that the system pipes to a handler. */
  set_soft_limit(RLIMIT_CORE, 1);
  set_soft_limit(RLIMIT_STACK, pyfuzz_channel->stack_limit);
  set_soft_limit(RLIMIT_FSIZE, pyfuzz_channel->file_limit);
  __sigaction(SIGXFSZ, &(struct sigaction){.sa_handler = SIG_IGN}, NULL); /* The write just fails. */
  pthread_atfork(NULL, NULL, disown_child);
  pyfuzz_catch_faults();
  pyfuzz_hook_sanitizers();
  pyfuzz_enable_free_lists();
  if (pyfuzz_prepare_heap) pyfuzz_prepare_heap();
  void *volatile block = malloc(1); /* Sets the heap up once for all children. */
  free(block);
  pyfuzz_confine_server();
  serve();
}

/* This runs before all other constructors: its priority is 0, and the runtime is linked first. */
__attribute__((section(".init_array.00000"), used)) static void (*start_entry)(void) = start;

/* The linker sends `main` here. */
int __wrap_main(int argc, char **argv, char **environment) {
  if (LLVMFuzzerTestOneInput && !&pyfuzz_has_driver)
    return pyfuzz_run_harness(argc, argv, LLVMFuzzerTestOneInput);
  if (pyfuzz_is_child && pyfuzz_channel->entry == ENTRY_MAIN) {
    if (!pyfuzz_put_snapshot_off()) pyfuzz_finish_starting();
    pyfuzz_deliver_input(argc, argv);
    environment = environ;
  }
  mark_arguments(3);
  return __real_main(argc, argv, environment);
}
