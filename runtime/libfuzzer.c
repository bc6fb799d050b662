/* A harness's binary when it runs by itself, with libFuzzer's command line.
 *
 * It replays files here, with libFuzzer's exit statuses. For all else it hands over to pyfuzz, whose
 * fuzzer/cli/libfuzzer does the rest. */
#include "runtime.h"

#include <ftw.h>
#include <sys/resource.h>
#include <sys/stat.h>

enum { ERROR_STATUS = 77, TIMEOUT_STATUS = 70, MEMORY_STATUS = 71, SANITIZER_STATUS = 1 };
enum { MEMORY_MB = 2048, WALK_DEPTH = 16 };

void __sanitizer_print_stack_trace(void) WEAK;

static const char supported[] =
    " artifact_prefix close_fd_mask detect_leaks dict error_exitcode exact_artifact_path fork help "
    "ignore_crashes ignore_ooms ignore_remaining_args ignore_timeouts jobs max_len max_total_time "
    "merge minimize_crash print_final_stats rss_limit_mb runs seed seed_inputs timeout "
    "timeout_exitcode verbosity workers ";

static char **words;
static int word_count;
static volatile bool is_running;
static size_t memory_limit;

static long flag(const char *name, long otherwise) {
  size_t length = strlen(name);
  for (int index = 1; index < word_count; index++) {
    const char *word = words[index];
    if (*word == '-' && !strncmp(word + 1, name, length) && word[length + 1] == '=')
      otherwise = atol(word + length + 2);
  }
  return otherwise;
}

_Noreturn static void fail(const char *reason, int status) {
  is_running = false;
  dprintf(STDERR_FILENO, "==%d== ERROR: libFuzzer: %s\n", getpid(), reason);
  if (__sanitizer_print_stack_trace) __sanitizer_print_stack_trace();
  dprintf(STDERR_FILENO, "SUMMARY: libFuzzer: %s\n", reason);
  _exit(status);
}

static void on_signal(int signal) {
  if (signal == SIGALRM) fail("timeout", flag("timeout_exitcode", TIMEOUT_STATUS));
  /* libFuzzer always has a sanitizer's runtime, which takes these signals. */
  bool is_fault = signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE;
  fail("deadly signal", is_fault ? SANITIZER_STATUS : flag("error_exitcode", ERROR_STATUS));
}

static void check_memory(size_t bytes) {
  if (is_running && memory_limit && bytes > memory_limit) fail("out-of-memory", MEMORY_STATUS);
}

static void on_malloc(const volatile void *block, size_t size) { (void)block, check_memory(size); }
static void on_free(const volatile void *block) { (void)block; }

static void on_exit_call(void) {
  if (is_running) fail("fuzz target exited", flag("error_exitcode", ERROR_STATUS));
}

/* A sanitizer's handler, or the target's, says more and so stays. */
static void catch_failures(void) {
  static const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGABRT, SIGILL, SIGTRAP, SIGALRM};
  for (size_t index = 0; index < sizeof signals / sizeof *signals; index++) {
    struct sigaction old;
    __sigaction(signals[index], NULL, &old);
    if (old.sa_handler == SIG_DFL) __sigaction(signals[index], &(struct sigaction){.sa_handler = on_signal}, NULL);
  }
  atexit(on_exit_call);
  memory_limit = flag("rss_limit_mb", MEMORY_MB) << 20;
  if (__sanitizer_install_malloc_and_free_hooks) __sanitizer_install_malloc_and_free_hooks(on_malloc, on_free);
}

