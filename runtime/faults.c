/* Recording the stack of a crash or a hang, whatever the target does with signals. */
#include "runtime.h"

#include <link.h>
#include <unwind.h>

enum {
  MAX_FRAMES = 64,
  SITE_FRAMES = 8,
  SIGNAL_STACK_BYTES = 1 << 18,
  MAX_FRAME_BYTES = 1 << 26,
  MAX_PUSH_BYTES = 512, /* How far below the stack pointer a function may write. */
  MAX_REPEATED_FAULTS = 100,
};

static const int caught[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SAMPLE_SIGNAL};
static struct sigaction target_actions[NSIG];
struct range pyfuzz_const_input;

int __real_sigaction(int signal, const struct sigaction *action, struct sigaction *old);
int __real_sigprocmask(int how, const sigset_t *set, sigset_t *old);
int __real_pthread_sigmask(int how, const sigset_t *set, sigset_t *old);

struct walk {
  uintptr_t address;
  int depth;
  bool awaits_signal_frame;
  uint64_t site;
};

static int print_if_in_module(struct dl_phdr_info *module, size_t size, void *state) {
  (void)size;
  struct walk *walk = state;
  uintptr_t offset = walk->address - module->dlpi_addr;
  for (int index = 0; index < module->dlpi_phnum; index++) {
    const ElfW(Phdr) *segment = &module->dlpi_phdr[index];
    if (segment->p_type != PT_LOAD || offset - segment->p_vaddr >= segment->p_memsz) continue;
    char line[MAX_PATH];
    snprintf(line, sizeof line, "#%d %s+0x%zx\n", walk->depth++, module->dlpi_name, offset);
    pyfuzz_append_text(line);
    return 1;
  }
  return 0;
}

