/* The server's chores around a worker: its input file, its scratch files and its children.
 * They also run in a signal handler, so they keep to system calls. */
#include "runtime.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Private copies: a wild write into the channel must not change what gets deleted. */
static char scratch[MAX_PATH], input_path[MAX_PATH];

void pyfuzz_enter_scratch(void) {
  if (mkdir(pyfuzz_channel->scratch, S_IRWXU) || chdir(pyfuzz_channel->scratch))
    pyfuzz_die("cannot create the scratch directory");
  strcpy(scratch, pyfuzz_channel->scratch);
  strcpy(input_path, pyfuzz_channel->input_path);
}

/* As a subreaper, the server inherits each orphan, even one that has left its session. */
void pyfuzz_end_descendants(void) {
  while (waitpid(-1, NULL, WNOHANG) >= 0) {
    char children[PAGE_BYTES];
    int list = open("/proc/thread-self/children", O_RDONLY);
    if (list < 0) return;
    ssize_t length = read(list, children, sizeof children);
    close(list);
    pid_t child = 0;
    for (ssize_t at = 0; at < length; at++) {
      if (children[at] != ' ') {
        child = 10 * child + (children[at] - '0');
      } else {
        kill(child, SIGKILL);
        waitpid(child, NULL, 0);
        child = 0;
      }
    }
  }
}

static void empty_directory(int parent, const char *name, const char *spared) {
  int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW;
  int directory = openat(parent, name, flags);
  if (directory < 0 && errno == EACCES && !fchmodat(parent, name, S_IRWXU, AT_SYMLINK_NOFOLLOW))
    directory = openat(parent, name, flags);
  if (directory < 0) return;
  _Alignas(struct dirent64) char entries[1024];
  for (ssize_t length; (length = getdents64(directory, entries, sizeof entries)) > 0;) {
    for (ssize_t at = 0; at < length; at += ((struct dirent64 *)(entries + at))->d_reclen) {
      const struct dirent64 *entry = (struct dirent64 *)(entries + at);
      const char *child = entry->d_name;
      if (!strcmp(child, ".") || !strcmp(child, "..")) continue;
      if (entry->d_type == DT_REG && !strcmp(child, spared)) continue;
      fchmod(directory, S_IRWXU);
      if (!unlinkat(directory, child, 0)) continue;
      empty_directory(directory, child, "");
      unlinkat(directory, child, AT_REMOVEDIR);
    }
  }
  close(directory);
}

void pyfuzz_empty_scratch(void) {
  const char *input_name = strrchr(input_path, '/');
  empty_directory(AT_FDCWD, scratch, input_name ? input_name + 1 : "");
}

void pyfuzz_remove_scratch(void) {
  empty_directory(AT_FDCWD, scratch, "");
  rmdir(scratch);
}

/* Opens the file anew each time, since the target may have moved or removed it. */
void pyfuzz_write_input_file(void) {
  const struct channel *channel = pyfuzz_channel;
  if (!input_path[0]) return;
  int flags = O_RDWR | O_CREAT | O_NOFOLLOW;
  int file = open(input_path, flags, S_IRUSR | S_IWUSR);
  if (file < 0 && !unlink(input_path))
    file = open(input_path, flags, S_IRUSR | S_IWUSR);
  const char *data = shared_at(channel->data_offset + channel->offsets[channel->cursor]);
  ssize_t size = channel->sizes[channel->cursor];
  if (file < 0 || pwrite(file, data, size, 0) != size || ftruncate(file, size))
    pyfuzz_die("cannot write the input file");
  if (channel->input_on_stdin) dup2(file, STDIN_FILENO);
  close(file);
}
