/* The file in which a main() finds its input. It is real, so every way of reading it works. */
#include "runtime.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A private copy, which a wild write into the channel cannot change. Empty for a harness. */
static char path[MAX_PATH];

void pyfuzz_name_input_file(void) { strcpy(path, pyfuzz_channel->input_path); }

const char *pyfuzz_input_name(void) { return *path ? strrchr(path, '/') + 1 : ""; }

int pyfuzz_open_input_file(void) {
  return *path ? open(path, O_WRONLY | O_CREAT | O_NOFOLLOW, S_IRUSR | S_IWUSR) : -1;
}

/* The target may have moved, removed or locked it. */
bool pyfuzz_is_input_file(int file) {
  struct stat opened, named;
  return !fstat(file, &opened) && !lstat(path, &named) && opened.st_ino == named.st_ino &&
         named.st_mode == (S_IFREG | S_IRUSR | S_IWUSR);
}

bool pyfuzz_fill_input_file(int file, size_t old_size) {
  const struct channel *channel = pyfuzz_channel;
  const char *data = shared_at(channel->data_offset + channel->offsets[channel->cursor]);
  size_t size = channel->sizes[channel->cursor];
  return pwrite(file, data, size, 0) == (ssize_t)size && (size >= old_size || !ftruncate(file, size));
}

static int servers_file = -1;

static void renew_input_file(void) {
  close(servers_file);
  unlink(path);
  servers_file = pyfuzz_open_input_file();
  if (!pyfuzz_channel->input_on_stdin) return;
  close(STDIN_FILENO);
  if (open(path, O_RDONLY) != STDIN_FILENO) pyfuzz_die("cannot open the input file");
}

/* For the next child. */
void pyfuzz_prepare_scratch(void) {
  bool is_intact = !*path || pyfuzz_is_input_file(servers_file);
  if (!is_intact || !pyfuzz_scratch_is_surely_empty()) pyfuzz_empty_scratch();
  if (!*path) return;
  if (!is_intact) renew_input_file();
  if (!pyfuzz_fill_input_file(servers_file, SIZE_MAX)) pyfuzz_die("cannot write the input file");
  lseek(STDIN_FILENO, 0, SEEK_SET);
  fcntl(STDIN_FILENO, F_SETFL, 0);
}

void pyfuzz_leave_input_file(void) { close(servers_file); }

/* For a child that takes one input after another from the file. */
void pyfuzz_rewrite_input_file(void) {
  static int file = -1;
  if (file < 0 || !pyfuzz_fill_input_file(file, SIZE_MAX))
    pyfuzz_fill_input_file(file = pyfuzz_open_input_file(), SIZE_MAX);
  __fpurge(stdin);
  clearerr(stdin);
  lseek(STDIN_FILENO, 0, SEEK_SET);
}
