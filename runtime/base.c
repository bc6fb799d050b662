/* What the other files build on: the channel to the engine, the exit after an error, the runtime's
 * own memory, and the installing of the channel's seccomp filters. */
#include "runtime.h"

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

enum { GUARD_BYTES = 1 << 16, MAX_OWN_MAPPINGS = 32 };

struct channel *pyfuzz_channel;
bool pyfuzz_is_child;

/* The runtime's own mappings, which a reset leaves alone. */
static uintptr_t starts[MAX_OWN_MAPPINGS];
static size_t count;

void pyfuzz_append_text(const char *text) {
  struct channel *channel = pyfuzz_channel;
  for (; *text && channel->text_end - channel->text_start < MAX_TEXT_PER_INPUT; text++)
    channel->text[channel->text_end++] = *text;
}

_Noreturn void pyfuzz_die(const char *what) {
  char message[MAX_PATH];
  snprintf(message, sizeof message, "%s: %m\n", what);
  if (pyfuzz_channel) pyfuzz_append_text(message);
  else fputs(message, stderr);
  __real__exit(2);
}

/* The kernel reads the new signal mask before it rejects the request, and so tells without a fault. */
bool pyfuzz_is_readable(const void *address) {
  return pyfuzz_syscall(SYS_rt_sigprocmask, (long[6]){-1, (uintptr_t)address & ~(uintptr_t)7, 0, 8}) != -EFAULT;
}

static void note_own_mapping(const void *start) {
  if (count < MAX_OWN_MAPPINGS) starts[count++] = (uintptr_t)start;
}

bool pyfuzz_is_own_mapping(uintptr_t start) {
  for (size_t index = 0; index < count; index++)
    if (starts[index] == start) return true;
  return false;
}

/* The guard pages keep out an overflow of a neighbouring mapping, and catch reads past this one. */
void *pyfuzz_map_guarded(size_t size, int flags, int descriptor) {
  size = round_up(size, PAGE_BYTES);
  int reserve = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  char *area = mmap(NULL, size + 2 * GUARD_BYTES, PROT_NONE, reserve, -1, 0);
  if (area == MAP_FAILED) pyfuzz_die("cannot reserve memory");
  flags |= MAP_FIXED | MAP_NORESERVE | (descriptor < 0 ? MAP_ANONYMOUS : 0);
  area = mmap(area + GUARD_BYTES, size, PROT_READ | PROT_WRITE, flags, descriptor, 0);
  if (area == MAP_FAILED) pyfuzz_die("cannot map memory");
  note_own_mapping(area);
  return area;
}

/* Maps a part of the channel's file over the variables at `start`, which keep their address. */
void pyfuzz_share(void *start, size_t size, int descriptor, uint64_t offset) {
  int flags = MAP_SHARED | MAP_FIXED;
  size = round_up(size, MAX_PAGE_BYTES); /* A gap would be one more mapping for each fork to copy. */
  if (mmap(start, size, PROT_READ | PROT_WRITE, flags, descriptor, offset) == MAP_FAILED)
    pyfuzz_die("cannot share variables with the engine");
  note_own_mapping(start);
}

/* Its code lies between this and its variables. */
static uintptr_t libc_start(void) {
  Dl_info libc;
  return dladdr(stdout, &libc) ? (uintptr_t)libc.dli_fbase : 0;
}

bool pyfuzz_install_filter(const struct filter *filter) {
  struct sock_filter code[MAX_FILTER];
  memcpy(code, filter->code, sizeof code);
  for (uint32_t index = 0; index < filter->length; index++) {
    if (code[index].k == OWN_CALL_SITE) code[index].k = (uintptr_t)pyfuzz_syscall_site;
    else if (code[index].k == OWN_LIBC_UPPER) code[index].k = (uintptr_t)stdout >> 32;
    else if (code[index].k == OWN_LIBC_START) code[index].k = libc_start();
    else if (code[index].k == OWN_LIBC_END) code[index].k = (uintptr_t)stdout;
    uint32_t habits = code[index].k & SECCOMP_RET_DATA;
    bool is_trap = code[index].code == (BPF_RET | BPF_K) && code[index].k - habits == SECCOMP_RET_TRAP;
    if (is_trap && habits && !(habits & ~pyfuzz_channel->habits)) code[index].k = SECCOMP_RET_ALLOW;
  }
  struct sock_fprog program = {filter->length, code};
  /* Without the flag, some kernels slow the process down against Spectre. */
  return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
         !syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program);
}
