/* The scratch directory, and the file in it from which a main() reads its input. That is a real
 * file, so every way of reading works. Clean-up runs in signal handlers, so it avoids the heap.
 * It also avoids libc, whose functions take paths through the overlay to the user's own files. */
#include "runtime.h"

#include <dirent.h>
#include <linux/magic.h>
#include <stdio_ext.h>
#include <sys/stat.h>
#include <sys/vfs.h>

/* These are private copies, so that a wild write into the channel cannot change what is deleted
 * or overwritten. A harness has no input file, and its `input_path` is empty. */
static char scratch[MAX_PATH], input_path[MAX_PATH];
static bool is_in_memory;
static int servers_file = -1;

static const char *input_name(void) { return *input_path ? strrchr(input_path, '/') + 1 : ""; }

void pyfuzz_enter_scratch(void) {
  if (syscall(SYS_chdir, pyfuzz_channel->scratch)) pyfuzz_die("cannot enter the scratch directory");
  strcpy(scratch, pyfuzz_channel->scratch);
  strcpy(input_path, pyfuzz_channel->input_path);
  struct statfs system;
  is_in_memory = !pyfuzz_syscall(SYS_statfs, (long[6]){(long)scratch, (long)&system}) && system.f_type == TMPFS_MAGIC;
}

/* Visits each entry except a regular file named `skipped`, and tells whether there was any. */
static bool list_directory(int parent, const char *name, const char *skipped,
                           void (*visit)(int directory, const char *child)) {
  int directory = pyfuzz_syscall(SYS_openat, (long[6]){parent, (long)name, O_DIRECTORY | O_NOFOLLOW});
  if (directory < 0) return false;
  bool found = false;
  _Alignas(struct dirent64) char entries[512];
  for (ssize_t length; (length = syscall(SYS_getdents64, directory, entries, sizeof entries)) > 0;) {
    for (ssize_t at = 0; at < length; at += ((struct dirent64 *)(entries + at))->d_reclen) {
      const struct dirent64 *entry = (struct dirent64 *)(entries + at);
      const char *child = entry->d_name;
      if (!strcmp(child, ".") || !strcmp(child, "..")) continue;
      if (entry->d_type == DT_REG && !strcmp(child, skipped)) continue;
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
  return list_directory(AT_FDCWD, scratch, input_name(), NULL);
}

void pyfuzz_empty_scratch(void) {
  pyfuzz_syscall(SYS_fchmodat, (long[6]){AT_FDCWD, (long)scratch, S_IRWXU});
  list_directory(AT_FDCWD, scratch, input_name(), remove_entry);
}

static long status_of(const char *path, struct stat *status) {
  return pyfuzz_syscall(SYS_newfstatat, (long[6]){AT_FDCWD, (long)path, (long)status, AT_SYMLINK_NOFOLLOW});
}

/* On tmpfs a directory's size gives its number of entries, which is quicker than listing them. */
static bool is_surely_empty(void) {
  enum { TMPFS_ENTRY_BYTES = 20 };
  struct stat status;
  return is_in_memory && !status_of(scratch, &status) && status.st_mode == (S_IFDIR | S_IRWXU) &&
         status.st_size == TMPFS_ENTRY_BYTES * (*input_name() ? 3 : 2);
}

/* Whether a path leads to the input file. An empty path stands for `directory` itself. */
bool pyfuzz_names_input(long directory, long path) {
  struct stat named, input;
  return !pyfuzz_syscall(SYS_newfstatat, (long[6]){directory, path, (long)&named, AT_EMPTY_PATH}) &&
         !status_of(input_path, &input) && named.st_ino == input.st_ino && named.st_dev == input.st_dev;
}

void pyfuzz_remove_scratch(void) { remove_entry(AT_FDCWD, scratch); }

int pyfuzz_open_input_file(void) {
  return *input_path ? open(input_path, O_WRONLY | O_CREAT | O_NOFOLLOW, S_IRUSR | S_IWUSR) : -1;
}

/* Tells whether `file` is still the input file, which the target may move, remove or lock. */
bool pyfuzz_is_input_file(int file) {
  struct stat opened, named;
  return !fstat(file, &opened) && !status_of(input_path, &named) && opened.st_ino == named.st_ino &&
         named.st_mode == (S_IFREG | S_IRUSR | S_IWUSR);
}

bool pyfuzz_fill_input_file(int file, size_t old_size) {
  const struct channel *channel = pyfuzz_channel;
  const char *data = shared_at(channel->data_offset + channel->offsets[channel->cursor]);
  size_t size = channel->sizes[channel->cursor];
  return pwrite(file, data, size, 0) == (ssize_t)size && (size >= old_size || !ftruncate(file, size));
}

static void renew_input_file(void) {
  close(servers_file);
  unlink(input_path);
  servers_file = pyfuzz_open_input_file();
  if (!pyfuzz_channel->input_on_stdin) return;
  close(STDIN_FILENO);
  if (open(input_path, O_RDONLY) != STDIN_FILENO) pyfuzz_die("cannot open the input file");
}

/* The server calls this before each fork, to give the child a clean directory and its input. */
void pyfuzz_prepare_scratch(void) {
  bool is_intact = !*input_path || pyfuzz_is_input_file(servers_file);
  if (!is_intact || !is_surely_empty()) pyfuzz_empty_scratch();
  if (!*input_path) return;
  if (!is_intact) renew_input_file();
  if (!pyfuzz_fill_input_file(servers_file, SIZE_MAX)) pyfuzz_die("cannot write the input file");
  lseek(STDIN_FILENO, 0, SEEK_SET);
  fcntl(STDIN_FILENO, F_SETFL, 0);
}

/* A snapshot of a start-up that has read the input would give every input that one's bytes. */
void pyfuzz_mark_input_unread(void) {
  struct timespec times[] = {{0, 0}, {.tv_nsec = UTIME_OMIT}};
  if (*input_path) pyfuzz_syscall(SYS_utimensat, (long[6]){servers_file, 0, (long)times});
}

/* The offset is tested too, because a file system may keep no access times. */
bool pyfuzz_is_input_unread(void) {
  struct stat status;
  if (pyfuzz_channel->input_on_stdin && lseek(STDIN_FILENO, 0, SEEK_CUR)) return false;
  return !*input_path || (!status_of(input_path, &status) && !status.st_atime);
}

void pyfuzz_leave_input_file(void) {
  close(servers_file);
  servers_file = -1;
}

/* A persistent child that reads its inputs from the file calls this between them. */
void pyfuzz_rewrite_input_file(void) {
  static int file = -1;
  if (file < 0 || !pyfuzz_fill_input_file(file, SIZE_MAX))
    pyfuzz_fill_input_file(file = pyfuzz_open_input_file(), SIZE_MAX);
  __fpurge(stdin);
  clearerr(stdin);
  lseek(STDIN_FILENO, 0, SEEK_SET);
}

FILE *__real_tmpfile(void);

/* libc's tmpfile ignores TMPDIR, so confinement would deny it. */
FILE *__wrap_tmpfile(void) {
  return pyfuzz_channel ? fdopen(memfd_create("tmpfile", 0), "w+") : __real_tmpfile();
}

FILE *__wrap_tmpfile64(void) { return __wrap_tmpfile(); }
