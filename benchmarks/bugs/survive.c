/* Linked into libFuzzer, so that it goes on past a crash without starting again.
 *
 * libFuzzer's own way, -fork with -ignore_crashes, replays a corpus after every crash. Here the
 * linker's --wrap diverts ASan's reports to `abandon_run`, which saves the input and jumps out of
 * the harness. A failure that is not diverted ends the process as usual. */
#include <execinfo.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
  FRAMES = 8,           /* This many tell one crash from another, ASan's own included. */
  STACKS = 1 << 16,     /* The size of the table that counts each stack's crashes. */
  KEEP_OUT_OF_CORPUS = -1,
};

int __real_LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static sigjmp_buf before_run;
static volatile int running;
static uint64_t stack_hash;
static unsigned crashes_of[STACKS];

static void abandon_run(void) {
  if (!running) _exit(1);
  running = 0;
  void *frames[FRAMES];
  int count = backtrace(frames, FRAMES);
  stack_hash = 0;
  for (int i = 0; i < count; i++)
    stack_hash = (stack_hash ^ (uintptr_t)frames[i]) * 0x9E3779B97F4A7C15u;
  siglongjmp(before_run, 1);
}

/* Two bugs may share a stack, so a few later inputs are saved as well as the first. */
static void save_if_rare(const uint8_t *data, size_t size) {
  unsigned slot = (stack_hash >> 32) % STACKS, count = ++crashes_of[slot];
  if (count & (count - 1)) return;
  char path[64];
  snprintf(path, sizeof path, "crashes/%d-%u-%u", getpid(), slot, count);
  int file = open(path, O_WRONLY | O_CREAT, 0644);
  if (file < 0 || write(file, data, size) < 0) perror(path);
  close(file);
}

int __wrap_LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  /* Saving the signal mask would cost every run a system call. */
  if (sigsetjmp(before_run, 0)) {
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    save_if_rare(data, size);
    return KEEP_OUT_OF_CORPUS;
  }
  running = 1;
  int result = __real_LLVMFuzzerTestOneInput(data, size);
  running = 0;
  return result;
}

/* peers.py reads these names for the linker. */
#define DIVERT(report) \
  void __wrap_##report(void) { abandon_run(); }

DIVERT(_ZN6__asan18ReportGenericErrorEmmmmbmjb)
DIVERT(_ZN6__asan18ReportDeadlySignalERKN11__sanitizer13SignalContextE)
DIVERT(_ZN6__asan16ReportDoubleFreeEmPN11__sanitizer18BufferedStackTraceE)
DIVERT(_ZN6__asan21ReportFreeNotMallocedEmPN11__sanitizer18BufferedStackTraceE)
DIVERT(_ZN6__asan32ReportStringFunctionSizeOverflowEmmPN11__sanitizer18BufferedStackTraceE)
DIVERT(_ZN6__asan26ReportAllocationSizeTooBigEmmmPN11__sanitizer18BufferedStackTraceE)
