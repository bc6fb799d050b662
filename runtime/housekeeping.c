/* The chores around a child: its scratch files and its children. They also run in signal
 * handlers, so they keep to system calls. */
#include "runtime.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

/* A private copy: a wild write into the channel must not change what gets deleted. */
static char scratch[MAX_PATH];
static bool is_in_memory;

void pyfuzz_enter_scratch(void) {
  if (chdir(pyfuzz_channel->scratch)) pyfuzz_die("cannot enter the scratch directory");
  strcpy(scratch, pyfuzz_channel->scratch);
  struct statfs system;
  is_in_memory = !statfs(".", &system) && system.f_type == TMPFS_MAGIC;
}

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

/* Calls `visit` for each entry but a regular file named `spared`, and tells whether there was one. */
static bool list_directory(int parent, const char *name, const char *spared,
                           void (*visit)(int directory, const char *child)) {
  int directory = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  if (directory < 0) return false;
  bool found = false;
  _Alignas(struct dirent64) char entries[512];
  for (ssize_t length; (length = getdents64(directory, entries, sizeof entries)) > 0;) {
    for (ssize_t at = 0; at < length; at += ((struct dirent64 *)(entries + at))->d_reclen) {
      const struct dirent64 *entry = (struct dirent64 *)(entries + at);
      const char *child = entry->d_name;
      if (!strcmp(child, ".") || !strcmp(child, "..")) continue;
      if (entry->d_type == DT_REG && !strcmp(child, spared)) continue;
      found = true;
      if (visit) visit(directory, child);
    }
  }
  close(directory);
  return found;
}

static void remove_entry(int directory, const char *name) {
  long result = pyfuzz_syscall(SYS_unlinkat, (long[6]){directory, (long)name});
  if (result == -EACCES && !pyfuzz_syscall(SYS_fchmod, (long[6]){directory, S_IRWXU}))
    result = pyfuzz_syscall(SYS_unlinkat, (long[6]){directory, (long)name});
  if (result != -EISDIR) return;
  pyfuzz_syscall(SYS_fchmodat, (long[6]){directory, (long)name, S_IRWXU});
  list_directory(directory, name, "", remove_entry);
  pyfuzz_syscall(SYS_unlinkat, (long[6]){directory, (long)name, AT_REMOVEDIR});
}

bool pyfuzz_scratch_has_files(void) {
  return list_directory(AT_FDCWD, scratch, pyfuzz_input_name(), NULL);
}

void pyfuzz_empty_scratch(void) {
  pyfuzz_syscall(SYS_chmod, (long[6]){(long)scratch, S_IRWXU});
  list_directory(AT_FDCWD, scratch, pyfuzz_input_name(), remove_entry);
}

/* For the server. In memory a directory's size counts its entries, which is quicker than a list. */
bool pyfuzz_scratch_is_surely_empty(void) {
  enum { TMPFS_ENTRY_BYTES = 20 };
  struct stat status;
  return is_in_memory && !stat(".", &status) && status.st_mode == (S_IFDIR | S_IRWXU) &&
         status.st_size == TMPFS_ENTRY_BYTES * (*pyfuzz_input_name() ? 3 : 2);
}

void pyfuzz_remove_scratch(void) { remove_entry(AT_FDCWD, scratch); }

FILE *__real_tmpfile(void);

/* libc's ignores TMPDIR, and would be denied. */
FILE *__wrap_tmpfile(void) {
  return pyfuzz_channel ? fdopen(memfd_create("tmpfile", 0), "w+") : __real_tmpfile();
}

FILE *__wrap_tmpfile64(void) { return __wrap_tmpfile(); }
