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

static void shut_down(int signal) {
  /* The signal also comes when only the engine's thread that started the server has ended. */
  if (signal == ORPHANED_SIGNAL && getppid() == pyfuzz_channel->engine) return;
  pyfuzz_end_descendants();
  pyfuzz_remove_scratch();
  _exit(0);
}

static void handle_shutdown_with(void (*handler)(int)) {
  struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
  __sigaction(SIGTERM, &action, NULL);
  __sigaction(ORPHANED_SIGNAL, &action, NULL);
}

static void disown_child(void) { pyfuzz_is_child = false; }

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
  pyfuzz_serve();
  handle_shutdown_with(SIG_DFL);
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