static _Unwind_Reason_Code print_frame(struct _Unwind_Context *frame, void *state) {
  struct walk *walk = state;
  int interrupted;
  uintptr_t address = _Unwind_GetIPInfo(frame, &interrupted);
  if (!interrupted && walk->awaits_signal_frame) return _URC_NO_REASON; /* Still in the handler. */
  walk->awaits_signal_frame = false;
  /* A return address belongs to the line after the call. */
  walk->address = interrupted ? address : address - 1;
  if (walk->depth < SITE_FRAMES) walk->site = hash_on(walk->site, walk->address);
  dl_iterate_phdr(print_if_in_module, walk);
  return walk->depth < MAX_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* Returns a hash of the innermost frames. */
static uint64_t print_event(const char *event, uintptr_t address, bool is_write) {
  char line[128];
  snprintf(line, sizeof line, "==pyfuzz== %s at 0x%zx%s\n", event, address, is_write ? " writing" : "");
  pyfuzz_append_text(line);
  struct walk walk = {.awaits_signal_frame = strcmp(event, "exit")};
  _Unwind_Backtrace(print_frame, &walk);
  return walk.site;
}

/* A call or a push faults just below the stack pointer. A large frame has moved the pointer itself
 * out of the stack. Anything else near a thread's stack is only another mapping. */
static bool is_stack_overflow(uintptr_t address, uintptr_t stack_pointer) {
  if (address < stack_pointer) return stack_pointer - address <= MAX_PUSH_BYTES;
  return address - stack_pointer < MAX_FRAME_BYTES && !pyfuzz_is_readable((void *)stack_pointer);
}

static uint64_t record_fault(int signal, const siginfo_t *info, void *context) {
  static volatile bool unwinding;
  if (unwinding) _exit(1); /* The stack is smashed. Keep the frames recorded so far. */
  unwinding = true;
  pyfuzz_channel->verdict = STATUS_CRASH;
  pyfuzz_channel->signal = signal;
  uintptr_t address = info->si_code > 0 ? (uintptr_t)info->si_addr : 0;
  bool is_segv = signal == SIGSEGV && info->si_code > 0;
  bool is_wild_call = (is_segv || signal == SIGBUS) && address == pyfuzz_program_counter(context);
  if (is_wild_call) pyfuzz_undo_call(context);
  bool overflow = is_segv && is_stack_overflow(address, pyfuzz_stack_pointer(context));
  bool is_input = is_segv && address - pyfuzz_const_input.start < pyfuzz_const_input.end - pyfuzz_const_input.start;
  const char *event = is_input ? "overwrites-input" : overflow ? "stack-overflow" : "signal";
  uint64_t site = print_event(event, address, is_segv && pyfuzz_is_write_fault(context));
  unwinding = false;
  return site;
}

/* Calls the target's own handler. One that fixes the fault and returns, as a garbage collector's
 * does, cancels the crash. If it exits or jumps away, the crash still counts. */
static bool target_recovers(int signal, siginfo_t *info, void *context) {
  static void *last_address;
  static uint64_t last_input;
  static int repeats;
  const struct sigaction *action = &target_actions[signal];
  repeats = info->si_addr == last_address && pyfuzz_channel->executed == last_input ? repeats + 1 : 0;
  last_input = pyfuzz_channel->executed;
  last_address = info->si_addr;
  if (action->sa_handler == SIG_DFL || action->sa_handler == SIG_IGN || signal == SIGABRT ||
      info->si_code <= 0 || repeats > MAX_REPEATED_FAULTS)
    return false;
  mark_arguments(3);
  action->sa_sigaction(signal, info, context);
  return true;
}

/* A crash at a site that has been reported in full is only counted. */
_Noreturn static void end_crashed_input(uint64_t site, uint32_t text_end) {
  if (!pyfuzz_may_stop() || !site || !pyfuzz_note_site(site)) _exit(1);
  pyfuzz_channel->text_end = text_end;
  pyfuzz_stop(STATUS_REPEATED);
}

static void on_signal(int signal, siginfo_t *info, void *context) {
  struct channel *channel = pyfuzz_channel;
  if (!pyfuzz_is_child) {
    __sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    raise(signal);
  } else if (signal == SAMPLE_SIGNAL) {
    print_event("sample", 0, false);
  } else {
    signal = pyfuzz_signal_meant(signal, context);
    uint32_t text_end = channel->text_end, verdict = channel->verdict;
    uintptr_t faulted_at = pyfuzz_program_counter(context);
    uint64_t site = record_fault(signal, info, context);
    if (faulted_at != pyfuzz_program_counter(context) || !target_recovers(signal, info, context))
      end_crashed_input(site, text_end);
    channel->text_end = text_end;
    channel->verdict = verdict;
    channel->signal = 0;
  }
}

static _Unwind_Reason_Code stop_unwinding(struct _Unwind_Context *frame, void *state) {
  (void)frame, (void)state;
  return _URC_END_OF_STACK;
}

void pyfuzz_catch_faults(void) {
  _Unwind_Backtrace(stop_unwinding, NULL); /* Sets the unwinder up once for all children. */
  stack_t stack = {.ss_sp = pyfuzz_map_guarded(SIGNAL_STACK_BYTES, MAP_PRIVATE, -1),
                   .ss_size = SIGNAL_STACK_BYTES};
  sigaltstack(&stack, NULL);
  struct sigaction action = {.sa_sigaction = on_signal,
                             .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART};
  sigaddset(&action.sa_mask, SAMPLE_SIGNAL);
  for (size_t index = 0; index < sizeof caught / sizeof *caught; index++)
    __sigaction(caught[index], &action, NULL);
}

/* A harness must return. The process's ID tells it from a child that shares its memory. */
static void check_exit(int status) {
  struct channel *channel = pyfuzz_channel;
  if (!pyfuzz_is_child || channel->entry != ENTRY_HARNESS || channel->phase != PHASE_RUNNING ||
      channel->verdict || getpid() != channel->child)
    return;
  uint32_t text_end = channel->text_end;
  channel->verdict = STATUS_CRASH;
  end_crashed_input(print_event("exit", (uint8_t)status, false), text_end);
}

/* For a call from a library, which the linker does not send to the wrappers. */
static void check_late_exit(int status, void *unused) {
  (void)unused;
  pyfuzz_recovery_point = NULL; /* libc has begun to end the process. */
  check_exit(status);
}

void pyfuzz_catch_exits(void) { on_exit(check_late_exit, NULL); }

_Noreturn void __real_exit(int status);
_Noreturn void __wrap_exit(int status) { check_exit(status), __real_exit(status); }
_Noreturn void __wrap__exit(int status) { check_exit(status), __real__exit(status); }
_Noreturn void __wrap__Exit(int status) { __wrap__exit(status); }

static bool is_caught(int signal) {
  if (signal == SIGSYS) return pyfuzz_is_child; /* traps.c handles it. */
  for (size_t index = 0; index < sizeof caught / sizeof *caught; index++)
    if (caught[index] == signal) return pyfuzz_is_child;
  return false;
}

static const sigset_t *without_caught(const sigset_t *set, sigset_t *copy) {
  if (!set || !pyfuzz_is_child) return set;
  *copy = *set;
  sigdelset(copy, SIGSYS);
  for (size_t index = 0; index < sizeof caught / sizeof *caught; index++)
    sigdelset(copy, caught[index]);
  mark_written(copy, sizeof *copy);
  return copy;
}

int __wrap_sigaction(int signal, const struct sigaction *action, struct sigaction *old) {
  struct sigaction unmasked;
  if (action) {
    unmasked = *action;
    without_caught(&action->sa_mask, &unmasked.sa_mask);
    mark_written(&unmasked, sizeof unmasked);
  }
  if (!is_caught(signal)) return __real_sigaction(signal, action ? &unmasked : NULL, old);
  struct sigaction previous = target_actions[signal];
  if (action) target_actions[signal] = *action;
  if (old) *old = previous;
  mark_written(old, sizeof *old);
  return 0;
}

static sighandler_t set_handler(int signal, sighandler_t handler, int flags) {
  struct sigaction action = {.sa_handler = handler, .sa_flags = flags}, old;
  return __wrap_sigaction(signal, &action, &old) ? SIG_ERR : old.sa_handler;
}

sighandler_t __wrap_signal(int signal, sighandler_t handler) {
  return set_handler(signal, handler, SA_RESTART);
}

/* glibc turns `signal` into this function under a strict -std. */
sighandler_t __wrap___sysv_signal(int signal, sighandler_t handler) {
  return set_handler(signal, handler, SA_RESETHAND | SA_NODEFER);
}

int __wrap_sigprocmask(int how, const sigset_t *set, sigset_t *old) {
  return __real_sigprocmask(how, without_caught(set, &(sigset_t){0}), old);
}

int __wrap_pthread_sigmask(int how, const sigset_t *set, sigset_t *old) {
  return __real_pthread_sigmask(how, without_caught(set, &(sigset_t){0}), old);
}