static void replay_file(const char *path) {
  FILE *file = fopen(path, "rb");
  char *data = NULL, block[MIN_PAGE_BYTES];
  size_t size = 0;
  FILE *collected = open_memstream(&data, &size);
  for (size_t got; file && (got = fread(block, 1, sizeof block, file));) fwrite(block, 1, got, collected);
  if (!file || ferror(file)) pyfuzz_die(path);
  fclose(collected);
  mark_written(data, size);
  fclose(file);
  fprintf(stderr, "Running: %s\n", path);
  for (long runs = flag("runs", 1), run = 0; run < runs || !run; run++) {
    alarm(flag("timeout", 0));
    is_running = true;
    if (!pyfuzz_test_alone((uint8_t *)data, size))
      fail("fuzz target overwrites its const input", flag("error_exitcode", ERROR_STATUS));
    struct rusage usage;
    if (!getrusage(RUSAGE_SELF, &usage)) check_memory(usage.ru_maxrss << 10);
    is_running = false;
    alarm(0);
  }
  free(data);
  if (pyfuzz_saw_undefined_behaviour) _exit(SANITIZER_STATUS);
  if (flag("detect_leaks", 1) && pyfuzz_has_leaked()) _exit(flag("error_exitcode", ERROR_STATUS));
  fprintf(stderr, "Executed %s\n", path);
}

static int visit(const char *path, const struct stat *status, int kind) {
  (void)status;
  size_t length = 0;
  while (((const volatile char *)path)[length]) length++; /* MSan checks what strlen reads. */
  mark_written(path, length + 1);
  if (kind == FTW_F) replay_file(path);
  return 0;
}

/* Returns only if there is no pyfuzz: neither the one that linked this, nor one on the PATH. */
static void hand_over(int argc, char **argv) {
  char own[MAX_PATH] = "", *arguments[argc + 3];
  if (readlink("/proc/self/exe", own, sizeof own - 1) < 0) strncpy(own, *argv, sizeof own - 1);
  if (__pyfuzz_sanitizers) setenv("PYFUZZ_SANITIZERS", __pyfuzz_sanitizers, true);
  arguments[0] = "pyfuzz", arguments[1] = "--libfuzzer", arguments[2] = own;
  memcpy(arguments + 3, argv + 1, (argc - 1) * sizeof *argv);
  arguments[argc + 2] = NULL;
  mark_written(own, sizeof own);
  mark_written(arguments, sizeof arguments);
  execv(PYFUZZ_COMMAND, arguments);
  execvp("pyfuzz", arguments);
}

static void warn_of_unknown_flags(void) {
  for (int index = 1; index < word_count; index++) {
    char name[64];
    snprintf(name, sizeof name, " %.*s ", (int)strcspn(words[index] + 1, "="), words[index] + 1);
    if (words[index][0] == '-' && words[index][1] != '-' && !strstr(supported, name))
      fprintf(stderr, "WARNING: pyfuzz ignores the flag %s.\n", words[index]);
  }
}

int pyfuzz_run_harness(int argc, char **argv, harness_function *function) {
  pyfuzz_start_harness(&argc, &argv, function);
  words = argv, word_count = 1;
  int files = 0, others = 0;
  for (; word_count < argc && !flag("ignore_remaining_args", 0); word_count++) {
    struct stat status;
    if (*argv[word_count] != '-') ++*(stat(argv[word_count], &status) || S_ISDIR(status.st_mode) ? &others : &files);
  }
  bool has_job = flag("merge", 0) || flag("minimize_crash", 0) || flag("help", 0);
  if (has_job || others || !files) hand_over(argc, argv);
  if (has_job || ((others || !files) && flag("runs", -1))) {
    fprintf(stderr, "%s needs pyfuzz for that, which is neither at %s nor on the PATH. Install it. "
            "By itself it only replays: give it files, or -runs=0 and directories.\n", *argv, PYFUZZ_COMMAND);
    return 2;
  }
  warn_of_unknown_flags();
  catch_failures();
  for (int index = 1; index < word_count; index++)
    if (*argv[index] != '-' && ftw(argv[index], visit, WALK_DEPTH)) pyfuzz_die(argv[index]);
  fputs("***\n*** NOTE: fuzzing was not performed, you have only\n"
        "***       executed the target code on a fixed set of inputs.\n***\n", stderr);
  fflush(NULL);
  if (!flag("detect_leaks", 1)) _exit(0); /* The sanitizer would check at the exit. */
  return 0;
}
