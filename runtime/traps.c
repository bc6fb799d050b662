/* Confining the target, and handling the system calls that the seccomp filters trap. */
#include "runtime.h"

#include <linux/capability.h>
#include <sys/personality.h>
#include <sys/prctl.h>

/* A private copy, which a wild write into the channel cannot loosen. */
static struct confinement confinement;

static bool is_writable(const char *path) {
  if (!strncmp(path, "/memfd:", 7) || !strncmp(path, "pipe:", 5)) return true;
  for (const char *root = confinement.writable; *root; root += strlen(root) + 1) {
    size_t length = strlen(root);
    if (!strncmp(path, root, length) && (length == 1 || !path[length] || path[length] == '/'))
      return true;
  }
  return false;
}

/* Landlock does not guard a file's mode, owner or times. */
static long check_file(const struct file_call *call, const long arguments[6]) {
  int directory = call->directory < 0 ? AT_FDCWD : arguments[call->directory], file = directory;
  const char *path = call->path < 0 ? NULL : (const char *)arguments[call->path];
  int flags = call->flags < 0 ? 0 : arguments[call->flags];
  if (path && !(flags & AT_EMPTY_PATH && !*path)) {
    int follow = call->follows && !(flags & AT_SYMLINK_NOFOLLOW) ? 0 : O_NOFOLLOW;
    file = pyfuzz_syscall(SYS_openat, (long[6]){directory, (long)path, O_PATH | follow});
    if (file < 0) return file;
  }
  char link[32], real[MAX_PATH] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", file);
  bool allowed = readlink(link, real, sizeof real - 1) > 0 && is_writable(real);
  if (file != directory) close(file);
  return allowed ? 0 : -EPERM;
}

static const struct file_call *find_file_call(long number) {
  for (uint32_t index = 0; index < confinement.file_call_count; index++)
    if (confinement.file_calls[index].number == number) return &confinement.file_calls[index];
  return NULL;
}

static bool is_own_group(pid_t receiver) {
  return receiver != -1 && (receiver < 0 ? -receiver : getpgid(receiver)) == getpgid(0);
}

static long check(long number, const long arguments[6], const struct file_call *call) {
  if (call && call->guarded) return check_file(call, arguments);
  bool signals = number == SYS_kill || number == SYS_rt_sigqueueinfo;
  return signals && confinement.guards_signals && !is_own_group(arguments[0]) ? -EPERM : 0;
}

static void report_denial(long number, const long arguments[6], const struct file_call *call) {
  const char *path = call && call->path >= 0 ? (const char *)arguments[call->path] : NULL;
  char line[MAX_PATH];
  snprintf(line, sizeof line, "==pyfuzz== denied %ld %.1000s\n", number, path ? path : "");
  pyfuzz_append_text(line);
}

static void on_trap(int signal, siginfo_t *info, void *context) {
  (void)signal;
  pyfuzz_note_habits(info->si_errno);
  int saved_errno = errno;
  long number = info->si_syscall, arguments[6];
  pyfuzz_syscall_arguments(context, arguments);
  const struct file_call *call = find_file_call(number);
  long result = check(number, arguments, call);
  if (!result)
    result = pyfuzz_is_resetting() ? pyfuzz_call_undoably(number, arguments, call != NULL)
                                   : pyfuzz_syscall(number, arguments);
  if ((result == -EACCES || result == -EPERM) && pyfuzz_channel->is_watched)
    report_denial(number, arguments, call);
  pyfuzz_set_syscall_result(context, result);
  errno = saved_errno;
}

/* Even root can then only read through a routing socket. */
static void give_up_network_administration(void) {
  struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
  if (syscall(SYS_capget, &header, sets)) pyfuzz_die("cannot confine the target");
  sets->effective &= ~CAP_TO_MASK(CAP_NET_ADMIN);
  sets->permitted &= ~CAP_TO_MASK(CAP_NET_ADMIN);
  if (syscall(SYS_capset, &header, sets)) pyfuzz_die("cannot confine the target");
}

/* The filter is slow to install, so the server installs it once and each child inherits it. */
void pyfuzz_confine_server(void) {
  confinement = pyfuzz_channel->confinement;
  if (confinement.guards_routes) give_up_network_administration();
  /* The filter recognises programs that the target starts by libc's address, so it must differ. */
  personality(personality(0xFFFFFFFF) & ~ADDR_NO_RANDOMIZE);
  struct sigaction action = {.sa_sigaction = on_trap,
                             .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
  __sigaction(SIGSYS, &action, NULL);
  prctl(PR_SET_NO_NEW_PRIVS, confinement.ruleset >= 0, 0, 0, 0);
  if (confinement.filter.length && !pyfuzz_install_filter(&confinement.filter))
    pyfuzz_die("cannot confine the target");
}

/* The server stays outside Landlock: it must remove the scratch directory, and no child can
 * then signal it. */
void pyfuzz_confine_child(void) {
  if (confinement.ruleset >= 0 && syscall(SYS_landlock_restrict_self, confinement.ruleset, 0))
    pyfuzz_die("cannot confine the target");
  if (pyfuzz_channel->is_watched) pyfuzz_install_filter(&pyfuzz_channel->watch_filter);
}

void pyfuzz_close_ruleset(void) { close(confinement.ruleset); }
